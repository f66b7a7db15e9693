//! The HTTP server that `opencode acp` always opens. It knows what the protocol leaves out.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, Usage, adapter::Launch, time::between};
use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

use crate::acp::{Server, Setback, Whereabouts};

const USER: &str = "opencode";
const PATIENCE: Duration = Duration::from_secs(20);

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
pub(super) async fn next_try(session: Whereabouts<'_>, setback: Setback) -> Option<Setback> {
    #[derive(Deserialize)]
    struct Status {
        /// In milliseconds since the epoch, while it waits to retry.
        next: Option<i64>,
    }
    // The log line comes a moment before the status changes.
    for _ in 0..40 {
        let statuses = get::<HashMap<String, Status>>(session, "status").await;
        let Some(statuses) = statuses else { return Some(setback) };
        if let Some(next) = statuses.get(session.id)?.next {
            let next = Timestamp::from_millisecond(next).ok();
            let wait = next.map(|next| between(Timestamp::now(), next));
            return Some(Setback { wait, ..setback });
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    None
}

/// Sums the session's requests since `start`. The protocol reports only the last one's tokens.
pub(super) async fn tally(session: Whereabouts<'_>, start: Timestamp) -> Option<(Usage, f64)> {
    let messages: Vec<Message> = get(session, &format!("{}/message", session.id)).await?;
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

async fn get<T: DeserializeOwned>(session: Whereabouts<'_>, path: &str) -> Option<T> {
    let Server { port, password } = session.server?;
    let folder = [("directory", session.turn.cwd.to_string_lossy())];
    let url = format!("http://127.0.0.1:{port}/session/{path}");
    let url = reqwest::Url::parse_with_params(&url, folder).ok()?;
    // Loading the system's certificates would take longer than the request.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    let response = client.build().ok()?.get(url).basic_auth(USER, Some(password)).send().await;
    response.ok()?.error_for_status().ok()?.json().await.ok()
}

#[derive(Deserialize)]
struct Message {
    info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    time: Times,
    tokens: Tokens,
    cost: f64,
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
