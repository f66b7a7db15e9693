//! Claude Code, with stream-json in both directions and a process for each turn.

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
mod spares;
mod stream;
mod tools;
mod usage;
mod wire;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use fleet_core::{
    Access, Billing, Catalog, Failure, FailureKind, Quota, Scope,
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
    account::Credential, gate::Gate, project::Project, session::Session, spares::Spares,
    stream::Stream, wire::Greeting,
};
use crate::{
    Profile, Vendor,
    account::{credentials, logins},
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
#[derive(Default)]
pub struct Claude {
    profile: Profile,
    gate: Gate,
    spares: Spares,
}

crate::debug::opaque!(Claude);

impl Claude {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { profile, gate: Gate::default(), spares: Spares::default() }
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
        let launch = launch::for_turn(&self.profile, turn, &project)?;
        let recipe = spares::Recipe { launch, stamps: project.stamps(&self.profile, &turn.cwd) };
        if let Some(conversation) = turn.past() {
            self.spares.until_saved(&conversation.id).await;
        }
        let spare = self.spares.take(&recipe).await;
        let was_spare = spare.is_some();
        let process = match spare {
            Some(process) => process,
            None => self.gate.start(&self.profile.host, &recipe.launch).await?,
        };
        let wants_next = turn.more_coming && turn.past().is_none() && self.spares.repeats(&recipe);

        let mut session = Session::new(&self.profile, process, Stream::of(turn, &self.profile));
        let result = async {
            tokio::select! {
                begun = session.begin(turn, &project, reporter) => begun?,
                stopped = reporter.stopping() => return Err(stopped),
            }
            if wants_next && turn.access == Access::Read {
                self.spares.prepare(&self.gate, &self.profile.host, &recipe);
            }
            session.follow(turn, reporter).await
        }
        .await;

        let (process, stream) = session.into_parts();
        if stream.could_have_written || result.is_err() {
            self.spares.discard();
        }
        // The exit can be left to itself only if nothing that the turn started may be running.
        let inert = turn.access != Access::Full && turn.mcp.is_none() && !stream.ran_commands;
        let saved = self.spares.retire(process, stream.conversation.clone());
        if !(turn.more_coming && inert && result.is_ok()) {
            saved.await;
        }
        if wants_next && turn.access != Access::Read && result.is_ok() {
            self.spares.prepare(&self.gate, &self.profile.host, &recipe);
        }
        result.map_err(|failure| {
            let stale = was_spare && matches!(failure.kind, FailureKind::Auth | FailureKind::Crash);
            // Of several processes that refresh a login at once, all but one fail.
            let lost_race =
                failure.kind == FailureKind::Auth && failure.message.contains("refresh");
            FailedTry { failure, stale: (stale || lost_race) && !stream.answered }
        })
    }

    /// Starts a process that calls no model, and asks it who it is and whatever `ask` does.
    async fn probe<T>(
        &self,
        ask: impl AsyncFnOnce(&mut Session<'_>, Greeting) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let process =
            self.gate.start(&self.profile.host, &launch::for_probe(&self.profile)?).await?;
        let mut session = Session::new(&self.profile, process, Stream::default());
        let exchange = async {
            let greeting = session.greet(json!({"subtype": "initialize"})).await?;
            ask(&mut session, greeting).await
        };
        let result = timeout(PROBE_LIMIT, exchange).await;
        self.spares.retire(session.into_parts().0, None).await;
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
        self.spares.close().await;
    }
}
