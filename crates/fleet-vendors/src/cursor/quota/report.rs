//! A reading, for a caller that wants only Cursor's quota.

use fleet_core::Quota;
use serde_json::{Map, Value};

/// What [`Cursor::read_quota`](crate::Cursor::read_quota) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuotaReport {
    /// The plan and its windows.
    pub quota: Quota,
    /// The dashboard's replies, each under the name of its method, such as `GetCurrentPeriodUsage`.
    ///
    /// Cursor does not document them. A method that failed is left out, and none holds a token.
    pub raw: Map<String, Value>,
}

impl QuotaReport {
    /// Whether the plan is known to cover more work on `model`, which is an id such as `auto`.
    ///
    /// It is not if a window that the model draws on is full, if the model is outside the plan, or
    /// if no window says. Such a model may still run, and be billed.
    pub fn has_room(&self, model: &str) -> bool {
        let Quota { windows, outside_plan, .. } = &self.quota;
        if outside_plan.as_ref().is_some_and(|outside| outside.contains(model)) {
            return false;
        }
        let drawn_on = windows.iter().filter(|window| window.scope.contains(model));
        let fullest = drawn_on.map(|window| window.used_percent).reduce(f64::max);
        fullest.is_some_and(|percent| percent < 100.0)
    }
}
