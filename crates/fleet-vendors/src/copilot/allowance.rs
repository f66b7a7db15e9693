//! What Copilot's snapshots of an allowance say about who pays, and how much is left.

use fleet_core::{Billing, Failure, FailureKind, Quota, Window, time::between};
use jiff::{Timestamp, ToSpan, tz::TimeZone};
use serde::Deserialize;
use serde_json::Value;

const UNFAMILIAR: &str = "Copilot reported no allowance that fleet can read";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    /// It is -1 for no limit, and 0 for a seat with no allowance of its own.
    entitlement_requests: f64,
    remaining_percentage: f64,
    overage_allowed_with_exhausted_quota: bool,
    #[serde(default)]
    is_unlimited_entitlement: bool,
    #[serde(default)]
    token_based_billing: bool,
}

impl Snapshot {
    fn is_unlimited(&self) -> bool {
        self.is_unlimited_entitlement || self.entitlement_requests < 0.0
    }

    fn is_counted(&self) -> bool {
        !self.is_unlimited() && self.entitlement_requests > 0.0
    }

    /// Whether the seat draws on its organisation's pool, which bills by use.
    fn is_pool(&self) -> bool {
        let has_no_share = if self.is_unlimited() {
            self.token_based_billing
        } else {
            self.entitlement_requests == 0.0
        };
        has_no_share && self.overage_allowed_with_exhausted_quota
    }
}

/// Reads the result of `account.getQuota`, which was asked for at `now`.
pub(super) fn read(result: &Value, now: Timestamp) -> Result<Quota, Failure> {
    let snapshots = &result["quotaSnapshots"];
    let premium = Snapshot::deserialize(&snapshots["premium_interactions"]).ok();
    let chat = Snapshot::deserialize(&snapshots["chat"]).ok();
    let mut all = snapshots.as_object().into_iter().flat_map(|named| named.values());
    let bills_overage = all.any(|snapshot| snapshot["overageAllowedWithExhaustedQuota"] == true);

    let mut quota = Quota {
        billing: Some(Billing::Plan),
        bills_overage: Some(bills_overage),
        source: Some("the Copilot CLI".to_owned()),
        ..Quota::default()
    };
    match (premium, chat) {
        (Some(premium), _) if premium.is_pool() => quota.billing = Some(Billing::Metered),
        (Some(premium), _) if premium.is_counted() => quota.windows.push(month(&premium, now)),
        (Some(premium), _) if premium.is_unlimited() => quota.bills_overage = Some(false),
        // A free plan has only its chat allowance.
        (_, Some(chat)) if chat.is_counted() && !bills_overage => {
            quota.windows.push(month(&chat, now));
        }
        _ if bills_overage => quota.problem = Some(UNFAMILIAR.to_owned()),
        _ => return Err(FailureKind::Protocol.because(UNFAMILIAR)),
    }
    Ok(quota)
}

/// The allowance renews on the 1st at 00:00 UTC. A snapshot's `resetDate` is when it was fetched.
fn month(snapshot: &Snapshot, now: Timestamp) -> Window {
    let window = Window::new("monthly", 100.0 - snapshot.remaining_percentage);
    let first = TimeZone::UTC.to_datetime(now).date().first_of_month();
    let [start, end] =
        [first, first.saturating_add(1.month())].map(|day| TimeZone::UTC.to_timestamp(day.into()));
    match (start, end) {
        (Ok(start), Ok(end)) => window.resetting(end).lasting(between(start, end)),
        _ => window,
    }
}
