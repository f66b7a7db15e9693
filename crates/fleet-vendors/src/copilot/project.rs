//! Keeps Copilot from starting the programs that a project's files name.

use std::fs;

use fleet_core::{Failure, FailureKind, adapter::Turn};
use serde_json::{Map, Value};

use crate::{Profile, account::logins, paths::project_files, turn::hooks};

const HOOKS: &str = ".github/hooks";
const SETTINGS: [&str; 2] =
    [".github/copilot/settings.json", ".github/copilot/settings.local.json"];
const SERVER_LISTS: [&str; 2] = [".mcp.json", ".github/mcp.json"];

/// Over ACP it runs a project's hooks even in a folder that is not trusted, and has no flag against it.
pub(super) fn vet_hooks(profile: &Profile, turn: &Turn) -> Result<(), Failure> {
    let folders = project_files(profile, &turn.cwd, &[HOOKS]).flat_map(fs::read_dir);
    let scripts = folders.flatten().flatten().map(|entry| entry.path());
    let names = [SETTINGS, hooks::CLAUDE_SETTINGS].concat();
    hooks::vet("Copilot", profile, turn, scripts.chain(project_files(profile, &turn.cwd, &names)))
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
