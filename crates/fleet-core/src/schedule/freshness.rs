//! Where a ceiling, a reserve or a bill is at stake, a missing or old reading is no evidence of room.

use std::time::Duration;

use jiff::Timestamp;

use super::{Obstacle, gauge::Room, judge::Case};
use crate::{
    Billing,
    time::{after, between},
};

/// The probe intervals for which a reading is good enough to keep to a ceiling.
const INTERVALS: u32 = 3;
/// Stands for the probe interval of an account whose quota only jobs report.
const USUAL_INTERVAL: Duration = Duration::from_mins(5);
/// How long a probe may take before the reading that it replaces counts as stale.
const PROBE_GRACE: Duration = Duration::from_secs(30);
/// After a job has gone first and brought no reading, how long it is until another may.
const SCOUT_PAUSE: Duration = Duration::from_hours(1);
/// The window that a job may open on an account that has not been read.
const USUAL_SHORT_WINDOW: Duration = Duration::from_hours(5);

/// What would be risked by starting a job without a fresh reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stake {
    /// A ceiling could be passed.
    Ceiling,
    /// The share that is kept for the person's own hours could be spent.
    Reserve,
    /// A full window would go on working, and bill.
    Bill,
}

impl Case<'_> {
    /// Requires a fresh reading if anything is at stake. If none can be had and the job `may_scout`,
    /// it can go first to bring one.
    pub(super) fn check_freshness(&self, may_scout: bool) -> Result<(), Obstacle> {
        let Some(stake) = self.stake() else { return Ok(()) };
        let Some(stale_since) = self.stale_since(stake) else { return Ok(()) };
        if self.has_allowance_instead() || stake != Stake::Bill && self.is_exempt() {
            return Ok(());
        }
        if self.awaits_probe() {
            return Err(self.unread());
        }
        let mut next_scout = None;
        if may_scout && self.jobs_report_quota() {
            if let Some(since) = self.occupants().filter(|since| *since >= stale_since).max() {
                return Err(self.behind_trial(since).unwrap_or(Obstacle::Scouted));
            }
            next_scout = self.next_scout(stale_since);
            if next_scout.is_none() {
                return Ok(());
            }
        }

        let problem = self.account.probe_problem().map(str::to_owned);
        let may_pass = self.has_windows() || problem.is_some() && !self.probe_awaits_person();
        match self.account.probe_due(self.now).into_iter().chain(next_scout).min() {
            Some(until) if may_pass => Err(Obstacle::Blind { stake, problem, until }),
            _ => Err(Obstacle::Unmeasured { stake, problem }),
        }
    }

    fn stake(&self) -> Option<Stake> {
        let account = self.account;
        let has_plan_to_pass = self.has_windows() || account.billing() != Some(Billing::Metered);
        if account.is_forecast {
            None
        } else if account.must_not_fill() && has_plan_to_pass {
            Some(Stake::Bill)
        } else if account.ceiling(self.demand) < 100.0 {
            Some(Stake::Ceiling)
        } else if self.may_be_reserved() {
            Some(Stake::Reserve)
        } else {
            None
        }
    }

    fn may_be_reserved(&self) -> bool {
        let Some(reserve) = &self.account.limits.reserve else { return false };
        if !self.has_windows() {
            return reserve.has_hours_between(self.now, after(self.now, USUAL_SHORT_WINDOW));
        }
        let mut read = self.rooms.iter().filter(|room| room.read_at.is_some());
        read.any(|room| self.account.reserve_on(room, self.now).is_some())
    }

    /// When the oldest reading that the job depends on went stale; `None` if all are fresh.
    fn stale_since(&self, stake: Stake) -> Option<Timestamp> {
        if !self.has_windows() {
            return Some(Timestamp::MIN);
        }
        let life = match (stake, self.account.limits.quota_interval) {
            (Stake::Bill, Some(interval)) => interval,
            (_, interval) => interval.unwrap_or(USUAL_INTERVAL) * INTERVALS,
        };
        let life = life + PROBE_GRACE;
        let good_until = |room: &Room| {
            if self.is_no_longer_reported(room) {
                return None;
            }
            let read_at = room.read_at?;
            // A reading from the future means that the clock was set back, so its age is unknown.
            if between(self.now, read_at) > life {
                return Some(Timestamp::MIN);
            }
            match stake {
                Stake::Bill => Some(after(read_at, life).min(room.reopens_at)),
                Stake::Ceiling | Stake::Reserve => Some(after(read_at, life)),
            }
        };
        self.rooms.iter().filter_map(good_until).min().filter(|until| *until <= self.now)
    }

    /// With no probe to list the windows, one that jobs have left out since its reset is gone.
    fn is_no_longer_reported(&self, room: &Room) -> bool {
        self.account.limits.quota_interval.is_none()
            && self.account.read_at().is_some_and(|latest| latest >= room.reopens_at)
    }

    fn has_windows(&self) -> bool {
        !self.account.state.gauges.is_empty()
    }

    fn probe_awaits_person(&self) -> bool {
        self.account.probe_problem().is_some() && self.account.state.probe.awaits_person
    }

    /// The user's own count stands in for readings that waiting will not bring.
    fn has_allowance_instead(&self) -> bool {
        let mut allowances = self.account.limits.allowances.iter();
        allowances.any(|allowance| allowance.scope.contains(&self.offer.model))
            && (!self.has_windows() || self.probe_awaits_person())
    }

    /// A job's ceiling is meant for the accounts that have windows. An account's own is meant for it.
    fn is_exempt(&self) -> bool {
        let account = self.account;
        let may_yet_report = account.limits.quota_in_jobs && account.state.served_at.is_none();
        let is_probed = account.limits.quota_interval.is_some();
        let has_source =
            self.has_windows() || account.probe_problem().is_some() || may_yet_report && !is_probed;
        account.limits.ceiling >= 100.0 && !has_source
    }

    /// Whether a probe is under way, or there is reason to begin one now.
    fn awaits_probe(&self) -> bool {
        let account = self.account;
        let probe = &self.account.state.probe;
        let maybe_mended =
            self.probe_awaits_person() && probe.asked_at.is_some_and(|at| self.was_asked_after(at));
        match account.probe_due(self.now) {
            Some(due) => due <= self.now || probe.abandoned || maybe_mended,
            None => account.limits.quota_interval.is_some(),
        }
    }

    fn jobs_report_quota(&self) -> bool {
        let limits = &self.account.limits;
        // Windows that no probe brought must have come from jobs.
        let have_reported = self.has_windows() && limits.quota_interval.is_none();
        limits.quota_in_jobs || have_reported || self.demand.is_lease
    }

    /// When a job may next go first, if one has done so in vain since the reading went stale.
    fn next_scout(&self, stale_since: Timestamp) -> Option<Timestamp> {
        let last = self.account.state.last_served_start?;
        let next = after(last, SCOUT_PAUSE);
        (stale_since <= last && last <= self.now && self.now < next).then_some(next)
    }
}
