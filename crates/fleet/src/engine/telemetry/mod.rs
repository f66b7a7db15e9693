//! The metrics that the library emits. Their names and labels are public; see docs/library.md.

#[cfg_attr(not(feature = "metrics"), path = "without_meters.rs")]
mod meters;

use std::time::Duration;

use fleet_core::{Failure, FailureKind, Outcome, Quota, Usage};

use crate::setup::Account;

type Labels<'a> = &'a [(&'static str, &'a str)];

/// `queued_for` is given for a job's first attempt.
pub(crate) fn started(account: &Account, queued_for: Option<Duration>) {
    if let Some(wait) = queued_for {
        meters::time("fleet_queue_wait_seconds", &[("account", &account.name)], wait);
    }
}

pub(crate) fn attempted(account: &Account, took: Duration, usage: Option<Usage>) {
    meters::time("fleet_run_seconds", &[("account", &account.name)], took);
    if let Some(Usage { input, output, cache_read, cache_write }) = usage {
        let kinds = [
            ("input", input),
            ("output", output),
            ("cache_read", cache_read),
            ("cache_write", cache_write),
        ];
        for (kind, tokens) in kinds {
            let labels = [("account", account.name.as_str()), ("kind", kind)];
            meters::add("fleet_tokens_total", &labels, tokens);
        }
    }
}

pub(crate) fn failed_over(account: &str, kind: FailureKind) {
    meters::add("fleet_failovers_total", &[("account", account), ("kind", kind.as_str())], 1);
}

pub(crate) fn concluded(outcome: &Outcome) {
    let account = outcome.account.clone().unwrap_or_default();
    tracing::info!(job = outcome.job, account, "ended {}", outcome.status);
    let labels = [("account", account.as_str()), ("status", outcome.status.as_str())];
    meters::add("fleet_jobs_total", &labels, 1);
}

pub(crate) fn probed(account: &Account, reading: &Result<Quota, Failure>, took: Duration) {
    meters::time("fleet_probe_seconds", &[("account", &account.name)], took);
    match reading {
        Ok(quota) => read(&account.name, quota),
        Err(failure) => tracing::info!(account = account.name, "quota is unknown: {failure}"),
    }
}

pub(crate) fn read(account: &str, quota: &Quota) {
    for window in &quota.windows {
        tracing::info!(account, "{} window is {:.0}% used", window.label, window.used_percent);
        let labels = [("account", account), ("window", &window.label)];
        meters::set("fleet_quota_used_percent", &labels, window.used_percent);
    }
}
