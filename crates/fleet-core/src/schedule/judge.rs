//! Whether one account may take one more job.

use std::time::Duration;

use jiff::Timestamp;

use super::{Account, Demand, Hold, Merit, Obstacle, Offer, gauge::Room, rank::Standing};
use crate::{
    Billing,
    time::{after, between},
};

/// A login that worked this recently needs no refreshing, so jobs may start together.
const SIGN_IN_LIFE: Duration = Duration::from_mins(10);
/// How long the job that goes first keeps the others back if it shows nothing.
const TRIAL_PATIENCE: Duration = Duration::from_secs(30);
/// Running jobs are reserved at more than their mean cost, since some cost far more.
const RESERVE_FACTOR: f64 = 2.0;
/// With room for fewer jobs than this, an account is near its limit.
const FEW_JOBS: f64 = 3.0;
/// With less than this percentage left, jobs of unknown cost go one at a time.
const NARROW: f64 = 10.0;
const EPSILON: f64 = 1e-9;

/// One offer, with all that is needed to judge and rank it.
pub(super) struct Case<'a> {
    pub(super) account: &'a Account,
    pub(super) offer: &'a Offer,
    pub(super) demand: &'a Demand,
    /// The windows that the offer's model draws on.
    pub(super) rooms: &'a [Room<'a>],
    pub(super) now: Timestamp,
}

impl Case<'_> {
    pub(super) fn judge(&self, beside_plans: bool) -> Result<Merit, Obstacle> {
        self.check_money(beside_plans)?;
        self.check_own_hours()?;
        let standing = match (self.check_holds(), self.check_room()) {
            // The later of the two is the real wait.
            (Err(held), Err(full))
                if held.lifts_at().is_some_and(|at| full.lifts_at() > Some(at)) =>
            {
                return Err(full);
            }
            (held, room) => held?.max(room?),
        };
        self.check_turn()?;
        Ok(self.merit(standing))
    }

    fn check_money(&self, beside_plans: bool) -> Result<(), Obstacle> {
        let Account { limits, state, .. } = self.account;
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

    /// A reserve of 100 needs no reading during its hours, and binds an account that has no window.
    fn check_own_hours(&self) -> Result<(), Obstacle> {
        let reserve = self.account.limits.reserve.as_ref();
        match reserve.and_then(|reserve| reserve.bars_until(self.now)) {
            Some(until) if until == Timestamp::MAX => Err(Obstacle::AlwaysKept),
            Some(until) => Err(Obstacle::OwnHours { window: None, percent: 100.0, until }),
            None => Ok(()),
        }
    }

    fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.account.holds().filter(|hold| hold.scope.contains(&self.offer.model))
    }

    fn check_holds(&self) -> Result<Standing, Obstacle> {
        let active = || self.holds().filter(|hold| hold.is_active(self.now));
        // Someone who has just logged in, or bought more, should not have to wait out our guess.
        let maybe_mended =
            |hold: &&Hold| !hold.stated && !hold.is_brief() && self.was_asked_after(hold.placed_at);
        match active().filter(|hold| !maybe_mended(hold)).max_by_key(|hold| hold.until) {
            Some(hold) => Err(Obstacle::Held(Box::new(hold.clone()))),
            None if active().next().is_some() => Ok(Standing::MaybeMended),
            None => Ok(Standing::Ample),
        }
    }

    /// A demand from the future, as when the clock is set back, would make everything seem old.
    pub(super) fn was_asked_after(&self, at: Timestamp) -> bool {
        at < self.demand.since && self.demand.since <= self.now
    }

    fn check_room(&self) -> Result<Standing, Obstacle> {
        let Account { limits, state, .. } = self.account;
        let was_asked = state.probe.answered && !self.account.probe_failed_elsewhere();
        if limits.quota_interval.is_some() && !was_asked && state.gauges.is_empty() {
            return Err(self.unread());
        }
        let windows = self.check_windows();
        // A window that was full stays full until its reset, however old the reading is.
        if !matches!(
            windows,
            Err(Obstacle::Full { .. } | Obstacle::OwnHours { .. } | Obstacle::NoCredit { .. })
        ) {
            self.check_freshness(windows.is_ok())?;
        }
        windows
    }

    fn check_windows(&self) -> Result<Standing, Obstacle> {
        let mut standing = Standing::Ample;
        let mut obstacle = None::<Obstacle>;
        for room in self.rooms {
            match self.check_window(room) {
                Ok(here) => standing = standing.max(here),
                Err(here) if obstacle.as_ref().is_none_or(|o| here.outlasts(o)) => {
                    obstacle = Some(here);
                }
                Err(_) => {}
            }
        }
        obstacle.map_or(Ok(standing), Err)
    }

    pub(super) fn unread(&self) -> Obstacle {
        let probe = &self.account.state.probe;
        Obstacle::Unread { asked_at: probe.owner.and(probe.asked_at) }
    }

    fn check_window(&self, room: &Room) -> Result<Standing, Obstacle> {
        let from_vendor = room.read_at.is_some();
        let mut ceiling = self.account.ceiling_in(room, self.demand);
        if let Some(reserve) = self.account.reserve_on(room, self.now) {
            ceiling = ceiling.min(reserve.ceiling());
        }
        let reserved = room.reserved * if from_vendor { RESERVE_FACTOR } else { 1.0 };
        let unused = ceiling - room.used;
        let left = unused - reserved;
        let too_narrow = !room.learned && unused < NARROW && self.is_contested(room);
        if unused > EPSILON && left + EPSILON >= room.cost && !too_narrow {
            let near = left < room.cost * FEW_JOBS + room.reserved;
            return Ok(if near { Standing::NearLimit } else { Standing::Ample });
        }
        self.check_tight_window(room, ceiling)
    }

    /// Judges a window that is not expected to hold one more job.
    fn check_tight_window(&self, room: &Room, ceiling: f64) -> Result<Standing, Obstacle> {
        let Account { limits, state, .. } = self.account;
        let from_vendor = room.read_at.is_some();
        let vendor_blocks = from_vendor && ceiling >= 100.0;
        if vendor_blocks && limits.overage && state.facts.bills_overage == Some(true) {
            return Ok(Standing::Overage);
        }
        if room.read + EPSILON >= ceiling {
            return Err(self.full(room, self.is_being_reread(room)));
        }
        if self.is_contested(room) {
            return Err(Obstacle::Reserved { window: room.label.to_owned() });
        }
        // Waiting cannot make an empty window any emptier.
        let scraps = room.learned && room.used > 0.0;
        if scraps && !from_vendor && self.account.billing() == Some(Billing::Metered) {
            return Err(self.full(room, false));
        }
        // An estimate shuts out an idle account only where nothing but fleet would stop a job.
        let probed = limits.quota_interval.is_some();
        let can_wait = probed && self.account.probe_problem().is_none();
        let spent = room.used - room.rounded_off + EPSILON >= ceiling;
        if spent && !vendor_blocks && (can_wait || self.account.must_not_fill()) {
            return Err(self.full(room, probed));
        }
        // Nothing at the vendor would stop a job that ate into the person's share.
        let reserve = self.account.reserve_on(room, self.now);
        if scraps && reserve.is_some_and(|reserve| room.used + room.cost > reserve.ceiling()) {
            return Err(self.full(room, false));
        }
        Ok(if scraps { Standing::Scraps(room.reopens_at) } else { Standing::NearLimit })
    }

    fn is_contested(&self, room: &Room) -> bool {
        room.reserved > 0.0 && self.occupants().next().is_some()
    }

    fn full(&self, room: &Room, awaits_reading: bool) -> Obstacle {
        let window = room.label.to_owned();
        if awaits_reading {
            return Obstacle::Unconfirmed { window, due_at: self.account.probe_due(self.now) };
        }
        if let Some(reserve) = self.account.reserve_on(room, self.now) {
            // Whether it would have room without the reserve decides whether the hours' end helps.
            let is_only_cause = room.used < self.account.ceiling_in(room, self.demand);
            if is_only_cause && room.used + room.cost > reserve.ceiling() {
                let percent = reserve.percent();
                let until = reserve.lifts_at(room, self.now);
                return Obstacle::OwnHours { window: Some(window), percent, until };
            }
        }
        let has_no_period = room.resets_at.is_none() && room.may_be_short;
        if has_no_period && self.account.state.facts.billing == Some(Billing::Metered) {
            return Obstacle::NoCredit { window };
        }
        Obstacle::Full { window, used: room.read.min(100.0), until: room.reopens_at }
    }

    /// Whether a probe that could overturn a reading from before the demand is due or under way.
    fn is_being_reread(&self, room: &Room) -> bool {
        let due = || self.account.probe_due(self.now).is_some_and(|at| at <= self.now);
        room.read_at.is_some_and(|at| self.was_asked_after(at))
            && self.account.probe_problem().is_none()
            && (self.account.is_probing() || due())
    }

    /// The start times of the jobs that this one competes with.
    pub(super) fn occupants(&self) -> impl Iterator<Item = Timestamp> {
        let claims = self.account.occupying();
        claims.filter(|claim| !self.demand.inside.contains(&claim.owner)).map(|claim| claim.since)
    }

    /// The wait for a job that went first at `since`, unless that has had its time.
    pub(super) fn behind_trial(&self, since: Timestamp) -> Option<Obstacle> {
        let until = after(since, TRIAL_PATIENCE);
        (until > self.now).then_some(Obstacle::Proving { until })
    }

    fn check_turn(&self) -> Result<(), Obstacle> {
        let Account { limits, state, .. } = self.account;
        let slots = self.account.slots();
        // Those in line may be waiting for the very job that this one runs inside.
        let waiter = if self.demand.inside.is_empty() { self.demand.waiter } else { None };
        let ahead = waiter.map_or(0, |waiter| state.line.ahead_of(waiter, self.now));
        if self.occupants().count() + ahead >= slots {
            return Err(Obstacle::Busy { slots });
        }
        let signed_in = state.signed_in_at.is_some_and(|at| between(at, self.now) < SIGN_IN_LIFE);
        let unproven = limits.signs_in && !signed_in
            || self.holds().next().is_some()
            || self.rooms.iter().any(|room| room.reopened_at > state.served_at);
        if unproven
            && let Some(since) = self.occupants().max()
            && let Some(obstacle) = self.behind_trial(since)
        {
            return Err(obstacle);
        }
        let paced = limits.starts_per_minute.and_then(|rate| state.pace.wait(rate, self.now));
        paced.map_or(Ok(()), |until| Err(Obstacle::Paced { until }))
    }
}
