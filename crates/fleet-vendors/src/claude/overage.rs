//! What to hold, and for how long, once a turn has begun to spend usage credits.

use fleet_core::{Billing, Failure, FailureKind, Scope, adapter::Turn};
use jiff::{Timestamp, ToSpan, tz::TimeZone};

use super::quota::Limits;

/// Whether `turn` may spend credits. They are all that a seat with no windows has to spend.
pub(super) fn is_allowed(turn: &Turn, limits: &Limits) -> bool {
    turn.overage || turn.billing == Some(Billing::Metered) && limits.windows().is_empty()
}

/// The failure of a turn that is being billed. `model` has the names of the turn's model.
///
/// It always states a time, since each test of the hold would cost money.
pub(super) fn failure(limits: &Limits, model: Scope, now: Timestamp) -> Failure {
    let (scope, reset) = match limits.spent_window() {
        Some(window) => (window.scope, window.resets_at),
        // With no spent window to explain it, it is this model that the plan does not cover.
        None => {
            let reset = limits.reset_of_full_window(&model).or(limits.end_of_credit_period());
            (model, reset)
        }
    };
    let until = reset.filter(|&reset| reset > now).unwrap_or_else(|| start_of_next_month(now));
    FailureKind::Quota
        .because("claude began to bill usage credits beyond the plan")
        .advise("Set `overage = true` on the account to allow that")
        .until(until)
        .only(scope)
        .unless_overage()
}

fn start_of_next_month(now: Timestamp) -> Timestamp {
    let today = now.to_zoned_datetime(TimeZone::UTC).date();
    let first = today.first_of_month().saturating_add(1.month());
    first.to_zoned_datetime(TimeZone::UTC).map_or(Timestamp::MAX, |start| start.timestamp())
}
