//! Chooses the account for a job.
//!
//! An [`Account`] remembers what it is told: readings, starts and endings, each with its time.
//! [`decide`] is a function of those memories, a [`Demand`] and the time. The dispatcher, `route`,
//! the forecast and the simulator all call it.

mod account;
mod allowance;
mod capacity;
mod deadline;
mod forecast;
mod freshness;
mod frozen;
mod gauge;
mod hold;
mod hours;
mod judge;
mod line;
mod obstacle;
mod pace;
mod probe;
mod rank;
mod reading;
mod reasons;
mod refusals;
mod reserve;

use std::time::Duration;

pub use account::{Account, Claim, Ending, Limits, State};
pub use allowance::{Allowance, Period, Unit};
pub use deadline::{Deadline, has_time_on};
pub use forecast::{Forecast, Unused, forecast};
pub use freshness::Stake;
pub use hold::Hold;
pub use hours::Hours;
use jiff::Timestamp;
use judge::Case;
pub use line::Waiter;
pub use obstacle::Obstacle;
pub use rank::Merit;
pub use refusals::Refusal;
pub use reserve::Reserve;

use crate::{FailureKind, Strategy, time::between};

/// How long the first readings of some accounts may keep a job from one that is ready.
const FIRST_READING_PATIENCE: Duration = Duration::from_secs(3);

/// What a job asks of the scheduler.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    /// How to choose among accounts with room.
    pub strategy: Strategy,
    /// The job's own ceiling, which can only lower an account's.
    pub ceiling: Option<f64>,
    /// The accounts that are able and allowed to serve it, in order of preference.
    pub offers: Vec<Offer>,
    /// When the caller asked. Failures from before then may have been mended since.
    pub since: Timestamp,
    /// How long the job can wait for a reset.
    pub patience: Duration,
    /// The processes whose jobs this one runs inside. They wait for it, so their slots are free.
    pub inside: Vec<u64>,
    /// Who asks, if it takes its turn with other processes that wait for a slot.
    pub waiter: Option<Waiter>,
    /// Whether the caller runs the work itself. It may then report quota on any account, and equal
    /// accounts take turns.
    pub is_lease: bool,
    /// When the job's batch is wanted. With none, every account that has room is used.
    pub deadline: Option<Deadline>,
}

impl Demand {
    /// A demand, made at `since`, that cannot wait for a reset.
    pub fn new(strategy: Strategy, offers: Vec<Offer>, since: Timestamp) -> Self {
        Self {
            strategy,
            ceiling: None,
            offers,
            since,
            patience: Duration::ZERO,
            inside: Vec::new(),
            waiter: None,
            is_lease: false,
            deadline: None,
        }
    }
}

/// An account that could serve a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// Its index among the accounts.
    pub account: usize,
    /// The model that it would use, or `""` if that is unknown.
    pub model: String,
    /// Whether the user named the account, which consents to its bills.
    pub named: bool,
    /// Whether it offers a fast model.
    pub fast: bool,
}

/// The scheduler's answer, with its reasons.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// What to do.
    pub action: Action,
    /// How each offer fared, in the demand's order.
    pub verdicts: Vec<Result<Merit, Obstacle>>,
    /// The next time at which the answer could change, if nothing else happens.
    pub review_at: Option<Timestamp>,
}

/// What to do with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start it on the offer with this index.
    Start(usize),
    /// Wait for a slot, a reading, a short back-off, or cheaper quota that will come in time. No
    /// limit applies to this wait.
    Queue,
    /// Wait for a reset or an outage, which the offer with this index should be first to get past.
    Park(usize),
    /// Nothing will change until a person acts.
    Refuse,
}

/// Decides what to do with a job.
pub fn decide(accounts: &[Account], demand: &Demand, now: Timestamp) -> Decision {
    let plans = accounts.iter().filter(|account| account.may_be_plan_for(demand)).count();
    let mut rooms = Vec::new();
    let verdicts = demand.offers.iter().map(|offer| {
        let account = &accounts[offer.account];
        let beside_plans = plans > usize::from(account.may_be_plan_for(demand));
        rooms.clear();
        rooms.extend(account.rooms(&offer.model, now));
        Case { account, offer, demand, rooms: &rooms, now }.judge(beside_plans)
    });
    let mut verdicts: Vec<_> = verdicts.collect();
    let replan_at = deadline::spare(accounts, demand, &mut verdicts, now);
    rank::level(&mut verdicts);

    let obstacles =
        || verdicts.iter().enumerate().filter_map(|(i, v)| Some((i, v.as_ref().err()?)));
    let best = rank::best(&verdicts);
    let outranks = |index: usize, obstacle: &Obstacle, best: usize| match obstacle {
        Obstacle::Unread { .. } | Obstacle::Proving { .. }
            if demand.strategy == Strategy::Prefer =>
        {
            index < best
        }
        Obstacle::Unread { asked_at } => {
            asked_at.is_none_or(|at| between(at, now) < FIRST_READING_PATIENCE)
        }
        _ => false,
    };
    let queued = obstacles().any(|(_, obstacle)| obstacle.passes_soon());
    let parked = (verdicts.iter().enumerate()).filter_map(|(i, v)| Some((lifts_at(v)?, i))).min();
    // Whoever allows overage would rather pay than wait for a reset.
    let worth_parking = parked.is_some_and(|(at, _)| between(now, at) <= demand.patience)
        && !verdicts.iter().flatten().any(Merit::is_overage);

    let action = match best {
        Some((best, _)) if obstacles().any(|(i, o)| outranks(i, o, best)) => Action::Queue,
        Some((best, merit)) if !merit.is_last_resort() || !queued && !worth_parking => {
            Action::Start(best)
        }
        _ if queued => Action::Queue,
        _ => parked.map_or(Action::Refuse, |(_, index)| Action::Park(index)),
    };
    let reviews = obstacles().filter_map(|(_, o)| o.review_at()).chain(parked.map(|(at, _)| at));
    let review_at = reviews.chain(replan_at).filter(|at| *at > now).min();
    Decision { action, verdicts, review_at }
}

fn lifts_at(verdict: &Result<Merit, Obstacle>) -> Option<Timestamp> {
    verdict.as_ref().map_or_else(Obstacle::lifts_at, Merit::improves_at)
}

impl Decision {
    /// The kind of failure that keeps the job from starting.
    pub fn blocker(&self) -> Option<FailureKind> {
        let verdict = match self.action {
            Action::Start(_) | Action::Queue => return None,
            Action::Park(index) => &self.verdicts[index],
            Action::Refuse => self.verdicts.first()?,
        };
        Some(verdict.as_ref().map_or_else(Obstacle::kind, |_| FailureKind::Quota))
    }

    /// Whether a parked job waits for a quota that cannot be read, and not for a reset.
    pub fn awaits_reading(&self) -> bool {
        let Action::Park(index) = self.action else { return false };
        matches!(self.verdicts[index], Err(Obstacle::Blind { .. }))
    }

    /// When a parked job should be able to start.
    pub fn lifts_at(&self) -> Option<Timestamp> {
        let Action::Park(index) = self.action else { return None };
        lifts_at(&self.verdicts[index])
    }
}
