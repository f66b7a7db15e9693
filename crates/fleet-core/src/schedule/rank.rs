//! The order among accounts that could take a job.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Account, Demand, Obstacle, Offer,
    gauge::{Room, USUAL_LENGTH},
};
use crate::{Billing, Strategy, time::between};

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
}

impl Merit {
    /// Whether it is better to wait, if the job can.
    pub(super) fn is_last_resort(&self) -> bool {
        matches!(self.standing, Standing::Scraps(_) | Standing::MaybeMended)
    }

    /// When waiting would give this account real room.
    pub(super) fn improves_at(&self) -> Option<Timestamp> {
        let Standing::Scraps(reset) = self.standing else { return None };
        Some(reset)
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

pub(super) fn merit(
    account: &Account,
    offer: &Offer,
    demand: &Demand,
    mut standing: Standing,
    now: Timestamp,
) -> Merit {
    let rooms = || account.rooms(&offer.model, now);
    let running = account.running().len();
    let known = rooms().next().is_some();
    let ceiling = account.ceiling(demand);
    let left = |room: &Room| ceiling - room.used - room.reserved;

    if standing <= Standing::NearLimit {
        let untried =
            account.limits.quota_in_jobs && running == 0 && account.state.served_at.is_none();
        standing = match demand.strategy {
            Strategy::Prefer => Standing::Ample,
            _ if account.billing() == Some(Billing::Metered) => Standing::Metered,
            _ if !known && untried => Standing::Scouting,
            _ if !known => Standing::Unknown,
            Strategy::Expiring => standing,
            Strategy::Headroom | Strategy::Fastest => Standing::Ample,
        };
    }
    let measure = match demand.strategy {
        Strategy::Prefer => Measure::Order,
        Strategy::Fastest => Measure::Time(account.state.seconds_per_job, offer.fast),
        _ if !known => Measure::Load(running),
        Strategy::Headroom => Measure::Headroom(rooms().map(|r| left(&r)).fold(100.0, f64::min)),
        Strategy::Expiring => {
            let length = |room: &Room| room.length.unwrap_or(USUAL_LENGTH);
            // Of windows that are equally long, the tightest is the one that binds.
            let longest =
                rooms().max_by(|a, b| length(a).cmp(&length(b)).then(left(b).total_cmp(&left(a))));
            let longest = longest.expect("a window is known");
            let to_reset = longest.resets_at.map_or(length(&longest), |at| between(now, at));
            let lag = left(&longest) / 100.0 - to_reset.div_duration_f64(length(&longest)).min(1.0);

            let job = account.usual_time();
            let by_slots = account.limits.slots as f64 / hours(job);
            let shorter = rooms().filter(|room| length(room) < length(&longest));
            let jobs_per_hour =
                shorter.map(|r| ceiling / r.cost / hours(length(&r))).fold(by_slots, f64::min);
            let needed = left(&longest) / longest.cost / jobs_per_hour;
            Measure::Expiry { lag, slack: longest.learned.then(|| hours(to_reset) - needed) }
        }
    };
    Merit { standing, measure }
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

/// The best eligible offer. Ties go to the earlier.
pub(super) fn best(verdicts: &[Result<Merit, Obstacle>]) -> Option<(usize, &Merit)> {
    let eligible = verdicts.iter().enumerate().filter_map(|(i, v)| Some((i, v.as_ref().ok()?)));
    eligible
        .min_by(|(_, a), (_, b)| a.standing.cmp(&b.standing).then(a.score().total_cmp(&b.score())))
}

fn hours(duration: Duration) -> f64 {
    duration.as_secs_f64() / 3600.0
}
