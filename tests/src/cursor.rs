//! Sets up and steers the stand-in for Cursor's CLI.
//!
//! Besides the [script](crate::script), it takes `FAIL` with any row of [`error_text`], and with
//! `crash`, `no-result`, `error-result`, `retry`, `garbage` and `huge-line`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use fleet_vendors::Settings;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Sandbox, built, cursor_quota::Dashboard};

/// The variable that names the folder through which the stand-in is steered.
pub const CONTROL: &str = "STAND_IN_CURSOR";
/// The version that it claims.
pub const VERSION: &str = "2026.10.01-0a1b2c3";
/// Who it is signed in as.
pub const EMAIL: &str = "user@example.com";
/// An API key that the stand-in and the mock services accept.
pub const API_KEY: &str = "crsr_made_up_for_the_tests";
/// The id and label of each of its models.
pub const MODELS: [(&str, &str); 10] = [
    ("auto", "Auto (default)"),
    ("composer-2.5", "Composer 2.5 (current)"),
    ("composer-2.5-fast", "Composer 2.5 Fast"),
    ("gpt-5.3-codex", "Codex 5.3"),
    ("gpt-5.3-codex-low", "Codex 5.3 Low"),
    ("gpt-5.3-codex-high", "Codex 5.3 High"),
    ("gpt-5.3-codex-high-fast", "Codex 5.3 High Fast"),
    ("grok-4.7-low-fast", "Grok 4.7  Low Fast\u{200b}\u{200b}"),
    ("grok-4.7-xhigh-fast", "Grok 4.7  Extra High Fast"),
    ("claude-opus-5-thinking-high", "Claude Opus 5 Thinking (NO ZDR)"),
];

/// A way in which some build or some team's settings differ from the usual.
#[derive(Clone, Copy, Debug)]
pub enum Quirk {
    /// It refuses the hidden flags.
    NoHiddenFlags,
    /// It reports no tokens.
    NoUsage,
    /// It colours its list of models, whatever it is told.
    Colours,
    /// It prints errors on stdout and exits with 0.
    ErrorsOnStdout,
    /// It repeats each event on stderr.
    EventsOnStderr,
    /// It answers with the prompt, as plain text.
    PlainText,
    /// It stays alive after its result.
    Lingers,
    /// It hangs at the trust gate.
    WaitsForTrust,
    /// It starts a new chat when told to resume.
    NewChatOnResume,
    /// The team forbids `--force`, and it exits.
    ForceBanned,
    /// The team forbids `--force`, and it goes on without.
    AllowlistFallback,
    /// It runs every tool, whatever its mode and rules say.
    Lawless,
}

/// One start of the stand-in.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    /// Its arguments.
    pub args: Vec<String>,
    /// Its environment.
    pub env: BTreeMap<String, String>,
}

impl Call {
    /// Whether it had this argument.
    pub fn has(&self, arg: &str) -> bool {
        self.args.iter().any(|given| given == arg)
    }

    /// The argument after `flag`.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.args.iter().skip_while(|arg| *arg != flag).nth(1).map(String::as_str)
    }
}

/// An account at the stand-in, with a quota service of its own.
pub struct StandIn {
    /// The service that its quota is read from.
    pub dashboard: Dashboard,
    name: String,
    control: PathBuf,
}

impl StandIn {
    /// Puts the stand-in on the `PATH`, signs the default login in, and makes the account `name`.
    pub fn install(sandbox: &Sandbox, name: &str) -> Self {
        if !sandbox.path("bin/cursor-agent").exists() {
            sandbox.install("cursor-agent", built("stand-in-cursor"));
        }
        sandbox.write(Path::new("home").join(AUTH_FILE), auth_json(&jwt("user_1", FAR_FUTURE)));
        let control = sandbox.write(format!("cursor-{name}/calls"), "").with_file_name("");
        Self { dashboard: Dashboard::default(), name: name.to_owned(), control }
    }

    /// The account's settings.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.name.clone_from(&self.name);
        settings.quota_url = Some(self.dashboard.url());
        settings.env.insert(CONTROL.into(), self.control.display().to_string());
        settings.env.insert("AGENT_CLI_CREDENTIAL_STORE".into(), "file".into());
        settings
    }

    /// The account's table in fleet's config. More keys can be added after it.
    pub fn config(&self) -> String {
        let (name, url, control) = (&self.name, self.dashboard.url(), &self.control);
        format!(
            "[accounts.{name}]\nvendor = \"cursor\"\nquota_url = {url:?}\n\
             env = {{ {CONTROL} = {control:?}, AGENT_CLI_CREDENTIAL_STORE = \"file\" }}\n"
        )
    }

    /// Gives later starts these quirks and no others.
    pub fn behave(&self, quirks: &[Quirk]) {
        let lines: String = quirks.iter().map(|quirk| format!("{quirk:?}\n")).collect();
        fs::write(self.control.join("quirks"), lines).unwrap();
    }

    /// Makes every later turn act out `FAIL row`. An empty `row` mends the account.
    pub fn fail_with(&self, row: &str) {
        fs::write(self.control.join("fail"), row).unwrap();
    }

    /// Has it claim this version.
    pub fn set_version(&self, version: &str) {
        fs::write(self.control.join("version"), version).unwrap();
    }

    /// Has `about` name this plan. At first it names none.
    pub fn set_plan(&self, plan: &str) {
        fs::write(self.control.join("plan"), plan).unwrap();
    }

    /// How often it has been started with `--version`.
    pub fn version_checks(&self) -> usize {
        fs::read_to_string(self.control.join("version-checks")).unwrap_or_default().lines().count()
    }

    /// Every other start so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        let log = fs::read_to_string(self.control.join("calls")).unwrap();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

/// What Cursor prints for each kind of error.
pub fn error_text(row: &str) -> &'static str {
    match row {
        "auth" | "expired" => {
            "Error: Authentication required. Please run 'agent login' first, or set CURSOR_API_KEY \
             environment variable."
        }
        "models-auth" => {
            "Error: Authentication required. Run 'agent login', pass --api-key/--auth-token, or set \
             CURSOR_API_KEY/CURSOR_AUTH_TOKEN."
        }
        "bad-key" => {
            "⚠ Warning: The provided API key is invalid.\nThe API key was loaded from the \
             CURSOR_API_KEY environment variable.\nPlease check you have the right key, create a new \
             one, or authenticate without it."
        }
        "keychain" => "Error: Your macOS login keychain is locked.",
        "pool-limit" => {
            "ActionRequiredError: You've hit your usage limit You've saved $120 on API model usage \
             this month with Pro. Switch to a different model or set a Spend Limit to continue. Your \
             usage limits will reset when your monthly cycle ends on 9/12/2099."
        }
        "free-limit" => {
            "S: You've hit your usage limit Get Cursor Pro for more Agent usage, unlimited Tab, and \
             more.\nError: command failed unexpectedly."
        }
        "limit" | "weekly-limit" => {
            "ActionRequiredError: Weekly usage limit reached. It resets in 5 days. Buy credits to \
             keep going now, or upgrade your plan for more weekly usage."
        }
        "outside-plan" => {
            "ActionRequiredError: Codex 5.3 is not included in your weekly usage Buy credits or \
             switch to a Grok model to continue."
        }
        "named-model" => {
            "ActionRequiredError: Named models unavailable Free plans can only use Auto."
        }
        "throttle" => "ActionRequiredError: We're experiencing high demand Please try again.",
        "blocked" => "ActionRequiredError: Request blocked We are unable to complete this request.",
        "payment" => "ActionRequiredError: Payment required You have an unpaid invoice.",
        "unworded" => "ActionRequiredError: Something that nobody has seen before",
        "capacity" => "RetriableError: [resource_exhausted] Error",
        "connection" => {
            "Connection lost, reconnecting to https://agent.example (attempt 1)...\n\
             Retry attempt 1...\nRetriableError: [unavailable] read ECONNRESET"
        }
        "bad-request" => "RetriableError: [invalid_argument] the request is malformed",
        "offline" => {
            "✗ Failed to reach the Cursor API. If you are behind a corporate proxy, set the \
             HTTPS_PROXY environment variable."
        }
        "trust" => {
            "⚠ Workspace Trust Required\n\n  To proceed, you can either:\n    \
             • Pass --trust, --yolo, or -f if you trust this directory"
        }
        "force-banned" => {
            "Error: Your team administrator has disabled the 'Run Everything' option.\n\
             Please run without '--force'."
        }
        "headless-banned" => {
            "Error: Your team administrator has disabled headless Cursor CLI usage."
        }
        "sandbox" => "Error: Sandbox mode is enabled but not available on this system.",
        "no-prompt" => "Error: No prompt provided for print mode",
        "old-build" => "error: unknown option '--trust'",
        "session-in-use" => "Error: Session ID \"1234\" is already in use.",
        "project-config" => {
            "Invalid project config at /outdated/payments/.cursor/cli.json: schema validation failed"
        }
        _ => "Error: command failed unexpectedly.",
    }
}

/// Where a home folder keeps the login, on the platform that the tests run on.
pub const AUTH_FILE: &str =
    if cfg!(target_os = "macos") { ".cursor/auth.json" } else { ".config/cursor/auth.json" };
/// An expiry that no test lives to see.
pub const FAR_FUTURE: i64 = 4_102_444_800;

/// A made-up token for `user` that expires at this many seconds past the epoch.
pub fn jwt(user: &str, expiry: i64) -> String {
    let claims = json!({"sub": format!("auth0|{user}"), "exp": expiry}).to_string();
    format!("{}.{}.c2lnbmF0dXJl", BASE64.encode(r#"{"alg":"HS256"}"#), BASE64.encode(claims))
}

/// Whether a token is past its expiry, or is no token at all.
pub fn jwt_has_expired(token: &str) -> bool {
    let claims = token.split('.').nth(1).and_then(|claims| BASE64.decode(claims).ok());
    let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
    claims["exp"].as_i64().is_none_or(|expiry| expiry <= jiff::Timestamp::now().as_second())
}

/// The content of an `auth.json` that holds `token`.
pub fn auth_json(token: &str) -> String {
    json!({"accessToken": token, "refreshToken": token}).to_string()
}

/// Where a config folder keeps the chat `id` that was begun in `cwd`.
pub fn chat_file(cwd: &Path, id: &str) -> String {
    format!("chats/{:x}/{id}/store.db", md5::compute(cwd.as_os_str().as_encoded_bytes()))
}

/// Where a data folder records that `cwd` is trusted.
pub fn trust_marker(cwd: &Path) -> String {
    let slug = cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), " ");
    format!("projects/{}/.workspace-trusted", Vec::from_iter(slug.split_whitespace()).join("-"))
}

/// A new id, in the form that Cursor gives them.
pub fn uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}
