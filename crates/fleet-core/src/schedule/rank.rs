//! The order among accounts that could take a job.

use std::{cmp::Ordering, mem::discriminant, time::Duration};

use jiff::Timestamp;

use super::{Account, Obstacle, Reserve, account::Starts, gauge::Room, judge::Case};
use crate::{Billing, Strategy, time::between};

/// The share of the time for which there is work. Batches come in bursts, so an account that a
/// short window throttles needs far longer to use its quota than its best rate suggests.
const BUSY_SHARE: f64 = 0.5;

/// Accounts whose room differs by no more than this many percentage points count as equal. Readings
/// are mostly whole numbers, and the work since the last is guessed.
const SAME_ROOM: f64 = 2.0;
/// The same for slack, in hours.
const SAME_SLACK: f64 = 0.1;

/// What comes before any strategy, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// Its quota is unknown, and one job would reveal it.
    Scouting,
    Ample,
    /// It is within a few jobs of a limit.
    NearLimit,
    Unknown,
    /// It bills by the token, within an allowance.
    Metered,
    /// Less than a usual job's worth is left, until this reset. A job may well be cut short.
    Scraps(Timestamp),
    /// Its plan is spent, and the user allows overage.
    Overage,
    /// It is held for a failure that the caller may have mended since.
    MaybeMended,
}

/// What a strategy looks at. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    Order,
    /// `lag` is the share of the window elapsed less the share used; `slack` is in hours.
    Expiry {
        lag: f64,
        slack: Option<f64>,
    },
    /// The percentage left in the tightest window.
    Headroom(f64),
    /// Seconds per job, and whether a fast model is on offer.
    Time(Option<f64>, bool),
    /// The number of running jobs, where nothing else is known.
    Load(usize),
}

/// How good a choice an eligible account is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merit {
    pub(super) standing: Standing,
    pub(super) measure: Measure,
    /// What breaks a tie, where equal accounts take turns.
    turn: Option<Starts>,
}

impl Merit {
    /// Whether it is better to wait for another account's slot.
    pub(super) fn is_last_resort(&self) -> bool {
        self.standing > Standing::Metered
    }

    pub(super) fn is_overage(&self) -> bool {
        self.standing == Standing::Overage
    }

    /// When waiting would give this account real room.
    pub(super) fn improves_at(&self) -> Option<Timestamp> {
        let Standing::Scraps(reset) = self.standing else { return None };
        Some(reset)
    }

    fn is_as_good_as(&self, best: &Self) -> bool {
        let margin = match best.measure {
            Measure::Expiry { slack: Some(_), .. } => SAME_SLACK,
            Measure::Expiry { slack: None, .. } => SAME_ROOM / 100.0,
            Measure::Headroom(_) => SAME_ROOM,
            Measure::Order | Measure::Time(..) | Measure::Load(_) => 0.0,
        };
        // Two metered accounts stand alike even if only one has a reading.
        let is_comparable = discriminant(&self.measure) == discriminant(&best.measure);
        self.standing == best.standing && (!is_comparable || self.score() <= best.score() + margin)
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.standing.cmp(&other.standing).then(self.score().total_cmp(&other.score()))
    }

    fn score(&self) -> f64 {
        match self.measure {
            Measure::Order => 0.0,
            Measure::Expiry { lag, slack } => slack.unwrap_or(-lag),
            Measure::Headroom(left) => -left,
            Measure::Time(Some(seconds), _) => seconds,
            Measure::Time(None, fast) => {
                if fast {
                    -1.0
                } else {
                    f64::MAX
                }
            }
            Measure::Load(running) => running as f64,
        }
    }
}

impl Case<'_> {
    pub(super) fn merit(&self, standing: Standing) -> Merit {
        let Self { account, offer, .. } = self;
        let standing = if standing <= Standing::NearLimit { self.tier(standing) } else { standing };
        let longest = self.longest();
        let measure = match (self.demand.strategy, longest) {
            (Strategy::Prefer, _) => Measure::Order,
            (Strategy::Fastest, _) => Measure::Time(account.state.seconds_per_job, offer.fast),
            (_, None) => Measure::Load(account.running().len()),
            (Strategy::Headroom, _) => {
                Measure::Headroom(self.rooms.iter().map(|r| self.left(r)).fold(100.0, f64::min))
            }
            (Strategy::Expiring, Some(longest)) => self.expiry(longest),
        };
        let takes_turns = self.demand.is_lease && measure != Measure::Order;
        Merit { standing, measure, turn: takes_turns.then_some(account.state.starts) }
    }

    /// The window whose quota is lost if it is not used. Of equally long ones, the tightest binds.
    pub(super) fn longest(&self) -> Option<&Room<'_>> {
        self.rooms.iter().max_by(|a, b| {
            a.length.cmp(&b.length).then_with(|| self.left(b).total_cmp(&self.left(a)))
        })
    }

    /// The standing of an account that has room.
    fn tier(&self, by_room: Standing) -> Standing {
        let Account { limits, state, .. } = self.account;
        // Or the first account for which a lease reported a reading would get all the others.
        let lease_may_tell = self.demand.is_lease
            && limits.quota_interval.is_none()
            && state.starts.latest.is_none();
        let work_may_tell = limits.quota_in_jobs || lease_may_tell;
        let untried = work_may_tell && state.running.is_empty() && state.served_at.is_none();
        match self.demand.strategy {
            Strategy::Prefer => Standing::Ample,
            _ if self.account.billing() == Some(Billing::Metered) => Standing::Metered,
            _ if self.rooms.is_empty() && untried => Standing::Scouting,
            _ if self.rooms.is_empty() => Standing::Unknown,
            Strategy::Expiring => by_room,
            Strategy::Headroom | Strategy::Fastest => Standing::Ample,
        }
    }

    fn expiry(&self, longest: &Room) -> Measure {
        let to_reset = hours(longest.resets_at.map_or(longest.length, |at| between(self.now, at)));
        let lag = self.left(longest) / 100.0 - (to_reset / hours(longest.length)).min(1.0);

        let ceiling = self.account.ceiling(self.demand);
        let by_slots = self.account.limits.slots as f64 / hours(self.account.usual_time());
        let shorter = self.rooms.iter().filter(|room| room.length < longest.length);
        let jobs_per_hour =
            shorter.map(|room| ceiling / room.cost / hours(room.length)).fold(by_slots, f64::min);
        let needed = self.left(longest) / longest.cost / jobs_per_hour / BUSY_SHARE;
        Measure::Expiry { lag, slack: longest.learned.then_some(to_reset - needed) }
    }

    pub(super) fn left(&self, room: &Room) -> f64 {
        let reserve = self.account.reserve_on(room, self.now);
        let ceiling =
            self.account.ceiling(self.demand).min(reserve.map_or(100.0, Reserve::ceiling));
        ceiling - room.used - room.reserved
    }
}

/// Slack and lag do not compare, so slack is used only once every account has one.
pub(super) fn level(verdicts: &mut [Result<Merit, Obstacle>]) {
    let unlearned = |merit: &Merit| matches!(merit.measure, Measure::Expiry { slack: None, .. });
    if verdicts.iter().flatten().any(unlearned) {
        for merit in verdicts.iter_mut().flatten() {
            if let Measure::Expiry { slack, .. } = &mut merit.measure {
                *slack = None;
            }
        }
    }
}

/// The best eligible offer. Ties go to the earlier, unless accounts take turns.
pub(super) fn best(verdicts: &[Result<Merit, Obstacle>]) -> Option<(usize, &Merit)> {
    let eligible = verdicts.iter().enumerate().filter_map(|(i, v)| Some((i, v.as_ref().ok()?)));
    let (index, best) = eligible.clone().min_by(|(_, a), (_, b)| a.compare(b))?;
    if best.turn.is_none() {
        return Some((index, best));
    }
    eligible.filter(|(_, merit)| merit.is_as_good_as(best)).min_by_key(|(_, merit)| merit.turn)
}

/// The eligible offers, best first.
pub(super) fn in_order(verdicts: &[Result<Merit, Obstacle>]) -> Vec<usize> {
    let eligible = verdicts.iter().enumerate().filter_map(|(i, v)| Some((i, v.as_ref().ok()?)));
    let mut eligible = Vec::from_iter(eligible);
    eligible.sort_by(|(_, a), (_, b)| a.compare(b));
    eligible.into_iter().map(|(index, _)| index).collect()
}

fn hours(duration: Duration) -> f64 {
    duration.as_secs_f64() / 3600.0
}
