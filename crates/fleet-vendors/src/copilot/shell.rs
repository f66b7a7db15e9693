//! Serves Copilot a confined shell over MCP, as its own always runs `/bin/bash`.

use std::{fs, time::Duration};

use fleet_core::{
    Access, ToolName,
    adapter::{Launch, Turn},
};
use fleet_process::confine::{LONGEST_CALL, Shell};
use serde_json::{Value, json};

use crate::Profile;

pub(super) const SERVER: &str = "fleet_confined";
/// What Copilot calls the server's tool.
pub(super) const TOOL: &str = "fleet_confined-shell";
const MANAGED_SETTINGS: [&str; 2] = [
    "/etc/github-copilot/managed-settings.json",
    "/Library/Application Support/GitHubCopilot/managed-settings.json",
];

/// The shell to serve to `turn`, or a note on why it cannot have its shell.
///
/// Copilot holds only its own shell to rules on commands, so a served one would get round them.
pub(super) fn offered<'a>(profile: &Profile, turn: &'a Turn) -> Result<Option<&'a Shell>, String> {
    let is_listed = turn.tools.as_ref().is_none_or(|tools| tools.contains(&ToolName::Shell));
    if turn.shell.is_none() || turn.access != Access::Edit || !is_listed {
        return Ok(None);
    }
    let source = if denies_commands(&profile.settings.command) {
        Some("the account's `command`")
    } else {
        MANAGED_SETTINGS
            .into_iter()
            .find(|file| fs::read(file).is_ok_and(|text| limits_commands(&text)))
    };
    match source {
        None => Ok(turn.shell.as_ref()),
        Some(source) => Err(format!(
            "the agent has no shell, as Copilot would not hold a confined one to the rules in {source}"
        )),
    }
}

/// Whether an option that takes tools away names the shell.
fn denies_commands(arguments: &[String]) -> bool {
    let line = format!(" {}", arguments.join(" "));
    let mut options = line.split(" --");
    options.any(|option| {
        option.starts_with("deny-tool") && option.contains("shell")
            || option.starts_with("excluded-tools") && option.contains("bash")
    })
}

/// Whether managed `settings` deny or ask about commands. Those that cannot be understood might.
fn limits_commands(settings: &[u8]) -> bool {
    let Ok(settings) = serde_json::from_slice::<Value>(settings) else { return true };
    let rules =
        ["deny", "ask"].into_iter().filter_map(|list| settings["permissions"][list].as_array());
    let mut rules = rules.flatten().filter_map(Value::as_str).map(str::to_lowercase);
    rules.any(|rule| rule.starts_with("shell") || rule.starts_with("bash"))
}

pub(super) fn serve(shell: &Shell, turn: &Turn, launch: &mut Launch) {
    let timeout = LONGEST_CALL + Duration::from_mins(1);
    let server = json!({
        "type": "local",
        "command": shell.server.to_string_lossy(),
        "args": [],
        "cwd": turn.cwd.to_string_lossy(),
        "timeout": timeout.as_millis(),
        "tools": ["*"],
    });
    launch.arg(format!("--additional-mcp-config={}", json!({"mcpServers": {SERVER: server}})));
    launch.arg(format!("--allow-tool={SERVER}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_managed_rules_on_commands_withhold_the_shell() {
        assert!(limits_commands(br#"{"permissions": {"ask": ["Shell(git push *)"]}}"#));
        assert!(limits_commands(br#"{"permissions": {"deny": ["Read(.env)", "Bash"]}}"#));
        assert!(limits_commands(b"// not plain JSON"));
        assert!(!limits_commands(
            br#"{"permissions": {"deny": ["Read(.env)"], "allow": ["Shell"]}}"#
        ));
    }
}
