//! Whether one account may take one more job.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Account, Demand, FIRST_READING_PATIENCE, Hold, Merit, Offer,
    gauge::Room,
    rank::{self, Standing},
};
use crate::{
    Billing, FailureKind,
    time::{after, between},
};

/// A login that worked this recently needs no refreshing, so jobs may start together.
const SIGN_IN_LIFE: Duration = Duration::from_mins(10);
/// How long the job that goes first keeps the others back if it shows nothing.
const TRIAL_PATIENCE: Duration = Duration::from_secs(30);
/// Where overage bills, this much of a window is never planned for, besides one more job's cost.
const BILLING_MARGIN: f64 = 2.0;
/// How long a probe may take before the reading that it replaces counts as stale.
const PROBE_GRACE: Duration = Duration::from_secs(30);
/// Running jobs are reserved at more than their mean cost, since some cost far more.
const RESERVE_FACTOR: f64 = 1.5;
const EPSILON: f64 = 1e-6;

/// Why an account cannot take a job now.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// It bills by the token, and was neither named nor given an allowance.
    Metered,
    /// Its plan does not include the model.
    OutsidePlan,
    /// It failed lately.
    Held(Box<Hold>),
    /// A window has reached the ceiling.
    Full {
        /// The window's label.
        window: String,
        /// The percentage used.
        used: f64,
        /// When it resets.
        until: Timestamp,
    },
    /// Its quota is being read, and no earlier reading will do.
    Unread {
        /// When the probe began, if it has.
        asked_at: Option<Timestamp>,
    },
    /// Overage would bill, and the quota cannot be read.
    Blind {
        /// When the next probe is due.
        until: Timestamp,
    },
    /// Running jobs are expected to use what is left of a window.
    Reserved {
        /// The window's label.
        window: String,
    },
    /// One job has gone first, to test the login or a reset.
    Proving {
        /// When the others stop waiting for it.
        until: Timestamp,
    },
    /// Every slot is taken.
    Busy {
        /// How many there are.
        slots: usize,
    },
    /// Another start now would pass `starts_per_minute`.
    Paced {
        /// When the next is allowed.
        until: Timestamp,
    },
}

impl Obstacle {
    /// Whether it passes in the ordinary course of work.
    pub(super) fn passes_soon(&self) -> bool {
        match self {
            Self::Held(hold) => hold.is_brief(),
            Self::Metered | Self::OutsidePlan | Self::Full { .. } | Self::Blind { .. } => false,
            _ => true,
        }
    }

    /// When it should lift, if it is a reset or an outage that can be waited for.
    pub fn lifts_at(&self) -> Option<Timestamp> {
        match self {
            Self::Held(hold) if !hold.kind.needs_person() => Some(hold.until),
            Self::Full { until, .. } | Self::Blind { until } => Some(*until),
            _ => None,
        }
    }

    pub(super) fn review_at(&self) -> Option<Timestamp> {
        match self {
            Self::Held(hold) => Some(hold.until),
            Self::Proving { until } | Self::Paced { until } => Some(*until),
            Self::Unread { asked_at } => asked_at.map(|at| after(at, FIRST_READING_PATIENCE)),
            _ => self.lifts_at(),
        }
    }

    pub(super) fn kind(&self) -> FailureKind {
        match self {
            Self::Held(hold) => hold.kind,
            Self::Metered | Self::OutsidePlan => FailureKind::Billing,
            _ => FailureKind::Quota,
        }
    }
}

pub(super) fn judge(
    account: &Account,
    offer: &Offer,
    demand: &Demand,
    beside_plans: bool,
    now: Timestamp,
) -> Result<Merit, Obstacle> {
    let case = Case { account, offer, demand, now };
    case.check_money(beside_plans)?;
    let held = case.check_holds();
    let room = case.check_room();
    let standing = match (held, room) {
        // The later of the two is the real wait.
        (Err(held), Err(full)) if full.lifts_at() > held.lifts_at().or(Some(Timestamp::MAX)) => {
            return Err(full);
        }
        (held, room) => held?.max(room?),
    };
    case.check_turn()?;
    Ok(rank::merit(account, offer, demand, standing, now))
}

struct Case<'a> {
    account: &'a Account,
    offer: &'a Offer,
    demand: &'a Demand,
    now: Timestamp,
}

impl Case<'_> {
    fn check_money(&self, beside_plans: bool) -> Result<(), Obstacle> {
        let Account { limits, state } = self.account;
        let model = &self.offer.model;
        let consented =
            self.offer.named || limits.allowances.iter().any(|a| a.scope.contains(model));
        if self.account.billing() == Some(Billing::Metered) && beside_plans && !consented {
            return Err(Obstacle::Metered);
        }
        let outside = state.facts.outside_plan.as_ref().is_some_and(|scope| scope.contains(model));
        if outside && !limits.overage {
            return Err(Obstacle::OutsidePlan);
        }
        Ok(())
    }

    fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.account.holds().iter().filter(|hold| hold.scope.contains(&self.offer.model))
    }

    fn check_holds(&self) -> Result<Standing, Obstacle> {
        let active = || self.holds().filter(|hold| hold.until > self.now);
        // Someone who has just logged in, or bought more, should not have to wait out our guess.
        let maybe_mended =
            |hold: &&Hold| !hold.stated && !hold.is_brief() && hold.placed_at < self.demand.since;
        match active().filter(|hold| !maybe_mended(hold)).max_by_key(|hold| hold.until) {
            Some(hold) => Err(Obstacle::Held(Box::new(hold.clone()))),
            None if active().next().is_some() => Ok(Standing::MaybeMended),
            None => Ok(Standing::Ample),
        }
    }

    fn check_room(&self) -> Result<Standing, Obstacle> {
        let Account { limits, state } = self.account;
        let probing = Obstacle::Unread { asked_at: state.probe.owner.and(state.probe.asked_at) };
        if limits.quota_interval.is_some() && !state.probe.answered && state.gauges.is_empty() {
            return Err(probing);
        }
        let (mut standing, mut obstacle) = (Standing::Ample, None::<Obstacle>);
        for room in self.account.rooms(&self.offer.model, self.now) {
            let verdict = if self.is_stale(&room) {
                Err(match self.account.probe_due(self.now) {
                    Some(until) if until > self.now => Obstacle::Blind { until },
                    _ => probing.clone(),
                })
            } else {
                self.check_window(&room)
            };
            match verdict {
                Ok(here) => standing = standing.max(here),
                Err(here) if obstacle.as_ref().is_none_or(|o| here.lifts_at() > o.lifts_at()) => {
                    obstacle = Some(here);
                }
                Err(_) => {}
            }
        }
        match obstacle {
            // The reading is old and a new one is on its way: it may show room.
            Some(Obstacle::Full { .. }) if self.rereading() => Err(probing),
            Some(obstacle) => Err(obstacle),
            None => Ok(standing),
        }
    }

    /// Whether a probe that could overturn a reading from before the demand is due or under way.
    fn rereading(&self) -> bool {
        let old = self.account.read_at().is_some_and(|at| at < self.demand.since);
        let due = self.account.probe_due(self.now).is_some_and(|at| at <= self.now);
        old && self.account.probe_problem().is_none() && (due || self.account.is_probing())
    }

    fn is_stale(&self, room: &Room) -> bool {
        let Some((read_at, interval)) = room.read_at.zip(self.account.limits.quota_interval) else {
            return false;
        };
        let old = between(read_at, self.now) > interval + PROBE_GRACE;
        self.account.must_not_fill() && (old || room.reopened_at.is_some())
    }

    fn check_window(&self, room: &Room) -> Result<Standing, Obstacle> {
        let Account { limits, state } = self.account;
        let from_vendor = room.read_at.is_some();
        let guarded = from_vendor && self.account.must_not_fill();
        let mut ceiling = self.account.ceiling(self.demand);
        if guarded {
            ceiling = ceiling.min(100.0 - BILLING_MARGIN - room.cost);
        }
        let factor = if from_vendor { RESERVE_FACTOR } else { 1.0 };
        let left = ceiling - room.used - factor * room.reserved;
        if left + EPSILON >= room.cost {
            let near = left < room.cost * 4.0 + room.reserved / 2.0;
            return Ok(if near { Standing::NearLimit } else { Standing::Ample });
        }
        let may_bill = limits.overage && state.facts.bills_overage == Some(true);
        if from_vendor && may_bill && ceiling >= 100.0 {
            return Ok(Standing::Overage);
        }
        // An estimate alone never shuts out an idle account, unless being wrong would cost money.
        let certain = if guarded { room.used } else { room.read };
        if certain + EPSILON >= ceiling {
            return Err(Obstacle::Full {
                window: room.label.to_owned(),
                used: certain.min(100.0),
                until: room.reopens_at,
            });
        }
        if self.occupants().next().is_some() {
            return Err(Obstacle::Reserved { window: room.label.to_owned() });
        }
        // Waiting cannot make an empty window any emptier.
        let scraps = room.learned && room.used > 0.0;
        Ok(if scraps { Standing::Scraps(room.reopens_at) } else { Standing::NearLimit })
    }

    /// The start times of the jobs that this one competes with.
    fn occupants(&self) -> impl Iterator<Item = Timestamp> {
        let claims = self.account.running().iter();
        claims.filter(|claim| !self.demand.inside.contains(&claim.owner)).map(|claim| claim.since)
    }

    fn check_turn(&self) -> Result<(), Obstacle> {
        let Account { limits, state } = self.account;
        let slots = state.lowered_slots.map_or(limits.slots, |lowered| lowered.min(limits.slots));
        if self.occupants().count() >= slots {
            return Err(Obstacle::Busy { slots });
        }
        let signed_in = state.signed_in_at.is_some_and(|at| between(at, self.now) < SIGN_IN_LIFE);
        let mut rooms = self.account.rooms(&self.offer.model, self.now);
        let unproven = limits.signs_in && !signed_in
            || self.holds().next().is_some()
            || rooms.any(|room| room.reopened_at > state.served_at);
        let trial_ends = self.occupants().max().map(|since| after(since, TRIAL_PATIENCE));
        if let Some(until) = trial_ends.filter(|until| unproven && *until > self.now) {
            return Err(Obstacle::Proving { until });
        }
        let paced = limits.starts_per_minute.and_then(|rate| state.pace.wait(rate, self.now));
        paced.map_or(Ok(()), |until| Err(Obstacle::Paced { until }))
    }
}
