//! Where each vendor keeps a login.
//!
//! It is here, and not with the vendor, because every agent is kept away from them all.

pub(crate) mod cursor;

use std::path::PathBuf;

use super::Profile;

pub(crate) const CLAUDE_CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";
pub(crate) const CODEX_HOME: &str = "CODEX_HOME";
pub(crate) const COPILOT_HOME: &str = "COPILOT_HOME";
pub(crate) const GEMINI_CLI_HOME: &str = "GEMINI_CLI_HOME";
pub(crate) const XDG_DATA_HOME: &str = "XDG_DATA_HOME";

/// The files that could hold `profile`'s login at any vendor, in this build or not.
pub fn all_login_files(profile: &Profile) -> Vec<PathBuf> {
    let vendors =
        [cursor::files, claude_files, codex_files, gemini_files, opencode_files, copilot_files];
    vendors.into_iter().flat_map(|files| files(profile)).collect()
}

/// The folder of the account's login, settings and transcripts.
pub(crate) fn claude_home(profile: &Profile) -> PathBuf {
    profile.login_home(CLAUDE_CONFIG_DIR).unwrap_or_else(|| profile.host.home.join(".claude"))
}

pub(crate) fn claude_files(profile: &Profile) -> Vec<PathBuf> {
    vec![claude_home(profile).join(".credentials.json")]
}

/// The folder of the account's login, settings and threads.
pub(crate) fn codex_home(profile: &Profile) -> PathBuf {
    profile.login_home(CODEX_HOME).unwrap_or_else(|| profile.host.home.join(".codex"))
}

pub(crate) fn codex_files(profile: &Profile) -> Vec<PathBuf> {
    vec![codex_home(profile).join("auth.json")]
}

pub(crate) fn copilot_home(profile: &Profile) -> PathBuf {
    profile.login_home(COPILOT_HOME).unwrap_or_else(|| profile.host.home.join(".copilot"))
}

pub(crate) fn copilot_files(profile: &Profile) -> Vec<PathBuf> {
    vec![copilot_home(profile).join("config.json")]
}

/// What the CLI takes for the home folder.
pub(crate) fn gemini_home(profile: &Profile) -> PathBuf {
    profile.login_home(GEMINI_CLI_HOME).unwrap_or_else(|| profile.host.home.clone())
}

pub(crate) fn gemini_files(profile: &Profile) -> Vec<PathBuf> {
    let folder = gemini_home(profile).join(".gemini");
    ["oauth_creds.json", "gemini-credentials.json", ".env"].map(|name| folder.join(name)).into()
}

pub(crate) fn opencode_files(profile: &Profile) -> Vec<PathBuf> {
    let data =
        profile.login_home(XDG_DATA_HOME).unwrap_or_else(|| profile.host.home.join(".local/share"));
    ["opencode/auth.json", "opencode/mcp-auth.json"].map(|name| data.join(name)).into()
}
