//! Copilot's monthly allowance, which its CLI reads with its own login.

use std::{path::PathBuf, time::Duration};

use fleet_core::{Failure, FailureKind, Quota};
use fleet_process::{MAX_LINE_BYTES, Platform, Process, suspension::timeout};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{allowance, launch};
use crate::{Profile, paths::cannot_write, transport::rpc::RemoteError, turn::classify};

pub(super) const INTERVAL: Duration = Duration::from_mins(2);
const PATIENCE: Duration = Duration::from_secs(45);
const CACHE: &str = "COPILOT_CACHE_HOME";
/// Where the program unpacks itself, which is otherwise in its cache.
const PACKAGE_CACHE: &str = "COPILOT_PKG_CACHE_HOME";

#[derive(Deserialize)]
struct Reply {
    result: Option<Value>,
    error: Option<RemoteError>,
}

pub(super) async fn read(profile: &Profile) -> Result<Quota, Failure> {
    let mut launch = launch::plain(profile, &profile.neutral_dir()?)?;
    launch.args(["--headless", "--stdio", "--no-auto-update"]);
    // It answers from its cache for an hour or more, and with an empty one it must ask GitHub.
    let parent = profile.private_dir("copilot")?;
    let empty_cache = TempDir::new_in(&parent).map_err(|error| cannot_write(&parent, &error))?;
    launch.env(CACHE, empty_cache.path()).env(PACKAGE_CACHE, package_cache(profile));
    let mut process = Process::spawn(&profile.host, &launch).await?;
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "account.getQuota", "params": {}});
    let request = request.to_string();
    process.send(format!("Content-Length: {}\r\n\r\n{request}", request.len()));
    let reply = timeout(PATIENCE, reply(&mut process)).await;
    process.terminate();
    process.finish(Duration::from_secs(1)).await;

    let silent = |_| FailureKind::Stalled.because("Copilot did not report its quota in time");
    match reply.map_err(silent)?? {
        Reply { result: Some(result), .. } => allowance::read(&result, profile.host.now()),
        Reply { error, .. } => {
            let message = error.unwrap_or_default().message;
            let failure = classify::failure(profile, None, &message);
            Err(failure.unwrap_or_else(|| FailureKind::Protocol.because(message)))
        }
    }
}

/// The folder that the program is unpacked in for jobs, which a reading need not fill again.
fn package_cache(profile: &Profile) -> PathBuf {
    if let Some(chosen) = profile.var(PACKAGE_CACHE).or(profile.var(CACHE)) {
        return chosen.into();
    }
    let home = &profile.host.home;
    let caches = match profile.host.platform {
        Platform::MacOs => Some(home.join("Library/Caches")),
        Platform::Windows => profile.var("LOCALAPPDATA").map(PathBuf::from),
        Platform::Linux => profile.var("XDG_CACHE_HOME").map(PathBuf::from),
    };
    caches.unwrap_or_else(|| home.join(".cache")).join("copilot")
}

/// This mode frames its messages with headers, where ACP has one to a line.
async fn reply(process: &mut Process) -> Result<Reply, Failure> {
    let mut heard = String::new();
    while let Some(text) = process.next_text().await {
        heard.push_str(&text);
        let mut messages = heard.split("\r\n\r\n").skip(1).filter_map(|body| {
            serde_json::Deserializer::from_str(body).into_iter::<Value>().next()?.ok()
        });
        if let Some(reply) =
            messages.find(|message| message["id"] == 1 && message["method"].is_null())
        {
            return serde_json::from_value(reply).map_err(|error| {
                FailureKind::Protocol.because(format!("cannot read Copilot's quota: {error}"))
            });
        }
        if heard.len() > MAX_LINE_BYTES {
            return Err(FailureKind::Protocol.because("Copilot printed too much"));
        }
    }
    let status = process.exited().await;
    Err(process.crash(status))
}
