//! opencode, over ACP.

mod config;
mod fork;
mod quota;
mod server;
mod shell;
mod user_rules;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use fleet_core::{
    Billing, Catalog, Failure, FailureKind, Quota, Usage,
    adapter::{Adapter, Answer, Capabilities, Launch, Login, Reporter, Turn},
};
use jiff::Timestamp;

use self::quota::KeyedProvider;
use crate::{
    Profile, Vendor,
    account::{
        credentials,
        logins::{self, XDG_DATA_HOME},
    },
    meter,
    transport::acp::{
        self, Client, Counting, Cut, DeadServer, Dialect, FailedRequest, Quirks, Replies, Review,
        SessionRef, Setup, SideChannel,
    },
    turn::version::LeastVersion,
};

const PROGRAM: &str = "opencode";
const SIGN_IN: &str =
    "Run `opencode auth login`, or name a provider's key in the account's `api_key_env`";

pub(crate) const VENDOR: Vendor = Vendor {
    program: Some(PROGRAM),
    credentials: credentials::OPENCODE,
    login_files: logins::opencode_files,
    sign_in: Some(sign_in),
    ..Vendor::new("opencode", |profile| Arc::new(OpenCode::new(profile)))
};

pub(crate) const QUIRKS: Quirks = Quirks {
    least_version: Some(LeastVersion { program: PROGRAM, version: "1.18.33" }),
    sign_in: Some(SIGN_IN),
    // It keeps about 45 MB for each folder that it has worked in.
    folders: 8,
    counting: Some(Counting {
        input_includes_cache: false,
        output_includes_thinking: false,
        cumulative: false,
    }),
    failed_request_in_log: stream_error,
    refusals: &[
        "Model tried to call unavailable tool",
        "The arguments provided to the tool are invalid: Model tried to call unavailable tool",
        "The user has specified a rule",
    ],
    misfire: Some("Invalid Tool"),
    runs_shim: true,
    silent_question: Some("question"),
    ..Quirks::NONE
};

/// An account at whichever providers opencode is signed in to, driven through `opencode acp`.
pub struct OpenCode {
    profile: Profile,
    client: Client,
    provider: Option<KeyedProvider>,
}

crate::debug::opaque!(OpenCode);

impl Default for OpenCode {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl OpenCode {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { provider: KeyedProvider::of(&profile), profile, client: Client::new(&QUIRKS) }
    }

    fn launch(&self, cwd: &Path) -> Result<Launch, Failure> {
        let Profile { settings, .. } = &self.profile;
        let mut launch = self.profile.launch(PROGRAM, cwd)?;
        launch.env.retain(|name, _| {
            name.to_str().is_none_or(|name| !signs_in(name) || settings.env.contains_key(name))
        });
        self.profile.pass_api_key(&mut launch)?;
        if let Some(home) = &settings.home {
            launch.env(XDG_DATA_HOME, home);
        }
        let changed = [XDG_DATA_HOME, config::INLINE, config::NO_PROJECT_CONFIG];
        self.profile.host.record_user_env(&mut launch, &changed);
        Ok(launch)
    }

    fn setup(&self, turn: &Turn) -> Result<Setup, Failure> {
        let mut launch = self.launch(&self.profile.neutral_dir()?)?;
        // The log is the only sign that it is asleep until a limit lifts.
        launch.args(["acp", "--print-logs", "--log-level=ERROR"]);
        launch.env("OPENCODE_DISABLE_AUTOUPDATE", "1");
        launch.env("OPENCODE_ENABLE_QUESTION_TOOL", "1");
        let notes = Vec::from_iter(config::apply(&self.profile, turn, &mut launch)?);
        let setup = Setup::enforced(launch, turn);
        Ok(Setup {
            mode: Some(config::AGENT),
            session_mcp: true,
            notes,
            state: fork::state(turn),
            ..setup
        })
    }
}

#[async_trait]
impl Dialect for OpenCode {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn open_side_channel(&self, _: &Turn, launch: &mut Launch) -> Result<SideChannel, Failure> {
        server::lock(launch).map(SideChannel::Server)
    }

    fn vet(&self, current_model: Option<&str>) -> Result<(), Failure> {
        if current_model != Some("unknown/unknown") {
            return Ok(());
        }
        Err(FailureKind::Auth.because("opencode has no provider").advise(SIGN_IN))
    }

    async fn place_fork(&self, session: SessionRef<'_>) -> Result<(), Failure> {
        fork::place(session).await
    }

    async fn vet_shell(&self, session: SessionRef<'_>) -> Result<(), Failure> {
        shell::vet(session).await
    }

    async fn inspect(
        &self,
        session: SessionRef<'_>,
        failed_request: FailedRequest,
    ) -> Option<FailedRequest> {
        server::next_try(session, failed_request).await
    }

    async fn review(&self, session: SessionRef<'_>, call: &str, locations: &[PathBuf]) -> Review {
        user_rules::review(session, call, locations).await
    }

    async fn cut(&self, session: SessionRef<'_>, _: Replies<'_>) -> Option<Cut> {
        server::cut(session).await
    }

    async fn dead_server(&self, session: SessionRef<'_>) -> Option<DeadServer> {
        server::dead_server(session).await
    }

    async fn tally(&self, session: SessionRef<'_>, start: Timestamp) -> Option<(Usage, f64)> {
        server::tally(session, start).await
    }
}

#[async_trait]
impl Adapter for OpenCode {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        // It does not say which of its providers are plans, and most of them bill by the token.
        let may_be_plan = self.provider.as_ref().is_some_and(|it| it.may_be_plan(&self.profile));
        Capabilities {
            fork: true,
            cost: true,
            quota_interval: self.provider.is_some().then_some(meter::INTERVAL),
            billing: (!may_be_plan).then_some(Billing::Metered),
            metered_unless_plan: may_be_plan,
            ..acp::enforced_capabilities()
        }
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        match &self.provider {
            Some(provider) => provider.read(&self.profile).await,
            None => Err(FailureKind::Invalid.because("the account names no key that has a quota")),
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        self.client.run(self, self.setup(turn)?, turn, reporter).await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        Ok(self.client.probe(self, |turn| self.setup(turn)).await?.catalog)
    }

    async fn login(&self) -> Result<Login, Failure> {
        let probe = self.client.probe(self, |turn| self.setup(turn)).await?;
        let provider = probe.catalog.default_model().and_then(|model| model.id.split('/').next());
        let identity = provider.map(str::to_owned);
        Ok(Login { identity, billing: self.capabilities().billing, ..probe.login })
    }

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        Ok(acp::for_a_terminal(self.launch(&turn.cwd)?, turn, "--session"))
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.client.close().await;
    }
}

fn sign_in(profile: &Profile) -> Result<Launch, Failure> {
    let mut launch = OpenCode::new(profile.clone()).launch(&profile.neutral_dir()?)?;
    launch.args(["auth", "login"]);
    Ok(launch)
}

/// Whether opencode would take a variable for a login. It knows over a hundred providers' names.
fn signs_in(name: &str) -> bool {
    const OTHERS: [&str; 5] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_PROFILE",
        "AWS_BEARER_TOKEN_BEDROCK",
        "HF_TOKEN",
    ];
    name.ends_with("_API_KEY") || name.ends_with("_API_TOKEN") || OTHERS.contains(&name)
}

/// Reads `… message="stream error" … session.id=ses_1 … error.error="AI_APICallError: …"`.
fn stream_error(line: &str, session: &str) -> Option<FailedRequest> {
    let (fields, error) = line.split_once(" error.error=")?;
    let own = format!("session.id={session}");
    if !fields.contains(r#"message="stream error""#) || !fields.split(' ').any(|field| field == own)
    {
        return None;
    }
    let quoted = serde_json::Deserializer::from_str(error).into_iter::<String>().next();
    let message = quoted.and_then(Result::ok).unwrap_or_else(|| error.to_owned());
    let message = message.trim_start_matches("AI_APICallError: ").to_owned();
    Some(FailedRequest { message, ..FailedRequest::default() })
}
