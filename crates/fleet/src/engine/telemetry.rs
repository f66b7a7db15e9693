//! The metrics that the library emits. Their names and labels are public; see docs/library.md.

use std::time::Duration;

use fleet_core::{Failure, FailureKind, Outcome, Quota, Usage};
use metrics::{counter, gauge, histogram};

use crate::setup::Account;

/// `queued_for` is given for a job's first attempt.
pub(crate) fn started(account: &Account, queued_for: Option<Duration>) {
    if let Some(wait) = queued_for {
        histogram!("fleet_queue_wait_seconds", "account" => account.name.clone()).record(wait);
    }
}

pub(crate) fn attempted(account: &Account, took: Duration, usage: Option<Usage>) {
    histogram!("fleet_run_seconds", "account" => account.name.clone()).record(took);
    if let Some(Usage { input, output, cache_read, cache_write }) = usage {
        let kinds = [
            ("input", input),
            ("output", output),
            ("cache_read", cache_read),
            ("cache_write", cache_write),
        ];
        for (kind, tokens) in kinds {
            counter!("fleet_tokens_total", "account" => account.name.clone(), "kind" => kind)
                .increment(tokens);
        }
    }
}

pub(crate) fn failed_over(account: &str, kind: FailureKind) {
    counter!("fleet_failovers_total", "account" => account.to_owned(), "kind" => kind.as_str())
        .increment(1);
}

pub(crate) fn concluded(outcome: &Outcome) {
    let account = outcome.account.clone().unwrap_or_default();
    tracing::info!(job = outcome.job, account, "ended {}", outcome.status);
    counter!("fleet_jobs_total", "account" => account, "status" => outcome.status.as_str())
        .increment(1);
}

pub(crate) fn probed(account: &Account, reading: &Result<Quota, Failure>, took: Duration) {
    histogram!("fleet_probe_seconds", "account" => account.name.clone()).record(took);
    match reading {
        Ok(quota) => read(&account.name, quota),
        Err(failure) => tracing::info!(account = account.name, "quota is unknown: {failure}"),
    }
}

pub(crate) fn read(account: &str, quota: &Quota) {
    for window in &quota.windows {
        tracing::info!(account, "{} window is {:.0}% used", window.label, window.used_percent);
        let labels = [("account", account.to_owned()), ("window", window.label.clone())];
        gauge!("fleet_quota_used_percent", &labels).set(window.used_percent);
    }
}
