//! The files in which Gemini says what it leaves out of the protocol.

use std::{fs, path::Path};

use fleet_core::{
    Failure,
    adapter::{Launch, Turn},
};
use serde::Deserialize;

use super::{account::Account, telemetry};
use crate::transport::acp::{self, Cut, DeadServer, LogFolder, Replies};

const REPLIES: &str = "replies.jsonl";
const TELEMETRY: &str = "telemetry.json";
const DEBUG: &str = "debug.log";

/// Gives `launch` a private folder to log in, which lasts as long as the process.
pub(super) fn open(
    account: &Account,
    turn: &Turn,
    launch: &mut Launch,
) -> Result<LogFolder, Failure> {
    let folder = LogFolder::new(account.profile)?;
    // Under a Google login, recording would hide the account's tier and its administrator's
    // controls from the CLI.
    if account.uses_public_api() {
        launch.arg("--record-responses").arg(folder.path().join(REPLIES));
    } else if !telemetry::is_in_use(account) {
        telemetry::send_to(&folder.path().join(TELEMETRY), launch);
    }
    if turn.has_mcp_servers() {
        launch.env("GEMINI_DEBUG_LOG_FILE", folder.path().join(DEBUG));
    }
    Ok(folder)
}

/// Why the last of a session's `replies` ended early, if it did.
pub(super) async fn cut(folder: &Path, session: &str, replies: Replies<'_>) -> Option<Cut> {
    // The CLI itself tells why a reply has no text.
    if replies.last_opening.is_empty() {
        return None;
    }
    let events = folder.join(TELEMETRY);
    if events.exists() {
        telemetry::cut(&events, session, replies).await
    } else {
        recorded_cut(folder, replies.last_opening)
    }
}

/// The record names no session, so a reply is known by its `opening`.
fn recorded_cut(folder: &Path, opening: &str) -> Option<Cut> {
    let record = fs::read_to_string(folder.join(REPLIES)).ok()?;
    let mut replies = record.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
    let reply: Reply = replies.find(|reply: &Reply| acp::opening(&reply.text()) == opening)?;
    let reason = reply.candidates().filter_map(|candidate| candidate.finish_reason.as_ref()).last();
    Cut::from_finish_reason(reason?)
}

/// Reads `[MCP error] Error during discovery for MCP server 'name': cause`.
pub(super) fn dead_server(folder: &Path) -> Option<DeadServer> {
    let log = fs::read(folder.join(DEBUG)).ok()?;
    String::from_utf8_lossy(&log).lines().find_map(|line| {
        let (_, complaint) = line.split_once("] [LOG] [MCP error] ")?;
        let (_, rest) = complaint.split_once("MCP server '")?;
        let (name, error) = rest.split_once("': ")?;
        Some(DeadServer { name: Some(name.to_owned()), error: error.to_owned() })
    })
}

/// One streamed reply of the model.
#[derive(Deserialize)]
struct Reply {
    response: Vec<Chunk>,
}

impl Reply {
    fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.response.iter().filter_map(|chunk| chunk.candidates.first())
    }

    fn text(&self) -> String {
        let parts = self.candidates().flat_map(|candidate| &candidate.content.parts);
        parts.filter(|part| !part.thought).map(|part| part.text.as_str()).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    candidates: Vec<Candidate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate {
    content: Content,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    parts: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    text: String,
    thought: bool,
}
