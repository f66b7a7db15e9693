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

use crate::Profile;

pub(super) const API_KEY: &str = "GEMINI_API_KEY";
const HOME: &str = "GEMINI_CLI_HOME";
const BY_KEY: &str = "gemini-api-key";
const BY_GOOGLE: &str = "oauth-personal";

pub(super) const CREDENTIALS: &[&str] = &[
    API_KEY,
    "GOOGLE_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_GCA",
    "GOOGLE_CLOUD_ACCESS_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GEMINI_CLI_USE_COMPUTE_ADC",
    "GEMINI_CLI_AUTH_OVERRIDE",
];

/// An account, as the CLI's settings describe it just now.
pub(super) struct Account<'a> {
    pub(super) profile: &'a Profile,
    /// What the CLI takes for the home folder.
    pub(super) home: PathBuf,
    /// The way of signing in.
    pub(super) method: Option<String>,
    spends_credits: bool,
}

impl<'a> Account<'a> {
    pub(super) fn read(profile: &'a Profile) -> Self {
        let home = home(profile);
        let settings = fs::read_to_string(home.join(".gemini/settings.json")).unwrap_or_default();
        let account = Self {
            profile,
            home,
            method: setting(&settings, "selectedType"),
            spends_credits: setting(&settings, "overageStrategy").as_deref() == Some("always"),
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
            launch.env(HOME, self.profile.private_dir(&self.home)?);
        }
        self.profile.host.record_user_env(&mut launch, &[HOME]);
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
        )))
    }
}

pub(super) fn login_files(profile: &Profile) -> Vec<PathBuf> {
    let folder = home(profile).join(".gemini");
    ["oauth_creds.json", "gemini-credentials.json", ".env"].map(|name| folder.join(name)).into()
}

fn home(profile: &Profile) -> PathBuf {
    profile.login_home(HOME).unwrap_or_else(|| profile.host.home.clone())
}

/// The text under `key`, in settings that are JSON with comments.
fn setting(settings: &str, key: &str) -> Option<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"//.*|(?s:/\*.*?\*/)|"((?:[^"\\]|\\.)*)""#).expect("a valid pattern")
    });
    let mut strings = TOKEN.captures_iter(settings).filter_map(|token| token.get(1));
    strings.find(|string| string.as_str() == key)?;
    Some(strings.next()?.as_str().to_owned())
}
