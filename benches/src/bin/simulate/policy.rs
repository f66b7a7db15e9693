//! The ways to choose an account. All of them see the same readings and limit errors.

use fleet_core::{
    Window,
    schedule::{Account, Action, Demand, decide},
    time::between,
};
use jiff::Timestamp;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Policy {
    /// The first account that is not full.
    FirstPreferred,
    /// The one with most left in its tightest window.
    MostHeadroom,
    /// The one whose tightest window is furthest behind an even pace.
    Pace,
    /// The real scheduler, with its default strategy.
    Fleet,
    /// The same, told each batch's deadline.
    FleetBy,
}

impl Policy {
    pub(crate) const BASELINES: [(Self, &str); 3] = [
        (Self::Pace, "pace"),
        (Self::MostHeadroom, "most-headroom"),
        (Self::FirstPreferred, "first-preferred"),
    ];

    /// The account for a job, or else a time at which to ask again.
    pub(crate) fn choose(
        self,
        accounts: &[Account],
        demand: &Demand,
        now: Timestamp,
    ) -> Result<usize, Option<Timestamp>> {
        let left = |window: &Window| 1.0 - window.used_percent / 100.0;
        match self {
            Self::FirstPreferred => baseline(accounts, now, |_| 0.0),
            Self::MostHeadroom => baseline(accounts, now, left),
            Self::Pace => baseline(accounts, now, |window| {
                let to_reset = between(now, window.resets_at.unwrap_or(now)).as_secs_f64();
                left(window) - to_reset / window.length_s.unwrap_or(1) as f64
            }),
            Self::Fleet | Self::FleetBy => {
                let decision = decide(accounts, demand, now);
                match decision.action {
                    Action::Start(account) => Ok(account),
                    _ => Err(decision.review_at),
                }
            }
        }
    }
}

/// The free account whose worst window scores best. A reset needs no review: it brings a probe.
fn baseline(
    accounts: &[Account],
    now: Timestamp,
    score: impl Fn(&Window) -> f64,
) -> Result<usize, Option<Timestamp>> {
    let scored = accounts.iter().enumerate().filter_map(|(index, account)| {
        let is_held = account.holds().any(|hold| hold.until > now);
        if is_held || account.running().len() >= account.limits.slots {
            return None;
        }
        let windows = account.quota(now).windows;
        let free = windows.iter().all(|window| window.used_percent < 100.0);
        free.then(|| (index, windows.iter().map(&score).fold(f64::MAX, f64::min)))
    });
    scored.min_by(|a, b| b.1.total_cmp(&a.1)).map(|(index, _)| index).ok_or(None)
}
