//! How many jobs passed for each 1% of a window.

use std::collections::BTreeMap;

use fleet_core::time::{after, between};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Reading,
    accounts::{LEAD, busy_periods, window_use, windows_of},
};
use crate::{
    Result,
    store::{GaugedAttempt, Store, UsageGroup},
};

/// What a group of attempts got for what it used of one window, while that was being read.
///
/// It is an estimate. Vendors do not say whose work moved a window, so each rise is shared among the
/// attempts of that time, by what they cost. That takes in whatever else was using the account.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Yield {
    /// The group's value for each [`UsageGroup`] that was asked for.
    #[serde(skip)]
    pub group: Vec<Option<String>>,
    /// The account that has the window.
    pub account: String,
    /// The window's name, such as `5h`.
    pub label: String,
    /// How much of it the group used, which passes 100 if it was filled again after a reset.
    pub used_percent: f64,
    /// The `ok` jobs whose work the group finished.
    pub passed: u64,
    /// Those jobs for each 1%. It is `None` until 1% is used, since most readings are no finer.
    pub passed_per_percent: Option<f64>,
}

/// A group's use of a window in percent, and its jobs that passed.
type Sums<'a> = BTreeMap<&'a [Option<String>], (f64, u64)>;

pub(crate) fn yields(store: &Store, by: &[UsageGroup], since: Timestamp) -> Result<Vec<Yield>> {
    let attempts = store.gauged_attempts(by, since)?;
    let readings = store.readings(since.checked_sub(LEAD).unwrap_or(since), Timestamp::MAX)?;
    let mut by_account: BTreeMap<&str, Vec<&GaugedAttempt>> = BTreeMap::new();
    for attempt in &attempts {
        by_account.entry(&attempt.account).or_default().push(attempt);
    }

    let mut found = Vec::new();
    for (account, attempts) in by_account {
        let periods = busy_periods(attempts.iter().map(|it| (it.started_at, it.ended_at)));
        for (label, readings) in windows_of(account, &readings) {
            let mut sums = Sums::new();
            let mut rest = &attempts[..];
            for &period in &periods {
                let (own, later) =
                    rest.split_at(rest.partition_point(|it| it.started_at <= period.1));
                share_out(period, &readings, own, &mut sums);
                rest = later;
            }
            found.extend(sums.into_iter().map(|(group, (used_percent, passed))| Yield {
                group: group.to_vec(),
                account: account.to_owned(),
                label: label.to_owned(),
                used_percent,
                passed,
                // Shares of a whole percent may add up to a hair under it.
                passed_per_percent: (used_percent > 0.999).then(|| passed as f64 / used_percent),
            }));
        }
    }
    Ok(found)
}

/// Shares a window's rise during a busy `period` among the `attempts` that its readings cover.
fn share_out<'a>(
    period: (Timestamp, Timestamp),
    readings: &[Reading],
    attempts: &[&'a GaugedAttempt],
    sums: &mut Sums<'a>,
) {
    let from = readings.partition_point(|reading| after(reading.at, LEAD) < period.0);
    let to = readings.partition_point(|reading| reading.at <= period.1);
    let Some(window) = window_use("", readings[from..to].to_vec(), &[period]) else { return };
    let (Some(rise), [first, .., last]) = (window.used_percent, &window.readings[..]) else {
        return;
    };
    let is_covered = |it: &&GaugedAttempt| it.ended_at >= first.at && it.started_at < last.at;
    let covered = Vec::from_iter(attempts.iter().copied().filter(is_covered));

    // Only a price makes one model's tokens comparable with another's.
    let is_priced = covered.iter().all(|it| it.usd.is_some() || it.weighted == 0.0);
    let has_tokens = covered.iter().any(|it| it.weighted > 0.0);
    let cost = |attempt: &GaugedAttempt| match (has_tokens, is_priced) {
        (true, true) => attempt.usd.unwrap_or_default(),
        (true, false) => attempt.weighted,
        (false, _) => between(attempt.started_at, attempt.ended_at).as_secs_f64(),
    };
    let total: f64 = covered.iter().map(|attempt| cost(attempt)).sum();
    if total <= 0.0 {
        return;
    }
    for attempt in covered {
        let (used, passed) = sums.entry(&attempt.group).or_default();
        *used += rise * cost(attempt) / total;
        *passed += u64::from(attempt.passed);
    }
}
