//! Claude Code, with stream-json in both directions and a process for each running turn.

pub(crate) mod account;
mod ask_rules;
mod failure;
mod gate;
mod launch;
mod overage;
mod pattern;
mod permission;
mod project;
mod quota;
mod session;
mod shell;
mod stream;
mod tools;
mod usage;
mod warm;
mod wire;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use fleet_core::{
    Billing, Catalog, Failure, FailureKind, Quota, Scope,
    adapter::{
        Adapter, Answer, Capabilities, Launch, Login, Progress, Reporter, Support, ToolControl,
        Turn,
    },
};
use fleet_process::{
    confine::{self, Commands},
    suspension::timeout,
};
use serde_json::json;

use self::{
    account::Credential,
    gate::Gate,
    project::Project,
    session::Session,
    stream::Stream,
    warm::{Berth, Cli, Recipe},
    wire::Greeting,
};
use crate::{
    Profile, Vendor,
    account::{credentials, logins},
    transport::pool::Pool,
    turn::{
        retry::{self, FailedTry},
        version::LeastVersion,
    },
};

/// The service locks out those who read usage often, and every job reports it anyway.
const QUOTA_INTERVAL: Duration = Duration::from_mins(5);
const PROBE_LIMIT: Duration = Duration::from_secs(30);
/// Older releases hide that a hook asked or that an MCP server died, and some leak a secret.
const LEAST_VERSION: LeastVersion = LeastVersion { program: "claude", version: "2.1.345" };

pub(crate) const VENDOR: Vendor = Vendor {
    program: Some("claude"),
    credentials: credentials::CLAUDE,
    login_files: logins::claude_files,
    sign_in: Some(account::sign_in),
    ..Vendor::new("claude", |profile| Arc::new(Claude::new(profile)))
};

/// An account that runs Claude Code: a Claude plan, an API key, or a compatible provider.
pub struct Claude {
    profile: Profile,
    gate: Gate,
    berths: Pool<Recipe, Berth>,
}

crate::debug::opaque!(Claude);

impl Default for Claude {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl Claude {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { profile, gate: Gate::default(), berths: Pool::new(warm::LIFESPAN) }
    }

    /// What a turn reports when the CLI prints `output`, and how it ends. For tests and fuzzing.
    #[doc(hidden)]
    pub fn replay(&self, output: &[u8]) -> (Vec<Progress>, Option<Result<Answer, Failure>>) {
        let (mut stream, mut progress) = (Stream::default(), Vec::new());
        let mut lines = output.split(|&byte| byte == b'\n');
        let end = lines.find_map(|line| match stream.read(line, &mut progress)? {
            stream::Signal::End(end) => Some(end.map_err(|error| error.classify(&self.profile))),
            _ => None,
        });
        (progress, end)
    }

    /// Runs the turn in one process.
    async fn attempt(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, FailedTry> {
        if let Some(shell) = &turn.shell {
            confine::require(shell)?;
        }
        let project = Project::at(&turn.cwd);
        let recipe = Recipe {
            launch: launch::for_turn(&self.profile, turn, &project)?,
            introduction: session::introduction(turn, &project),
            stamps: project.stamps(&self.profile, &turn.cwd),
        };
        let berth = self.berths.checkout(recipe.clone(), async { Ok(Berth::default()) }).await?;
        let cli = match berth.take() {
            Some(cli) => cli,
            None => self.start(&recipe.launch).await?,
        };

        let was_warm = cli.turns > 0;
        let mut session = Session::new(&self.profile, cli, Stream::of(turn, &self.profile));
        let result = async {
            tokio::select! {
                begun = session.begin(turn, &project, recipe.introduction, reporter) => begun?,
                stopped = reporter.stopping() => return Err(stopped),
            }
            session.follow(turn, &project, reporter).await
        }
        .await;

        let answered = session.has_answered();
        if result.is_ok() && warm::suits(turn) && session.clear(reporter).await {
            berth.keep(session.into_cli());
        } else {
            session.into_cli().finish().await;
        }
        result.map_err(|failure| {
            use FailureKind::{Auth, Crash, Protocol};
            let stale = was_warm && matches!(failure.kind, Auth | Crash | Protocol);
            // Of several processes that refresh a login at once, all but one fail.
            let lost_race = failure.kind == Auth && failure.message.contains("refresh");
            if stale {
                // The other waiting processes are as old, and the second try must get a new one.
                self.berths.retire_all();
            }
            FailedTry { failure, stale: (stale || lost_race) && !answered }
        })
    }

    async fn start(&self, launch: &Launch) -> Result<Cli, Failure> {
        self.gate.start(&self.profile.host, launch).await.map(Cli::new)
    }

    /// Starts a process that calls no model, and asks it who it is and whatever `ask` does.
    async fn probe<T>(
        &self,
        ask: impl AsyncFnOnce(&mut Session<'_>, Greeting) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let cli = self.start(&launch::for_probe(&self.profile)?).await?;
        let mut session = Session::new(&self.profile, cli, Stream::default());
        let exchange = async {
            let greeting = session.greet(json!({"subtype": "initialize"})).await?;
            ask(&mut session, greeting).await
        };
        let result = timeout(PROBE_LIMIT, exchange).await;
        session.into_cli().finish().await;
        result.unwrap_or_else(|_| Err(FailureKind::Stalled.because("claude did not answer")))
    }
}

#[async_trait]
impl Adapter for Claude {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        let credential = Credential::of(&self.profile);
        let may_have_plan = credential.billing() != Some(Billing::Metered);
        Capabilities {
            read: Support::Enforced,
            edit: Support::Enforced,
            resume: true,
            steer: true,
            fork: true,
            system: true,
            schema: true,
            effort: true,
            tools: ToolControl::List,
            mcp: true,
            deny_paths: true,
            commands: Commands::Shim,
            usage: true,
            cost: credential != Credential::Foreign,
            reports_tools: true,
            streams: true,
            quota_interval: (credential == Credential::Login).then_some(QUOTA_INTERVAL),
            quota_in_jobs: may_have_plan,
            signs_in: credential == Credential::Login,
            billing: credential.billing(),
            third_party: credential == Credential::Foreign,
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        retry::once_if_stale(|| self.attempt(turn, reporter)).await
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        let ask = async |session: &mut Session<'_>, greeting: Greeting| {
            let payer = account::payer(&self.profile, &greeting.account)?;
            let request = json!({"subtype": "get_usage", "skip_behaviors": true});
            let report: usage::Report = session.request(request).await?;
            Ok((greeting, payer, report))
        };
        let (greeting, payer, report) = self.probe(ask).await?;
        if payer == Some(Billing::Metered) {
            return Ok(Quota { billing: payer, ..Quota::default() });
        }
        // The process has exited, so its cache is written.
        let mut quota =
            report.reading(&account::state_file(&self.profile), self.profile.host.now());
        if !greeting.account.is_enterprise() {
            quota.billing = payer;
        }
        quota.outside_plan = Some(match quota.billing {
            Some(Billing::Metered) => Scope::except(["*"]),
            _ => greeting.outside_plan(),
        });
        Ok(quota)
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        if Credential::of(&self.profile) == Credential::Foreign {
            return Ok(Catalog::default());
        }
        self.probe(async |session, greeting| {
            // Only the settings say which model the user has made the default.
            let settings = session.request(json!({"subtype": "get_settings"})).await;
            let settings: serde_json::Value = settings.unwrap_or_default();
            Ok(greeting.catalog(settings["applied"]["model"].as_str()))
        })
        .await
    }

    async fn login(&self) -> Result<Login, Failure> {
        let Greeting { account, claude_code_version: version, .. } =
            self.probe(async |_, greeting| Ok(greeting)).await?;
        let mut billing = account::payer(&self.profile, &account)?;
        if billing == Some(Billing::Plan) && account.is_enterprise() {
            billing = self.quota().await.ok().and_then(|quota| quota.billing);
        }
        Ok(Login { identity: account.identity(), version, billing })
    }

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        launch::interactive(&self.profile, turn)
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.berths.close().await;
    }
}
