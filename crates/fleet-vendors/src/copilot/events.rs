//! Copilot's own events, which tell what its ACP messages leave out.

use serde_json::{Value, json};

use crate::transport::acp::{Cut, DeadServer, Signal};

const METHOD: &str = "github.com/copilot/sessionEvent";
const REQUEST_ENDED: &str = "assistant.usage";
const ERROR: &str = "session.error";
const SERVERS_LOADED: &str = "session.mcp_servers_loaded";

/// What the client puts in its capabilities, to be sent those events.
pub(super) fn subscription() -> Value {
    json!({"github.com/copilot": {"events": [REQUEST_ENDED, ERROR, SERVERS_LOADED]}})
}

pub(super) fn signal(method: &str, event: &Value) -> Option<Signal> {
    if method != METHOD {
        return None;
    }
    let data = &event["data"];
    match event["type"].as_str()? {
        REQUEST_ENDED if is_main_conversation(data) => {
            Some(Signal::Finished(Cut::from_finish_reason(data["finishReason"].as_str()?)))
        }
        ERROR => Some(Signal::Error),
        SERVERS_LOADED => {
            let servers = data["servers"].as_array()?;
            Some(Signal::ServersDied(servers.iter().filter_map(dead_server).collect()))
        }
        _ => None,
    }
}

fn dead_server(server: &Value) -> Option<DeadServer> {
    if server["status"] != "failed" {
        return None;
    }
    let error = server["error"].as_str().unwrap_or("it failed to start").to_owned();
    Some(DeadServer { name: Some(server["name"].as_str()?.to_owned()), error })
}

/// Subagents and compaction make requests too, and how those end is not how the answer ends.
fn is_main_conversation(request: &Value) -> bool {
    let class = request["interactionType"].as_str();
    request["parentToolCallId"].is_null()
        && matches!(class, None | Some("conversation-agent" | "conversation-user"))
}
