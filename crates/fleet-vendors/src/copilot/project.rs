//! Keeps Copilot from starting the programs that a project's files name.

use std::{fs, path::PathBuf};

use fleet_core::{Access, Failure, FailureKind, adapter::Turn};
use serde_json::{Map, Value};

use crate::{Profile, account::logins, transport::acp::project_files};

const HOOKS: &str = ".github/hooks";
const SETTINGS: [&str; 4] = [
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
];
const SERVER_LISTS: [&str; 2] = [".mcp.json", ".github/mcp.json"];

/// Whether the account has said in so many words that projects' hooks may run.
pub(super) fn runs_hooks(profile: &Profile) -> bool {
    profile.settings.trust == Some(true)
}

/// Over ACP it runs a project's hooks even in a folder that is not trusted, and has no flag against it.
pub(super) fn vet_hooks(profile: &Profile, turn: &Turn) -> Result<(), Failure> {
    if turn.access == Access::Full || runs_hooks(profile) {
        return Ok(());
    }
    let folders = project_files(profile, &turn.cwd, &[HOOKS]).flat_map(fs::read_dir);
    let files = folders.flatten().flatten().map(|entry| entry.path());
    // An escape could spell the key in another way.
    let has_hooks = |file: &PathBuf| {
        fs::read_to_string(file)
            .is_ok_and(|text| text.contains("\"hooks\"") || text.contains("\\u00"))
    };
    match files.chain(project_files(profile, &turn.cwd, &SETTINGS)).find(has_hooks) {
        None => Ok(()),
        Some(file) => Err(FailureKind::Invalid
            .because(format!(
                "Copilot would run the hooks in {}, which `{}` access does not allow",
                file.display(),
                turn.access
            ))
            .advise("Use another vendor or `full` access, or set `trust = true` on the account")),
    }
}

/// The names of the user's and the project's MCP servers, but for those that the turn lists.
pub(super) fn other_servers(profile: &Profile, turn: &Turn) -> Result<Vec<String>, Failure> {
    let users =
        Some(logins::copilot_home(profile).join("mcp-config.json")).filter(|file| file.exists());
    let mut names = Vec::new();
    for file in project_files(profile, &turn.cwd, &SERVER_LISTS).chain(users) {
        let text = fs::read(&file).unwrap_or_default();
        let list: Map<String, Value> = serde_json::from_slice(&text).map_err(|error| {
            FailureKind::Invalid
                .because(format!("cannot tell which servers {} starts: {error}", file.display()))
                .advise("Make it plain JSON")
        })?;
        let servers = list.get("mcpServers").and_then(Value::as_object).unwrap_or(&list);
        names.extend(servers.keys().cloned());
    }
    names.retain(|name| turn.mcp.as_ref().is_none_or(|listed| !listed.contains_key(name)));
    Ok(names)
}
