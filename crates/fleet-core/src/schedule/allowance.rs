//! Limits that the user sets and fleet counts by itself.

use std::time::Duration;

use jiff::{Span, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::{
    Claim, Ending,
    gauge::{FIRST_GUESS, Room},
};
use crate::{
    Scope, Window,
    time::{after, between},
};

/// The share of an allowance that a job takes when neither it nor any before it was measured.
const UNMEASURED_SHARE: f64 = 0.1;

/// What an allowance counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Attempts, except those that the vendor turned away before any work.
    Jobs,
    /// Tokens, with cache reads at a tenth.
    Tokens,
    /// US dollars, as reported or estimated.
    Usd,
}

/// How long an allowance lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// Calendar days, which follow the clocks' changes.
    Days(u16),
    /// A calendar month.
    Month,
    /// A fixed time.
    Fixed(Duration),
}

/// So much of something in each period.
#[derive(Clone, Debug)]
pub struct Allowance {
    /// Its name as a window. Its count is stored under this name.
    pub label: String,
    /// What it counts.
    pub unit: Unit,
    /// How much of that it allows.
    pub amount: f64,
    /// How long it lasts.
    pub period: Period,
    /// Any moment at which it resets.
    pub anchor: ZonedDateTime,
    /// The models that draw on it.
    pub scope: Scope,
}

/// The count of one allowance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    label: String,
    ends_at: Timestamp,
    used: f64,
    per_job: Option<f64>,
}

impl Allowance {
    pub(super) fn count(
        &self,
        tallies: &mut Vec<Tally>,
        model: &str,
        ending: &Ending,
        now: Timestamp,
    ) {
        if !self.scope.contains(model) {
            return;
        }
        let (.., per_job) = self.standing(tallies, now);
        let measured = match self.unit {
            Unit::Jobs => Some(1.0),
            Unit::Tokens => ending.usage.map(|usage| usage.weighted(None)),
            Unit::Usd => ending.usd,
        };
        // Unknown is not zero: a job that reported nothing is taken to be a usual one.
        let spent = measured.or(per_job).unwrap_or(self.amount * UNMEASURED_SHARE);
        let per_job =
            measured.map(|new| per_job.map_or(new, |mean| mean + (new - mean) / 4.0)).or(per_job);
        self.add(tallies, spent, per_job, now);
    }

    /// For a forecast: counts some usual jobs.
    pub(super) fn assume_jobs(&self, tallies: &mut Vec<Tally>, jobs: f64, now: Timestamp) {
        let (.., per_job) = self.standing(tallies, now);
        let per_job = per_job.unwrap_or(self.amount * FIRST_GUESS / 100.0);
        self.add(tallies, jobs * per_job, Some(per_job), now);
    }

    fn add(&self, tallies: &mut Vec<Tally>, spent: f64, per_job: Option<f64>, now: Timestamp) {
        let (used, ends_at, _) = self.standing(tallies, now);
        tallies.retain(|tally| tally.label != self.label);
        tallies.push(Tally { label: self.label.clone(), ends_at, used: used + spent, per_job });
    }

    pub(super) fn window(&self, tallies: &[Tally], now: Timestamp) -> Window {
        let (used, ends_at, _) = self.standing(tallies, now);
        let window = Window::new(&self.label, self.percent(used));
        window.resetting(ends_at).lasting(self.length()).only(self.scope.clone())
    }

    pub(super) fn room(&self, tallies: &[Tally], running: &[Claim], now: Timestamp) -> Room<'_> {
        let (used, ends_at, per_job) = self.standing(tallies, now);
        // Until a job's cost has been seen, any one job might take all that is left.
        let cost = self.percent(per_job.unwrap_or((self.amount - used).max(0.0)));
        let drawing = running.iter().filter(|claim| self.scope.contains(&claim.model)).count();
        Room {
            label: &self.label,
            read: self.percent(used),
            used: self.percent(used),
            rounded_off: 0.0,
            reserved: cost * drawing as f64,
            cost,
            learned: per_job.is_some(),
            measured: per_job.is_some(),
            resets_at: Some(ends_at),
            length: self.length(),
            may_be_short: false,
            read_at: None,
            reopens_at: ends_at,
            reopened_at: None,
        }
    }

    fn percent(&self, amount: f64) -> f64 {
        100.0 * amount / self.amount
    }

    /// What is used in the period that holds `now`, when that ends, and what a job costs.
    fn standing(&self, tallies: &[Tally], now: Timestamp) -> (f64, Timestamp, Option<f64>) {
        let tally = tallies.iter().find(|tally| tally.label == self.label);
        let per_job =
            if self.unit == Unit::Jobs { Some(1.0) } else { tally.and_then(|t| t.per_job) };
        // A count that ends further off was made under a wrong clock, and would never reset.
        let is_current = |end| end > now && between(now, end) / 2 <= self.length();
        match tally {
            Some(tally) if is_current(tally.ends_at) => (tally.used, tally.ends_at, per_job),
            _ => (0.0, self.next_reset(now), per_job),
        }
    }

    fn length(&self) -> Duration {
        match self.period {
            Period::Days(days) => Duration::from_hours(24) * days.into(),
            Period::Month => Duration::from_secs(2_629_746),
            Period::Fixed(length) => length,
        }
    }

    fn next_reset(&self, now: Timestamp) -> Timestamp {
        let nth = |n: i64| {
            let span = match self.period {
                Period::Days(days) => Span::new().try_days(n * i64::from(days)),
                Period::Month => Span::new().try_months(n),
                Period::Fixed(length) => Span::new().try_seconds(n * length.as_secs() as i64),
            };
            Some(self.anchor.checked_add(span.ok()?).ok()?.timestamp())
        };
        let elapsed = now.duration_since(self.anchor.timestamp()).as_secs();
        let about = elapsed.div_euclid(self.length().as_secs().max(1) as i64);
        let reset = (about - 1..about + 3).filter_map(nth).find(|at| !between(now, *at).is_zero());
        reset.unwrap_or_else(|| after(now, self.length()))
    }
}
