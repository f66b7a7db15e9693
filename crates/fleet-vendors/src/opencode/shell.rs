//! Has opencode run its commands through fleet's shim.

use std::path::PathBuf;

use fleet_core::{Failure, FailureKind, adapter::Launch};
use fleet_process::confine::{self, LONGEST_CALL, Shell};
use serde_json::Value;

use super::server;
use crate::transport::acp::SessionRef;

const TIMEOUT: &str = "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS";

/// The value for the config's `shell`. It keeps the inline config, which may hold a provider's key,
/// from commands.
pub(super) fn program(shell: &Shell) -> Result<PathBuf, Failure> {
    Ok(confine::relay(shell, "bash", &[], r#"unset OPENCODE_CONFIG_CONTENT; exec "$shim" "$@""#)?)
}

/// Raises the two minutes that a command gets, unless the user has chosen a limit.
pub(super) fn allow_long_commands(launch: &mut Launch) {
    launch.env.entry(TIMEOUT.into()).or_insert_with(|| LONGEST_CALL.as_millis().to_string().into());
}

/// Fails unless the config in force names the shim. An administrator or a plugin can change it.
pub(super) async fn vet(session: SessionRef<'_>) -> Result<(), Failure> {
    let Some(shell) = &session.turn.shell else { return Ok(()) };
    let config: Option<Value> = server::get(session, "config").await;
    let cause = match config {
        Some(config) if config["shell"].as_str() == program(shell)?.to_str() => return Ok(()),
        Some(_) => "opencode's settings replace its `shell`",
        None => "opencode did not say which shell it uses",
    };
    Err(FailureKind::Policy
        .because(format!("commands cannot be confined, as {cause}"))
        .advise("Set FLEET_CONFINE=off to do without a shell"))
}
