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
}

impl Hold {
    /// Whether it is one of the short back-offs between retries.
    pub fn is_brief(&self) -> bool {
        matches!(self.kind, FailureKind::Throttle | FailureKind::Unavailable)
            && self.strikes <= OUTAGE_STRIKES
            && self.until <= after(self.placed_at, Duration::from_mins(1))
    }

    /// Whether it keeps jobs off at `now`.
    pub fn is_active(&self, now: Timestamp) -> bool {
        self.until > now && !self.is_from_future(now)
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
    /// Places the hold that `failure` calls for. Says whether it is news: jobs that were running
    /// together fail together, and count as one strike.
    pub(super) fn hold(&mut self, failure: &Failure, claim: &Claim, now: Timestamp) -> bool {
        let (first, longest) = match failure.kind {
            FailureKind::Quota => (Duration::from_mins(2), Duration::from_hours(1)),
            FailureKind::Throttle | FailureKind::Unavailable => {
                (Duration::from_secs(1), Duration::from_mins(2))
            }
            kind if kind.needs_person() => (Duration::from_mins(1), Duration::from_mins(15)),
            _ => return false,
        };
        // A hold that missed the failing model would send the job straight back.
        let scope = match &failure.scope {
            scope if scope.contains(&claim.model) => scope.clone(),
            _ => Scope::only([&claim.model]),
        };
        let full_until = || {
            let full = self.rooms(&claim.model, now).filter(|room| room.read >= 100.0);
            full.filter_map(|room| room.resets_at)
                .max()
                .filter(|_| failure.kind == FailureKind::Quota)
        };
        let stated = failure.retry_at.or_else(full_until).filter(|at| *at > now);

        let holds = &mut self.state.holds;
        let same = holds.iter().position(|hold| hold.kind == failure.kind && hold.scope == scope);
        let earlier = same.map(|index| holds.remove(index));
        let is_news = earlier.as_ref().is_none_or(|hold| hold.disproved_by(claim, now));
        let strikes = earlier.map_or(0, |hold| hold.strikes) + u32::from(is_news);
        let back_off = (first * 2_u32.pow(strikes.clamp(1, 10) - 1)).min(longest);
        holds.push(Hold {
            kind: failure.kind,
            message: failure.message.clone(),
            scope,
            until: stated.unwrap_or_else(|| after(now, back_off)),
            stated: stated.is_some(),
            strikes,
            model: claim.model.clone(),
            placed_at: now,
        });
        is_news
    }
}
