//! The HTTP server that `opencode acp` always opens. It knows what the protocol leaves out.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, Usage, adapter::Launch, time::between};
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::transport::acp::{Cut, DeadServer, FailedRequest, Server, SessionRef, SideChannel};

const USER: &str = "opencode";
const PATIENCE: Duration = Duration::from_secs(20);
const POLLS: usize = 200;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Keeps the server to loopback and to a password. Otherwise any local user could run commands.
pub(super) fn lock(launch: &mut Launch) -> Result<Server, Failure> {
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr());
    let no_port = |error| FailureKind::Crash.because(format!("no port is free: {error}"));
    let port = free.map_err(no_port)?.port();
    let password = uuid::Uuid::new_v4().simple().to_string();
    launch.args(["--hostname=127.0.0.1", "--mdns=false"]).arg(format!("--port={port}"));
    launch.env("OPENCODE_SERVER_USERNAME", USER).env("OPENCODE_SERVER_PASSWORD", &password);
    Ok(Server { port, password })
}

/// Adds when opencode will repeat a failed request. `None` if it will not.
pub(super) async fn next_try(
    session: SessionRef<'_>,
    failed_request: FailedRequest,
) -> Option<FailedRequest> {
    #[derive(Deserialize)]
    struct Status {
        /// In milliseconds since the epoch, while it waits to retry.
        next: Option<i64>,
    }
    // The log line comes a moment before the status changes.
    for _ in 0..POLLS {
        let statuses = get::<HashMap<String, Status>>(session, "session/status").await;
        let Some(statuses) = statuses else { return Some(failed_request) };
        if let Some(next) = statuses.get(session.id)?.next {
            let next = Timestamp::from_millisecond(next).ok();
            let wait = next.map(|next| between(Timestamp::now(), next));
            return Some(FailedRequest { wait, ..failed_request });
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    None
}

/// Sums the session's requests since `start`. The protocol reports only the last one's tokens.
pub(super) async fn tally(session: SessionRef<'_>, start: Timestamp) -> Option<(Usage, f64)> {
    let messages: Vec<Message> = get(session, &format!("session/{}/message", session.id)).await?;
    let own = messages.iter().map(|message| &message.info);
    let own = own.filter(|info| info.time.created >= start.as_millisecond());
    Some(own.fold((Usage::default(), 0.0), |(usage, usd), Info { tokens, cost, .. }| {
        let request = Usage {
            input: tokens.input,
            output: tokens.output.saturating_add(tokens.reasoning),
            cache_read: tokens.cache.read,
            cache_write: tokens.cache.write,
        };
        (usage + request, usd + cost)
    }))
}

/// Why the session's last reply ended early, if it did.
pub(super) async fn cut(session: SessionRef<'_>) -> Option<Cut> {
    Cut::from_finish_reason(&latest_message(session).await?.info.finish?)
}

/// The call `id` of the reply that is under way, once its arguments are known.
pub(super) async fn tool_call(session: SessionRef<'_>, id: &str) -> Option<Part> {
    // A call can ask for permission a moment before it is stored.
    for _ in 0..POLLS {
        let mut parts = latest_message(session).await?.parts.into_iter();
        if let Some(call) = parts.find(|part| part.call == id && part.state.status != "pending") {
            return Some(call);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    None
}

/// What opencode matches its rules against for the call `id`, such as each part of a command.
///
/// It fails to list any request while a search is among them.
pub(super) async fn request_subjects(session: SessionRef<'_>, id: &str) -> Option<Vec<String>> {
    let requests: Vec<Value> = get(session, "permission").await?;
    let is_ours =
        |request: &&Value| request["sessionID"] == session.id && request["tool"]["callID"] == id;
    Vec::deserialize(&requests.iter().find(is_ours)?["patterns"]).ok()
}

/// One of the turn's MCP servers that has failed.
pub(super) async fn dead_server(session: SessionRef<'_>) -> Option<DeadServer> {
    #[derive(Deserialize)]
    struct Status {
        error: Option<String>,
    }
    let mut statuses: HashMap<String, Status> = get(session, "mcp").await?;
    session.turn.mcp.as_ref()?.keys().find_map(|name| {
        let error = statuses.remove(name)?.error?;
        Some(DeadServer { name: Some(name.clone()), error })
    })
}

async fn latest_message(session: SessionRef<'_>) -> Option<Message> {
    let path = format!("session/{}/message?limit=1", session.id);
    get::<Vec<Message>>(session, &path).await?.pop()
}

pub(super) async fn get<T: DeserializeOwned>(session: SessionRef<'_>, path: &str) -> Option<T> {
    let response = request(session, Method::GET, path)?.send().await;
    response.ok()?.error_for_status().ok()?.json().await.ok()
}

/// Sends an order. Whether it was carried out is for the caller to look.
pub(super) async fn post(session: SessionRef<'_>, path: &str, body: &Value) {
    if let Some(request) = request(session, Method::POST, path) {
        let response = request.json(body).send().await;
        tracing::debug!(status = ?response.map(|it| it.status()), "opencode answered {path}");
    }
}

fn request(session: SessionRef<'_>, method: Method, path: &str) -> Option<RequestBuilder> {
    let SideChannel::Server(Server { port, password }) = session.side_channel else { return None };
    let folder = [("directory", session.turn.cwd.to_string_lossy())];
    let url = format!("http://127.0.0.1:{port}/{path}");
    let url = reqwest::Url::parse_with_params(&url, folder).ok()?;
    // Loading the system's certificates would take longer than the request.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    Some(client.build().ok()?.request(method, url).basic_auth(USER, Some(password)))
}

#[derive(Deserialize)]
struct Message {
    info: Info,
    parts: Vec<Part>,
}

/// A part of a message. It is empty unless it is a tool call.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Part {
    #[serde(rename = "callID")]
    call: String,
    pub(super) tool: String,
    pub(super) state: CallState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CallState {
    status: String,
    pub(super) input: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    time: Times,
    tokens: Tokens,
    cost: f64,
    finish: Option<String>,
}

#[derive(Default, Deserialize)]
struct Times {
    created: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: u64,
    write: u64,
}
