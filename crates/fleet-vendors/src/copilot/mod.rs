//! GitHub's Copilot CLI, over ACP.

mod allowance;
mod denials;
mod events;
mod launch;
mod project;
mod quota;
mod shell;

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use fleet_core::{
    Billing, Catalog, Failure, FailureKind, Quota,
    adapter::{Adapter, Answer, Capabilities, Launch, Login, Reporter, Support, Turn},
};
use regex_lite::Regex;

use crate::{
    Profile, Vendor,
    account::{credentials, logins},
    transport::acp::{self, Client, Counting, Dialect, ProgramText, Quirks, Setup},
    turn::{classify, hooks, version::LeastVersion},
};

pub(crate) const VENDOR: Vendor = Vendor {
    program: Some(launch::PROGRAM),
    credentials: credentials::COPILOT,
    login_files: logins::copilot_files,
    sign_in: Some(launch::sign_in),
    ..Vendor::new("copilot", |profile| Arc::new(Copilot::new(profile)))
};

pub(crate) const QUIRKS: Quirks = Quirks {
    least_version: Some(LeastVersion { program: launch::PROGRAM, version: "1.0.92" }),
    sign_in: Some("Run `copilot login`, or name a token in the account's `api_key_env`"),
    terminate: true,
    counting: Some(Counting {
        input_includes_cache: true,
        output_includes_thinking: true,
        cumulative: true,
    }),
    program_text,
    extensions: Some(events::subscription),
    signal_in_notification: events::signal,
    refusals: &["Permission to run this tool was denied", "Permission to search", "Tool '"],
    served_shell: Some(shell::TOOL),
    ..Quirks::NONE
};

/// An account at GitHub Copilot, driven through `copilot --acp`. The default is the CLI's own login.
pub struct Copilot {
    profile: Profile,
    client: Client,
    on_plan: bool,
}

crate::debug::opaque!(Copilot);

impl Default for Copilot {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl Copilot {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { on_plan: !launch::has_own_provider(&profile), profile, client: Client::new(&QUIRKS) }
    }

    fn setup(&self, turn: &Turn) -> Result<Setup, Failure> {
        let (shell, notes) = match shell::offered(&self.profile, turn) {
            Ok(shell) => (shell, Vec::new()),
            Err(why) => (None, vec![why]),
        };
        let setup = Setup::enforced(launch::for_turn(&self.profile, turn, shell)?, turn);
        Ok(Setup {
            notes,
            note_folders: vec![logins::copilot_home(&self.profile).join("session-state")],
            ..setup
        })
    }
}

impl Dialect for Copilot {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn explain(&self, status: Option<u16>, message: &str) -> Option<Failure> {
        // It calls any 403 of a provider a failed login, and drops the provider's own words.
        if message.contains("(HTTP 403)") {
            return Some(FailureKind::Invalid.because(message));
        }
        classify::failure(&self.profile, status, message)
    }
}

#[async_trait]
impl Adapter for Copilot {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        let support =
            if hooks::are_trusted(&self.profile) { Support::Guarded } else { Support::Enforced };
        Capabilities {
            read: support,
            edit: support,
            effort: true,
            quota_interval: self.on_plan.then_some(quota::INTERVAL),
            // Only a reading tells a seat with an allowance from one that draws on a pool.
            billing: (!self.on_plan).then_some(Billing::Metered),
            third_party: !self.on_plan,
            routing_models: &["auto"],
            ..acp::enforced_capabilities()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        self.client.run(self, self.setup(turn)?, turn, reporter).await
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        quota::read(&self.profile).await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        // With another provider it lists none, and passes on any name.
        if !self.on_plan {
            return Ok(Catalog::default());
        }
        Ok(self.client.probe(self, |turn| self.setup(turn)).await?.catalog)
    }

    async fn login(&self) -> Result<Login, Failure> {
        let login = self.client.probe(self, |turn| self.setup(turn)).await?.login;
        let billing = if self.on_plan {
            self.quota().await.ok().and_then(|quota| quota.billing)
        } else {
            Some(Billing::Metered)
        };
        Ok(Login { billing, ..login })
    }

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        Ok(acp::for_a_terminal(launch::plain(&self.profile, &turn.cwd)?, turn, "--resume"))
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.client.close().await;
    }
}

/// Copilot sends its notices and errors as message text, each whole and in one piece.
fn program_text(text: &str) -> Option<ProgramText> {
    static OWN_ERROR: LazyLock<Regex> = LazyLock::new(|| {
        let openings = "[45]\\d\\d |Failed to get response|Execution failed|Authentication failed|\
                        Authorization error|Model '|Quota exceeded|Sorry, you|You('ve|’ve| have) ";
        Regex::new(&format!("^({openings})")).expect("a valid pattern")
    });
    let (label, rest) = text.split_once(": ")?;
    match label {
        "Info" | "Warning" if rest.ends_with("Retrying...") => Some(ProgramText::Restart),
        "Info" | "Warning" => Some(ProgramText::Notice),
        "Error" if OWN_ERROR.is_match(rest) => Some(ProgramText::KnownError),
        "Error" => Some(ProgramText::Error),
        _ => None,
    }
}
