//! Keeps jobs off an account that has just failed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, Claim};
use crate::{
    Failure, FailureKind, Scope,
    time::{after, between},
};

/// Throttles or server errors in a row after which they count as an outage.
const OUTAGE_STRIKES: u32 = 3;
/// A program that goes missing this soon after it worked is probably being updated.
const JUST_WORKED: Duration = Duration::from_mins(10);
/// The tries that such a program gets. With their pauses, they span half a minute.
const UPDATE_STRIKES: u32 = 5;
/// How long another environment's hold is kept once it has expired.
const FOREIGN_LIFE: Duration = Duration::from_hours(24);

/// A reason not to use an account. Once it expires, one job goes first to test it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// The kind of failure that placed it.
    pub kind: FailureKind,
    /// That failure's message.
    pub message: String,
    /// The models that it covers.
    pub scope: Scope,
    /// When it is next tested.
    pub until: Timestamp,
    /// Whether the vendor stated `until`.
    pub stated: bool,
    /// How many times in a row it has been placed.
    pub strikes: u32,
    pub(super) model: String,
    pub(super) placed_at: Timestamp,
    /// The only environment that it binds; `None` for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    environment: Option<u64>,
    /// Whether it waits for an update of the program to end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    awaits_update: bool,
    /// Whether it only averts a bill, and so does not bind an account that allows overage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    averts_bill: bool,
}

impl Hold {
    /// Whether it is one of the short back-offs between retries.
    pub fn is_brief(&self) -> bool {
        let is_hiccup = matches!(self.kind, FailureKind::Throttle | FailureKind::Unavailable)
            && self.strikes <= OUTAGE_STRIKES
            && self.until <= after(self.placed_at, Duration::from_mins(1));
        is_hiccup || self.awaits_update
    }

    /// Whether it keeps jobs off at `now`.
    pub fn is_active(&self, now: Timestamp) -> bool {
        self.until > now && !self.is_from_future(now)
    }

    pub(super) fn binds(&self, environment: u64) -> bool {
        self.environment.is_none_or(|own| own == environment)
    }

    pub(super) fn disproved_by(&self, claim: &Claim, now: Timestamp) -> bool {
        (self.placed_at <= claim.since || self.is_from_future(now))
            && self.scope.contains(&claim.model)
    }

    /// Whether the clock has been set back, which would stretch a back-off of seconds to hours.
    fn is_from_future(&self, now: Timestamp) -> bool {
        between(now, self.placed_at) > Duration::from_mins(1)
    }
}

impl Account {
    /// The holds on this process that have not been disproved, expired or not.
    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        let holds = self.state.holds.iter().filter(|hold| hold.binds(self.limits.environment));
        holds.filter(|hold| !(hold.averts_bill && self.limits.overage))
    }

    /// Lifts the holds that waited for a person, now that a check of the login has passed.
    pub fn mended(&mut self) {
        let checked = [FailureKind::Auth, FailureKind::NotInstalled];
        self.state.holds.retain(|hold| !checked.contains(&hold.kind));
        self.state.probe.mended();
    }

    /// Takes a person's word that the account has room: ends every hold, and forgets a reading that
    /// says otherwise. One job still goes first, to test that.
    pub fn lift(&mut self, now: Timestamp) {
        let state = &mut self.state;
        for hold in &mut state.holds {
            hold.until = hold.until.min(now);
        }
        // The windows that are not full would pass for a whole reading, so they go too.
        if state.gauges.iter().any(|gauge| gauge.window.used_percent >= 100.0) {
            state.gauges.clear();
        }
        state.refusals = Default::default();
        state.last_served_start = None;
    }

    /// Places the hold that `failure` calls for. Says whether it is news: jobs that were running
    /// together fail together, and count as one strike.
    pub(super) fn hold(&mut self, failure: &Failure, claim: &Claim, now: Timestamp) -> bool {
        let Some(mut pauses) = Pauses::after(failure.kind) else { return false };
        // A hold that missed the failing model would send the job straight back.
        let scope = match &failure.scope {
            scope if scope.contains(&claim.model) => scope.clone(),
            _ => Scope::only([&claim.model]),
        };
        let stated = self.stated_end(failure, &claim.model, now);

        let earlier = self.take_hold(failure.kind, &scope, now);
        let is_news = earlier.as_ref().is_none_or(|hold| hold.disproved_by(claim, now));
        let strikes = earlier.map_or(0, |hold| hold.strikes) + u32::from(is_news);
        let awaits_update = failure.kind == FailureKind::NotInstalled
            && strikes <= UPDATE_STRIKES
            && self.has_just_worked(now);
        if awaits_update {
            pauses = Pauses::BRIEF;
        }
        self.state.holds.push(Hold {
            kind: failure.kind,
            message: failure.message.clone(),
            scope,
            until: stated.unwrap_or_else(|| after(now, pauses.nth(strikes))),
            stated: stated.is_some(),
            strikes,
            model: claim.model.clone(),
            placed_at: now,
            environment: self.environment_behind(failure.kind),
            awaits_update,
            averts_bill: failure.averts_bill,
        });
        is_news
    }

    /// When the vendor says that `failure` ends, in the failure itself or in a reading.
    fn stated_end(&self, failure: &Failure, model: &str, now: Timestamp) -> Option<Timestamp> {
        let mut end = failure.retry_at;
        if end.is_none() && failure.kind == FailureKind::Quota {
            let full = self.rooms(model, now).filter(|room| room.read >= 100.0);
            end = full.filter_map(|room| room.resets_at).max();
        }
        end.filter(|end| *end > now)
    }

    /// Removes the hold that a new one replaces. Other environments' old holds go too, since no
    /// job may ever come from there to disprove them.
    fn take_hold(&mut self, kind: FailureKind, scope: &Scope, now: Timestamp) -> Option<Hold> {
        let holds = &mut self.state.holds;
        let environment = self.limits.environment;
        holds.retain(|hold| hold.binds(environment) || between(hold.until, now) < FOREIGN_LIFE);
        let is_same =
            |hold: &Hold| hold.binds(environment) && hold.kind == kind && hold.scope == *scope;
        Some(holds.remove(holds.iter().position(is_same)?))
    }

    fn has_just_worked(&self, now: Timestamp) -> bool {
        self.state.served_in == Some(self.limits.environment)
            && self.state.served_at.is_some_and(|at| between(at, now) < JUST_WORKED)
    }
}

/// How long holds last when the vendor does not say. Each is twice as long as the one before.
struct Pauses {
    first: Duration,
    longest: Duration,
}

impl Pauses {
    const BRIEF: Self = Self { first: Duration::from_secs(1), longest: Duration::from_mins(2) };

    /// `None` for a failure that is the job's own, and holds nothing.
    fn after(kind: FailureKind) -> Option<Self> {
        match kind {
            FailureKind::Quota => {
                Some(Self { first: Duration::from_mins(2), longest: Duration::from_hours(1) })
            }
            FailureKind::Throttle | FailureKind::Unavailable => Some(Self::BRIEF),
            kind if kind.needs_person() => {
                Some(Self { first: Duration::from_mins(1), longest: Duration::from_mins(15) })
            }
            _ => None,
        }
    }

    fn nth(&self, strikes: u32) -> Duration {
        (self.first * 2_u32.pow(strikes.clamp(1, 10) - 1)).min(self.longest)
    }
}
