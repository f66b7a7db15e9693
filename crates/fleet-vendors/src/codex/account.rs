//! How an account signs in.

use std::path::Path;

use fleet_core::{Failure, adapter::Launch};

use super::VENDOR;
use crate::{Profile, account::logins::CODEX_HOME};

pub(super) const API_KEY: &str = "CODEX_API_KEY";

pub(super) fn uses_key(profile: &Profile) -> bool {
    profile.settings.api_key_env.is_some() || profile.var(API_KEY).is_some()
}

/// The CLI, with the account's folder and no arguments yet.
pub(super) fn launch(profile: &Profile, cwd: &Path) -> Result<Launch, Failure> {
    let mut launch = profile.launch(VENDOR.name, cwd)?;
    if let Some(home) = &profile.settings.home {
        profile.host.record_user_env(launch.env(CODEX_HOME, home), &[CODEX_HOME]);
    }
    Ok(launch)
}

/// The CLI's own command for signing the account in.
pub(super) fn sign_in(profile: &Profile) -> Result<Launch, Failure> {
    let mut launch = launch(profile, &profile.neutral_dir()?)?;
    launch.arg("login");
    Ok(launch)
}

pub(super) fn how_to_sign_in(profile: &Profile) -> String {
    match &profile.settings.home {
        _ if uses_key(profile) => "Check the account's key".to_owned(),
        Some(home) => format!("Run `codex login` with {CODEX_HOME} set to {}", home.display()),
        None => "Run `codex login`".to_owned(),
    }
}
