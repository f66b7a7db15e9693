//! opencode makes a fork in its parent's folder, whichever it is asked for. So a fork is moved.

use std::path::PathBuf;

use fleet_core::{Failure, FailureKind, adapter::Turn};
use fleet_process::paths::resolve;
use serde::Deserialize;
use serde_json::{Value, json};

use super::server;
use crate::transport::acp::SessionRef;

/// What a conversation's handle keeps for its forks.
pub(super) fn state(turn: &Turn) -> Value {
    json!({"folder": turn.cwd.to_string_lossy()})
}

/// Whether the turn forks a conversation of another folder, which opencode will then open too.
pub(super) fn opens_other_folder(turn: &Turn) -> bool {
    turn.is_fork() && turn.past().is_some_and(|parent| parent.state != state(turn))
}

/// Moves a new fork to its turn's folder. opencode refuses one that is in another repository.
pub(super) async fn place(session: SessionRef<'_>) -> Result<(), Failure> {
    if is_in_place(session).await {
        return Ok(());
    }
    let destination = json!({"directory": session.turn.cwd.to_string_lossy()});
    let order = json!({"sessionID": session.id, "destination": destination, "moveChanges": false});
    server::post(session, "experimental/control-plane/move-session", &order).await;
    if is_in_place(session).await {
        return Ok(());
    }
    Err(FailureKind::Invalid.because("opencode cannot move the conversation to the job's folder"))
}

async fn is_in_place(session: SessionRef<'_>) -> bool {
    #[derive(Deserialize)]
    struct Stored {
        directory: PathBuf,
    }
    let stored = server::get::<Stored>(session, &format!("session/{}", session.id)).await;
    let folder = stored.and_then(|stored| resolve(&stored.directory));
    folder.is_some() && folder == resolve(&session.turn.cwd)
}
