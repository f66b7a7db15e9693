//! What a batch used on each account.

use std::{collections::BTreeMap, time::Duration};

use fleet_core::{FailureKind, Step, Usage, time::after};
use jiff::Timestamp;
use serde::Serialize;

use crate::store::{LedgerRow, ReadingRow};

/// How long after an attempt a reading may be the first to show it.
pub(super) const LAG: Duration = Duration::from_mins(10);
/// How long before an account's first attempt a reading may be taken as where it started from.
pub(super) const LEAD: Duration = Duration::from_hours(1);

/// What a batch used on one account, with its follow-ups, its reviews and its failed attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountUse {
    /// The account's name.
    pub account: String,
    /// The tokens of the attempts that reported any.
    pub usage: Option<Usage>,
    /// Money billed, as far as it is known.
    pub billed_usd: Option<f64>,
    /// The list price of work that a plan covered, as far as it is known.
    pub covered_usd: Option<f64>,
    /// How many attempts reported no tokens.
    pub uncounted: usize,
    /// How many have no known cost.
    pub unpriced: usize,
    /// Its quota, as far as that was read.
    pub windows: Vec<WindowUse>,
    /// Its attempts, in the order in which they began.
    pub attempts: Vec<Span>,
}

/// One attempt, on the timeline.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Span {
    /// The [`job`](super::Row::job) of the row that it was for, if the batch still has that row.
    pub row: Option<String>,
    /// What it was for.
    pub step: Step,
    /// The model, where it is known.
    pub model: Option<String>,
    /// When it began.
    pub started_at: Timestamp,
    /// How long it ran.
    pub duration_ms: u64,
    /// How it failed, if it did.
    pub error: Option<FailureKind>,
}

impl Span {
    /// When it ended.
    pub fn ended_at(&self) -> Timestamp {
        after(self.started_at, Duration::from_millis(self.duration_ms))
    }
}

/// One window of an account, while a batch ran.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WindowUse {
    /// Its name, such as `5h`.
    pub label: String,
    /// How far it rose while the batch was working there, which passes 100 if it was filled again
    /// after a reset. Vendors do not say whose work moved it. One reading alone cannot tell.
    pub used_percent: Option<f64>,
    /// Its readings, oldest first.
    pub readings: Vec<Reading>,
}

/// How full a window was at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// The time.
    pub at: Timestamp,
    /// How much was used, from 0 to 100.
    pub used_percent: f64,
    /// When it was next to be empty.
    pub resets_at: Option<Timestamp>,
}

impl Reading {
    /// When the window was emptied, if that was between this reading and `later`.
    pub fn reset_by(&self, later: Timestamp) -> Option<Timestamp> {
        self.resets_at.filter(|reset| self.at < *reset && *reset <= later)
    }
}

#[derive(Default)]
pub(super) struct Accounts(BTreeMap<String, AccountUse>);

impl Accounts {
    /// Charges an attempt to the account that made it.
    pub(super) fn charge(&mut self, attempt: LedgerRow, row: Option<String>) {
        let LedgerRow { account, model, step, started_at, duration_ms, error, .. } = attempt;
        let used = self.0.entry(account).or_default();
        match attempt.usage {
            Some(usage) => used.usage = Some(used.usage.unwrap_or_default() + usage),
            None => used.uncounted += 1,
        }
        match attempt.usd {
            Some(usd) if attempt.billed => *used.billed_usd.get_or_insert(0.0) += usd,
            Some(usd) => *used.covered_usd.get_or_insert(0.0) += usd,
            None => used.unpriced += 1,
        }
        used.attempts.push(Span { row, step, model, started_at, duration_ms, error });
    }

    /// The accounts, each with its share of `readings`, which are in order of time.
    pub(super) fn into_list(self, readings: &[ReadingRow]) -> Vec<AccountUse> {
        let mut list = Vec::new();
        for (name, mut used) in self.0 {
            used.attempts.sort_by_key(|span| span.started_at);
            let windows = windows_of(&name, readings);
            let busy = busy_periods(used.attempts.iter().map(|it| (it.started_at, it.ended_at())));
            let window = |(label, readings)| window_use(label, readings, &busy);
            used.windows = windows.into_iter().filter_map(window).collect();
            used.account = name;
            list.push(used);
        }
        list
    }
}

/// The times at which a reading can have shown the work of some attempts, in order and apart. The
/// attempts are given by their start and end, in the order in which they began.
pub(super) fn busy_periods(
    attempts: impl Iterator<Item = (Timestamp, Timestamp)>,
) -> Vec<(Timestamp, Timestamp)> {
    let mut periods: Vec<(Timestamp, Timestamp)> = Vec::new();
    for (start, end) in attempts {
        let end = after(end, LAG);
        match periods.last_mut() {
            Some(last) if start <= last.1 => last.1 = last.1.max(end),
            _ => periods.push((start, end)),
        }
    }
    periods
}

/// The readings of each of an account's windows, by its label.
pub(super) fn windows_of<'a>(
    account: &str,
    readings: &'a [ReadingRow],
) -> BTreeMap<&'a str, Vec<Reading>> {
    let mut windows: BTreeMap<&str, Vec<Reading>> = BTreeMap::new();
    for row in readings.iter().filter(|row| row.account == account) {
        let ReadingRow { at, used_percent, resets_at, .. } = *row;
        windows.entry(&row.label).or_default().push(Reading { at, used_percent, resets_at });
    }
    windows
}

pub(super) fn window_use(
    label: &str,
    mut readings: Vec<Reading>,
    busy: &[(Timestamp, Timestamp)],
) -> Option<WindowUse> {
    let start = busy.first()?.0;
    let end = busy.last()?.1;
    readings.retain(|reading| after(reading.at, LEAD) >= start && reading.at <= end);
    let before = readings.partition_point(|reading| reading.at <= start);
    readings.drain(..before.saturating_sub(1));
    if readings.is_empty() {
        return None;
    }
    let was_busy = |at: Timestamp| {
        let begun = busy.partition_point(|(start, _)| *start < at);
        busy[..begun].last().is_some_and(|(_, end)| at <= *end)
    };
    let mut used_percent = None;
    for (earlier, later) in readings.iter().zip(&readings[1..]) {
        let used = used_percent.get_or_insert(0.0);
        if was_busy(later.at) {
            let from =
                if earlier.reset_by(later.at).is_some() { 0.0 } else { earlier.used_percent };
            *used += (later.used_percent - from).max(0.0);
        }
    }
    Some(WindowUse { label: label.to_owned(), used_percent, readings })
}
