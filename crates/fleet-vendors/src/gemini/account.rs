//! Whose Gemini login a process uses, and who pays. Only the settings are read, never a token.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use fleet_core::{
    Billing, Failure, FailureKind,
    adapter::{Launch, Turn},
};
use regex_lite::Regex;
use secrecy::ExposeSecret;

use crate::{
    Profile,
    account::logins::{self, GEMINI_CLI_HOME},
};

pub(super) const API_KEY: &str = "GEMINI_API_KEY";
const BY_KEY: &str = "gemini-api-key";
const BY_VERTEX: &str = "vertex-ai";
const BY_GOOGLE: &str = "oauth-personal";

/// An account, as the CLI's settings describe it just now.
pub(super) struct Account<'a> {
    pub(super) profile: &'a Profile,
    /// What the CLI takes for the home folder.
    pub(super) home: PathBuf,
    /// The way of signing in.
    pub(super) method: Option<String>,
    spends_credits: bool,
    /// The folders that the user has added to every workspace, as they are written.
    included: Vec<String>,
}

impl<'a> Account<'a> {
    pub(super) fn read(profile: &'a Profile) -> Self {
        let home = logins::gemini_home(profile);
        let settings = fs::read_to_string(home.join(".gemini/settings.json")).unwrap_or_default();
        let account = Self {
            profile,
            home,
            method: setting(&settings, "selectedType"),
            spends_credits: setting(&settings, "overageStrategy").as_deref() == Some("always"),
            included: list_setting(&settings, "includeDirectories"),
        };
        match account.method.as_deref() {
            _ if profile.settings.api_key_env.is_none() => account,
            None | Some(BY_KEY) => Self { method: Some(BY_KEY.to_owned()), ..account },
            // The settings' way would win over the key, so the key gets a home with no settings.
            Some(_) => Self {
                home: profile.host.state_dir.join("gemini/home"),
                method: Some(BY_KEY.to_owned()),
                ..account
            },
        }
    }

    /// The CLI's own folder.
    pub(super) fn folder(&self) -> PathBuf {
        self.home.join(".gemini")
    }

    pub(super) fn billing(&self) -> Billing {
        if self.method.as_deref() == Some(BY_GOOGLE) { Billing::Plan } else { Billing::Metered }
    }

    /// Whether it reaches the model with a key or through Vertex AI, and not by a Google login.
    pub(super) fn uses_public_api(&self) -> bool {
        match self.method.as_deref() {
            Some(method) => method == BY_KEY || method == BY_VERTEX,
            None => self.profile.var(API_KEY).is_some(),
        }
    }

    /// The folders besides `cwd` in which the CLI reads without asking.
    pub(super) fn included_folders(&self, cwd: &Path) -> Vec<PathBuf> {
        let locate = |written: &String| match Path::new(written).strip_prefix("~") {
            Ok(rest) => vec![self.home.join(rest), self.profile.host.home.join(rest)],
            // The CLI expands variables here, so this could be anywhere.
            Err(_) if written.contains(['$', '%']) => vec![self.profile.host.home.clone()],
            Err(_) => vec![cwd.join(written)],
        };
        self.included.iter().flat_map(locate).collect()
    }

    /// Whether the CLI gets its key from the `.env` file in its own folder.
    pub(super) fn needs_own_env_file(&self) -> bool {
        self.method.as_deref().is_none_or(|method| method == BY_KEY)
            && self.profile.settings.api_key_env.is_none()
            && self.profile.var(API_KEY).is_none()
            && self.folder().join(".env").exists()
    }

    pub(super) fn launch(&self, cwd: &Path) -> Result<Launch, Failure> {
        let mut launch = self.profile.launch(super::PROGRAM, cwd)?;
        if self.home != self.profile.host.home {
            launch.env(GEMINI_CLI_HOME, self.profile.private_dir(&self.home)?);
        }
        self.profile.host.record_user_env(&mut launch, &[GEMINI_CLI_HOME]);
        if let Some(key) = self.profile.api_key()? {
            // Without a chosen way of signing in, it could start sessions but not load them.
            launch.env(API_KEY, key.expose_secret()).env("GEMINI_CLI_AUTH_OVERRIDE", BY_KEY);
        }
        Ok(launch)
    }

    /// Only a file that root owns can override the user's settings, so the job cannot be run.
    pub(super) fn vet_overage(&self, turn: &Turn) -> Result<(), Failure> {
        if turn.overage || !self.spends_credits || self.billing() == Billing::Metered {
            return Ok(());
        }
        let settings = self.folder().join("settings.json");
        Err(FailureKind::Billing.because("Gemini is set to spend AI credits unasked").advise(format!(
            "Set `billing.overageStrategy` to \"ask\" in {}, or `overage = true` on the account",
            settings.display()
        )).unless_overage())
    }
}

/// The text under `key`.
fn setting(settings: &str, key: &str) -> Option<String> {
    serde_json::from_str(tokens_after(settings, key).next()?).ok()
}

/// The texts in the list under `key`.
fn list_setting(settings: &str, key: &str) -> Vec<String> {
    tokens_after(settings, key).map_while(|token| serde_json::from_str(token).ok()).collect()
}

/// The strings and ends of lists that follow `key`, in settings that are JSON with comments.
fn tokens_after<'a>(settings: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"//.*|(?s:/\*.*?\*/)|("(?:[^"\\]|\\.)*"|\])"#).expect("a valid pattern")
    });
    let key = format!("\"{key}\"");
    let tokens = TOKEN.captures_iter(settings).filter_map(|found| Some(found.get(1)?.as_str()));
    tokens.skip_while(move |token| *token != key).skip(1)
}
