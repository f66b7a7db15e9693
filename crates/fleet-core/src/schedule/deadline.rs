//! Leaves idle the accounts that a batch does not need in order to be done in time.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Account, Demand, Merit, Obstacle,
    capacity::Outlook,
    judge::Case,
    rank::{self, Standing},
};
use crate::{
    FailureKind,
    time::{after, between},
};

/// The accounts in use must be able to do this many times the work that is left.
const MARGIN: f64 = 1.1;
/// No account is left idle unless all together could do this many times that work, so that the
/// idle ones can still make up for a wrong estimate.
const BACKUP: f64 = 2.0;
/// The share of a batch's time, at its end, that is not planned for.
const LAST_SHARE: f64 = 0.05;
/// A cost that has not been measured is guessed for this share of a batch's time, and for no longer
/// than it takes to get a reading or two.
const GUESSING_SHARE: f64 = 0.05;
const LONGEST_GUESSING: Duration = Duration::from_mins(10);
/// The plan is made again each time that this share of the time left has gone.
const REVIEW_SHARE: f64 = 0.03;
const SOONEST_REVIEW: Duration = Duration::from_millis(200);

/// When a batch is wanted, what it has left to do, and how its work has gone so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    /// When it should be done.
    pub at: Timestamp,
    /// Its jobs that have yet to start.
    pub queued: usize,
    /// The most that can run at once, whatever slots there are.
    pub at_once: usize,
    /// The most that must run one after another.
    pub stages: usize,
    attempts: Mean,
    checks: Mean,
    jobs_ended: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mean {
    total: Duration,
    count: u32,
}

impl Mean {
    fn add(&mut self, took: Duration) {
        self.total = self.total.saturating_add(took);
        self.count = self.count.saturating_add(1);
    }

    fn get(self) -> Option<Duration> {
        self.total.checked_div(self.count)
    }
}

impl Deadline {
    /// The deadline of `queued` jobs that can all run at once, and of which none has run yet.
    pub fn new(at: Timestamp, queued: usize) -> Self {
        Self {
            at,
            queued,
            at_once: usize::MAX,
            stages: 1,
            attempts: Mean::default(),
            checks: Mean::default(),
            jobs_ended: 0,
        }
    }

    /// Counts an attempt in which a model did some work.
    pub fn attempt_ended(&mut self, took: Duration) {
        self.attempts.add(took);
    }

    /// Counts a check, on a machine that has so many `cores` for them.
    pub fn check_ended(&mut self, took: Duration, cores: usize) {
        self.checks.add(took.div_f64(cores.min(self.at_once).max(1) as f64));
    }

    /// Counts a job that needs no more attempts.
    pub fn job_ended(&mut self) {
        self.jobs_ended += 1;
    }

    fn next_review(&self, now: Timestamp) -> Timestamp {
        after(now, between(now, self.at).mul_f64(REVIEW_SHARE).max(SOONEST_REVIEW))
    }

    /// The attempts that the queue will take, with repairs and reviews as common as so far.
    fn attempts_left(&self) -> f64 {
        let per_job = (f64::from(self.attempts.count) + 1.0) / (self.jobs_ended as f64 + 1.0);
        self.queued.max(1) as f64 * per_job.max(1.0)
    }
}

/// Turns the verdicts on the accounts that are not needed into [`Obstacle::Spared`]. If there are
/// any, it says when to think again.
pub(super) fn spare(
    accounts: &[Account],
    demand: &Demand,
    verdicts: &mut [Result<Merit, Obstacle>],
    now: Timestamp,
) -> Option<Timestamp> {
    let deadline = demand.deadline.as_ref().filter(|deadline| now < deadline.at)?;
    if verdicts.iter().all(Result::is_err) {
        return None;
    }
    let plan = Plan::new(accounts, demand, deadline, now);
    let order = plan.cheapest_first(verdicts);
    let needed = plan.how_many_needed(&order, verdicts)?;

    let mut has_spared = false;
    for (place, &index) in order.iter().enumerate() {
        let Ok(merit) = &verdicts[index] else { continue };
        // A scout's one job may show that its account is the cheapest.
        let is_unneeded = place >= needed && merit.standing != Standing::Scouting;
        if is_unneeded || merit.is_overage() {
            verdicts[index] = Err(Obstacle::Spared { by: deadline.at });
            has_spared = true;
        }
    }
    has_spared.then(|| deadline.next_review(now))
}

/// Whether the slots of the offer at `index` alone leave ample time for a demand's deadline. If so,
/// it says when to ask again.
pub fn has_time_on(
    accounts: &[Account],
    demand: &Demand,
    index: usize,
    now: Timestamp,
) -> Option<Timestamp> {
    let deadline = demand.deadline.as_ref()?;
    let outlook = Plan::new(accounts, demand, deadline, now).outlook_from(index, now)?;
    let turns = between(now, outlook.until).div_duration_f64(outlook.each);
    let is_ample = turns * outlook.slots as f64 >= BACKUP * deadline.attempts_left();
    is_ample.then(|| deadline.next_review(now))
}

struct Plan<'a> {
    accounts: &'a [Account],
    demand: &'a Demand,
    deadline: &'a Deadline,
    /// How long the batch's running jobs have taken so far, on average.
    running_for: Duration,
    now: Timestamp,
}

impl<'a> Plan<'a> {
    fn new(
        accounts: &'a [Account],
        demand: &'a Demand,
        deadline: &'a Deadline,
        now: Timestamp,
    ) -> Self {
        let mut ages = Mean::default();
        let offered = demand.offers.iter().map(|offer| &accounts[offer.account]);
        // One claim in a forecast stands for many jobs.
        for account in offered.filter(|account| !account.is_forecast) {
            for claim in account.running().iter().filter(|claim| is_own(demand, claim.owner)) {
                ages.add(between(claim.since, now));
            }
        }
        Self { accounts, demand, deadline, running_for: ages.get().unwrap_or_default(), now }
    }

    /// The offers that have room or will have it, in the strategy's order.
    fn cheapest_first(&self, verdicts: &[Result<Merit, Obstacle>]) -> Vec<usize> {
        let mut merits = Vec::with_capacity(verdicts.len());
        for (offer, verdict) in self.demand.offers.iter().zip(verdicts) {
            let account = &self.accounts[offer.account];
            let rooms = Vec::from_iter(account.rooms(&offer.model, self.now));
            let case = Case { account, offer, demand: self.demand, rooms: &rooms, now: self.now };
            merits.push(match verdict {
                Err(obstacle) if self.usable_from(verdict).is_none() => Err(obstacle.clone()),
                _ => Ok(case.merit(Standing::Ample)),
            });
        }
        rank::level(&mut merits);
        rank::in_order(&merits)
    }

    /// How many of the offers in `order` cover the queue; `None` if none can be spared.
    fn how_many_needed(
        &self,
        order: &[usize],
        verdicts: &[Result<Merit, Obstacle>],
    ) -> Option<usize> {
        let work = self.deadline.attempts_left();
        let mut attempts = 0.0;
        let mut slots = 0_usize;
        let mut needed = None;
        for (place, &index) in order.iter().enumerate() {
            let Some(outlook) = self.outlook(index, &verdicts[index]) else { continue };
            attempts += outlook.attempts(BACKUP * work);
            slots = slots.saturating_add(outlook.slots);
            // Accounts that have more slots than the batch can fill must share its turns.
            let covered = attempts * (self.deadline.at_once as f64 / slots as f64).min(1.0);
            if covered >= MARGIN * work {
                needed.get_or_insert(place + 1);
            }
            if covered >= BACKUP * work {
                return needed;
            }
        }
        None
    }

    /// What an offer can be counted on for; `None` if too little is known to count on it at all.
    fn outlook(&self, index: usize, verdict: &Result<Merit, Obstacle>) -> Option<Outlook<'a>> {
        self.outlook_from(index, self.usable_from(verdict)?)
    }

    fn outlook_from(&self, index: usize, from: Timestamp) -> Option<Outlook<'a>> {
        let demand = self.demand;
        let deadline = self.deadline;
        let offer = &self.demand.offers[index];
        let account = &self.accounts[offer.account];
        if account.probe_problem().is_some() {
            return None;
        }
        let timed = account.time_per_job().max(deadline.attempts.get())?;
        let each = timed.max(self.running_for).max(Duration::from_millis(1));
        let others = account.occupying().filter(|claim| !is_own(demand, claim.owner)).count();
        let slots = account.slots().saturating_sub(others).min(deadline.at_once);

        let whole = between(demand.since, deadline.at);
        let guessing = whole.mul_f64(GUESSING_SHARE).min(LONGEST_GUESSING);
        // The jobs that are running must end, and so must the last to start.
        let kept_back = each.as_secs_f64() * (deadline.stages as f64 + 1.0)
            + deadline.checks.get().unwrap_or_default().as_secs_f64() * deadline.attempts_left()
            + whole.as_secs_f64() * LAST_SHARE;

        // Earlier batches' jobs may have been far shorter, which a batch that waits cannot find out.
        let may_wait = deadline.attempts.count > 0 || account.is_forecast;
        let outlook = Outlook {
            account,
            demand,
            model: &offer.model,
            slots,
            each,
            now: self.now,
            from,
            until: deadline.at.checked_sub(Duration::try_from_secs_f64(kept_back).ok()?).ok()?,
            may_wait,
            may_guess: between(demand.since, self.now) < guessing,
        };
        (slots > 0 && (may_wait || from == self.now)).then_some(outlook)
    }

    /// From when only its windows stand in an offer's way; `None` if nobody can say.
    fn usable_from(&self, verdict: &Result<Merit, Obstacle>) -> Option<Timestamp> {
        use Obstacle::{Busy, Full, Held, OwnHours, Paced, Proving, Reserved, Unconfirmed};
        match verdict {
            Ok(merit) if merit.standing == Standing::MaybeMended => None,
            Err(Held(hold)) if hold.kind == FailureKind::Quota && hold.stated => Some(hold.until),
            Ok(_)
            | Err(Busy { .. } | Paced { .. } | Proving { .. } | Reserved { .. })
            | Err(Full { .. } | Unconfirmed { .. } | OwnHours { .. }) => Some(self.now),
            Err(_) => None,
        }
    }
}

fn is_own(demand: &Demand, owner: u64) -> bool {
    demand.waiter.is_none_or(|waiter| waiter.owner == owner)
}
