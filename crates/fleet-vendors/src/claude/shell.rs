//! Has the CLI start each command through fleet's shim.
//!
//! A prefix that is missing fails the command, where a missing `CLAUDE_CODE_SHELL` is passed over.
//! The CLI puts it before hooks too, which may run what the agent wrote, and so stay confined.

use std::collections::BTreeMap;

use fleet_core::{
    Failure, FailureKind,
    adapter::{McpServer, Turn},
};
use fleet_process::confine::{EXEMPT, Shell};
use serde_json::Value;

const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";

/// They go in the CLI's settings as well as its environment, which the user's settings outrank.
pub(super) fn variables(shell: &Shell) -> BTreeMap<String, String> {
    // Each command saves its last folder in the CLI's temporary one.
    let paths = [(PREFIX, &shell.prefix), ("CLAUDE_CODE_TMPDIR", &shell.temp)];
    paths.map(|(name, path)| (name.to_owned(), path.display().to_string())).into()
}

/// Fails unless the prefix is among the `settings` in force. An administrator's outrank fleet's.
pub(super) fn check(shell: &Shell, settings: &Value) -> Result<(), Failure> {
    if settings["effective"]["env"][PREFIX].as_str() == shell.prefix.to_str() {
        return Ok(());
    }
    let cause = format!("commands cannot be confined, as claude's settings replace {PREFIX}");
    Err(FailureKind::Policy.because(cause).advise("Set FLEET_CONFINE=off to do without a shell"))
}

/// The turn's MCP servers. The user chose them, so they keep their keys and their network.
pub(super) fn exempt_servers(turn: &Turn) -> BTreeMap<String, McpServer> {
    let mut servers = turn.mcp.clone().unwrap_or_default();
    if let Some(shell) = &turn.shell {
        for server in servers.values_mut() {
            server.env.insert(EXEMPT.to_owned(), shell.prefix.display().to_string());
        }
    }
    servers
}
