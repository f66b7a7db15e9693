//! Copilot's monthly allowance, which its CLI reads with its own login.

use std::{collections::BTreeMap, time::Duration};

use fleet_core::{Billing, Failure, FailureKind, Quota, Window, time::between};
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};
use serde::Deserialize;
use serde_json::{Value, json};

use super::launch;
use crate::{
    Profile, classify,
    process::{MAX_LINE_BYTES, Process},
    rpc::RemoteError,
};

pub(super) const INTERVAL: Duration = Duration::from_mins(2);
const PATIENCE: Duration = Duration::from_secs(45);
/// The allowances that a job may draw on. Free plans have only the second.
const POOLS: [&str; 2] = ["premium_interactions", "chat"];

#[derive(Deserialize)]
struct Reply {
    result: Option<Reading>,
    error: Option<RemoteError>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    quota_snapshots: BTreeMap<String, Snapshot>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Snapshot {
    /// It is -1 for no limit, and 0 for a seat whose organisation keeps the count.
    entitlement_requests: f64,
    remaining_percentage: Option<f64>,
    overage_allowed_with_exhausted_quota: bool,
    reset_date: Option<String>,
}

pub(super) async fn read(profile: &Profile) -> Result<Quota, Failure> {
    let mut launch = launch::plain(profile, &profile.neutral_dir()?)?;
    launch.args(["--headless", "--stdio", "--no-auto-update"]);
    let mut process = Process::spawn(&profile.host, &launch)?;
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "account.getQuota", "params": {}});
    let request = request.to_string();
    process.send(format!("Content-Length: {}\r\n\r\n{request}", request.len()));
    let reply = tokio::time::timeout(PATIENCE, reply(&mut process)).await;
    process.terminate();
    process.finish(Duration::from_secs(1)).await;

    let silent = |_| FailureKind::Stalled.because("Copilot did not report its quota in time");
    match reply.map_err(silent)?? {
        Reply { result: Some(reading), .. } => Ok(reading.into()),
        Reply { error, .. } => {
            let message = error.unwrap_or_default().message;
            let failure = classify::failure(profile, None, &message);
            Err(failure.unwrap_or_else(|| FailureKind::Protocol.because(message)))
        }
    }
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

impl From<Reading> for Quota {
    fn from(Reading { quota_snapshots }: Reading) -> Self {
        let pools = POOLS.iter().filter_map(|name| quota_snapshots.get(*name));
        Self {
            windows: pools.clone().find_map(Snapshot::window).into_iter().collect(),
            billing: Some(Billing::Plan),
            bills_overage: pools.map(|pool| pool.overage_allowed_with_exhausted_quota).max(),
            source: Some("the Copilot CLI".to_owned()),
            ..Self::default()
        }
    }
}

impl Snapshot {
    fn window(&self) -> Option<Window> {
        let left = self.remaining_percentage.filter(|_| self.entitlement_requests > 0.0)?;
        let reset = self.reset_date.as_deref().and_then(|written| {
            let midnight = || TimeZone::UTC.to_timestamp(written.parse::<Date>().ok()?.into()).ok();
            written.parse().ok().or_else(midnight)
        });
        let length = reset.and_then(|reset: Timestamp| {
            let start = TimeZone::UTC.to_datetime(reset).checked_sub(Span::new().months(1)).ok()?;
            Some(between(TimeZone::UTC.to_timestamp(start).ok()?, reset))
        });
        Some(Window::new("monthly", 100.0 - left).resetting(reset).lasting(length))
    }
}
