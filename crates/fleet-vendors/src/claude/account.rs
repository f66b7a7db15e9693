//! Which login or key the CLI is given, and whether it is the one that the CLI then uses.

use std::path::{Path, PathBuf};

use fleet_core::{Billing, Failure, FailureKind, adapter::Launch};
use secrecy::ExposeSecret;

use super::{VENDOR, wire::Account};
use crate::{
    Profile,
    account::{
        credentials,
        logins::{self, CLAUDE_CONFIG_DIR},
    },
};

const API_KEY: &str = "ANTHROPIC_API_KEY";
pub(crate) const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const PLAN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
pub(crate) const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// The variables that name the model for small chores, and then those for all other work.
pub(crate) const MODELS: [&str; 4] = [
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_MODEL",
];
const KEYCHAIN_DIR: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

/// What an account's settings sign it in with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Credential {
    /// Whatever the CLI has stored.
    Login,
    /// A long-lived token of a Claude plan.
    PlanToken,
    /// A key or a cloud provider that bills for Claude's models.
    Key,
    /// A key for another company's models, whose names and prices the CLI does not know.
    Foreign,
}

impl Credential {
    pub(super) fn of(profile: &Profile) -> Self {
        let named = profile.api_key().ok().flatten();
        let key = (named.as_ref().map(ExposeSecret::expose_secret))
            .or_else(|| credentials::CLAUDE.iter().find_map(|name| profile.var(name)));
        match key {
            None if profile.settings.api_key_env.is_none() => Self::Login,
            Some(key) if key.starts_with("sk-ant-oat") => Self::PlanToken,
            Some(key) if !key.starts_with("sk-ant-") && profile.var(BASE_URL).is_some() => {
                Self::Foreign
            }
            _ => Self::Key,
        }
    }

    pub(super) fn billing(self) -> Option<Billing> {
        match self {
            Self::Login => None,
            Self::PlanToken => Some(Billing::Plan),
            Self::Key | Self::Foreign => Some(Billing::Metered),
        }
    }
}

/// The file in which the CLI keeps its state and its caches.
pub(crate) fn state_file(profile: &Profile) -> PathBuf {
    let folder = profile.login_home(CLAUDE_CONFIG_DIR).unwrap_or_else(|| profile.host.home.clone());
    folder.join(".claude.json")
}

/// The CLI, signed in as this account and with no arguments yet.
pub(super) fn launch(profile: &Profile, cwd: &Path) -> Result<Launch, Failure> {
    let mut launch = profile.launch(VENDOR.name, cwd)?;
    let mut forget = |name: &str| {
        if !profile.settings.env.contains_key(name) {
            launch.env.remove(std::ffi::OsStr::new(name));
        }
    };
    // Set when fleet itself runs under Claude Code, where some versions refuse to start.
    forget("CLAUDECODE");
    let credential = Credential::of(profile);
    // A URL that came with a withheld key must not be sent the user's own login instead.
    let had_key = [API_KEY, AUTH_TOKEN].iter().any(|name| profile.host.var(name).is_some());
    if had_key && credential.billing() != Some(Billing::Metered) {
        forget(BASE_URL);
    }
    if let Some(home) = &profile.settings.home {
        forget(KEYCHAIN_DIR);
        let mut changed = vec![CLAUDE_CONFIG_DIR, KEYCHAIN_DIR];
        if credential == Credential::Foreign {
            // A fleet that the agent starts must not send the user's login to this provider.
            let names = profile.settings.env.keys().map(String::as_str);
            changed.extend(names.filter(|name| *name == BASE_URL || MODELS.contains(name)));
        }
        profile.host.record_user_env(launch.env(CLAUDE_CONFIG_DIR, home), &changed);
    }
    if let Some(key) = profile.api_key()? {
        let variable = match (profile.settings.api_key_env.as_deref(), credential) {
            (Some(name @ (API_KEY | AUTH_TOKEN | PLAN_TOKEN)), _) => name,
            (_, Credential::PlanToken) => PLAN_TOKEN,
            (_, Credential::Foreign) => AUTH_TOKEN,
            _ => API_KEY,
        };
        launch.env(variable, key.expose_secret());
    }
    Ok(launch)
}

/// Who pays for the work of a CLI that says it is signed in as `account`.
pub(super) fn payer(profile: &Profile, account: &Account) -> Result<Option<Billing>, Failure> {
    if account.metered_by().is_some() {
        Ok(Some(Billing::Metered))
    } else if account.token_source.as_deref() == Some("none") {
        Err(FailureKind::Auth.because("claude is not logged in").advise(how_to_sign_in(profile)))
    } else {
        let on_plan = account.subscription_type.is_some() || account.token_source.is_some();
        Ok(on_plan.then_some(Billing::Plan))
    }
}

/// Fails if the CLI's own settings have put a bill in place of the account's login.
pub(super) fn refuse_stray_key(profile: &Profile, account: &Account) -> Result<(), Failure> {
    let asked_for = Credential::of(profile).billing() == Some(Billing::Metered);
    // A Console login is a stored key, but it is the login.
    let Some(source) = account.metered_by().filter(|by| !asked_for && !by.starts_with("/login"))
    else {
        return Ok(());
    };
    let settings = logins::claude_home(profile).join("settings.json");
    Err(FailureKind::Billing
        .because(format!("claude would bill through {source}, which this account does not name"))
        .advise(format!(
            "Remove it from {}, or set `overage = true` on the account to allow it",
            settings.display()
        ))
        .unless_overage())
}

/// The CLI's own command for signing the account in.
pub(super) fn sign_in(profile: &Profile) -> Result<Launch, Failure> {
    let mut launch = launch(profile, &profile.neutral_dir()?)?;
    launch.args(["auth", "login"]);
    Ok(launch)
}

pub(super) fn how_to_sign_in(profile: &Profile) -> String {
    match (&profile.settings.home, Credential::of(profile)) {
        (None, Credential::Login) => "Run `claude auth login`".to_owned(),
        (Some(home), Credential::Login) => {
            format!("Run `claude auth login` with {CLAUDE_CONFIG_DIR} set to {}", home.display())
        }
        _ => "Check the account's key".to_owned(),
    }
}
