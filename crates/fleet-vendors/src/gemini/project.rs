//! Keeps a project's own Gemini settings and `.env` file from widening access or changing who pays.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use fleet_core::{
    Access, Failure, FailureKind,
    adapter::{Launch, Turn},
};
use regex_lite::Regex;

use super::account::{API_KEY, Account};

/// Settings can name hooks, servers and a way of signing in. Gemini loads them on trust alone.
const SETTINGS: [&str; 3] = [".gemini/settings.json", ".gemini/.env", ".gemini/policies"];
/// The marks of a variable that steers the CLI itself.
const STEERING: [&str; 6] = ["GEMINI", "GOOGLE", "CODE_ASSIST", "CLOUD_SHELL", "PROXY", "NODE_TLS"];

/// Sets what a [masked](mask_env_file) `launch` may load from the turn's folder. Returns a note if
/// that leaves something out.
pub(super) fn contain(
    account: &Account,
    turn: &Turn,
    launch: &mut Launch,
) -> Result<Option<String>, Failure> {
    let settings = SETTINGS.iter().find_map(|name| nearest(account, &turn.cwd, name));
    let distrust = match settings {
        Some(file) => Some(format!("{} could widen the job's access", file.display())),
        None if account.profile.settings.trust == Some(false) => {
            Some("the account has `trust = false`".to_owned())
        }
        None => None,
    };
    launch.env("GEMINI_CLI_TRUST_WORKSPACE", distrust.is_none().to_string());

    let key_is_masked = launch.env.contains_key(OsStr::new(API_KEY));
    if (distrust.is_some() || key_is_masked) && account.needs_own_env_file() {
        return Err(FailureKind::Invalid
            .because("in this folder Gemini cannot safely load the key in its own `.env` file")
            .advise("Export the key, and name its variable in the account's `api_key_env`"));
    }
    let Some(reason) = distrust else { return Ok(None) };
    let untrusted = format!("Gemini does not trust this folder, as {reason}");
    if turn.has_mcp_servers() {
        return Err(FailureKind::Invalid
            .because(untrusted)
            .advise("It starts no MCP server there: leave out `mcp`, or use another vendor"));
    }
    Ok(Some(format!("{untrusted}; it loads neither the project's settings nor its GEMINI.md")))
}

/// The file of this name in `cwd` or above it, leaving out the user's own.
fn nearest(account: &Account, cwd: &Path, name: &str) -> Option<PathBuf> {
    let is_home = |folder: &&Path| *folder == account.home || *folder == account.profile.host.home;
    let own = |folder: &&Path| is_home(folder) && (name != ".env" || *folder == account.home);
    cwd.ancestors()
        .filter(|folder| !own(folder))
        .map(|folder| folder.join(name))
        .find(|file| file.exists())
}

/// Gemini loads the nearest `.env` into its whole process, but keeps what is already set. So this
/// sets its variables empty, and returns their names.
pub(super) fn mask_env_file(account: &Account, turn: &Turn, launch: &mut Launch) -> Vec<String> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([\w.-]+)\s*(?:=|:\s)").expect("a valid pattern"));
    let Some(file) = nearest(account, &turn.cwd, ".env") else { return Vec::new() };
    let text = std::fs::read(&file).unwrap_or_default();
    let mut masked = Vec::new();
    for name in NAME.captures_iter(&String::from_utf8_lossy(&text)) {
        let name = &name[1];
        // A job's commands may need the project's other variables, and would find them empty.
        let is_needed = turn.access == Access::Full
            && !STEERING.iter().any(|mark| name.to_uppercase().contains(mark));
        if !is_needed && !launch.env.contains_key(OsStr::new(name)) {
            launch.env(name, "");
            masked.push(name.to_owned());
        }
    }
    // This keeps the process, and what it has loaded, from serving another project.
    launch.env("FLEET_ENV_FILE", file);
    masked
}
