//! A plan's windows, and what a running job reports of them.

use std::{collections::BTreeMap, time::Duration};

use fleet_core::{Billing, Quota, Scope, Window};
use jiff::Timestamp;
use serde::Deserialize;

const FAMILIES: [&str; 4] = ["opus", "sonnet", "haiku", "fable"];

/// The content of a `rate_limit_event`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Limits {
    status: Option<String>,
    rate_limit_type: Option<String>,
    /// The window that `rate_limit_type` names.
    #[serde(flatten)]
    binding: Level,
    unified_windows: Option<BTreeMap<String, Level>>,
    overage_status: Option<String>,
    overage_resets_at: Option<i64>,
    /// True only while a window is spent.
    is_using_overage: Option<bool>,
    overage_in_use: Option<bool>,
    error_code: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Level {
    utilization: Option<f64>,
    resets_at: Option<i64>,
}

impl Level {
    fn reset(self) -> Option<Timestamp> {
        Timestamp::from_second(self.resets_at?).ok()
    }

    fn window(self, key: &str) -> Option<Window> {
        Some(window(key, self.utilization? * 100.0)?.resetting(self.reset()))
    }
}

impl Limits {
    /// Whether the response was paid for with usage credits.
    pub(super) fn bills(&self) -> bool {
        let on_credits = self.overage_in_use == Some(true) || self.is_bound_by_credits();
        self.is_using_overage == Some(true) || on_credits && !self.is_rejected()
    }

    /// Whether the request needed usage credits, though no window is spent, and had none.
    pub(super) fn lacks_credits(&self) -> bool {
        let required = self.error_code.as_deref() == Some("credits_required");
        self.is_rejected() && (required || self.is_bound_by_credits())
    }

    /// When the limit that refused the request lifts. A plain 429 is `rejected` too, with no reset.
    pub(super) fn spent_until(&self) -> Option<Timestamp> {
        if self.is_rejected() { self.binding.reset() } else { None }
    }

    /// The window of the plan that refused the request.
    pub(super) fn spent_window(&self) -> Option<Window> {
        Some(window(self.rate_limit_type.as_deref()?, 100.0)?.resetting(self.spent_until()?))
    }

    /// When the last of the full windows that `model` draws on resets.
    pub(super) fn reset_of_full_window(&self, model: &Scope) -> Option<Timestamp> {
        let applies = |window: &Window| model.models.iter().any(|name| window.scope.contains(name));
        let full = self.windows().into_iter().filter(|window| window.used_percent >= 100.0);
        full.filter(applies).filter_map(|window| window.resets_at).max()
    }

    pub(super) fn end_of_credit_period(&self) -> Option<Timestamp> {
        if self.is_bound_by_credits() {
            return self.binding.reset();
        }
        Timestamp::from_second(self.overage_resets_at?).ok()
    }

    pub(super) fn reading(&self) -> Quota {
        let mut quota = Quota::from_iter(self.windows());
        // A seat that pays by use sends these events too, with no window.
        if !quota.windows.is_empty() {
            quota.billing = Some(Billing::Plan);
        }
        if self.bills() {
            quota.bills_overage = Some(true);
        } else if let Some(status) = &self.overage_status {
            quota.bills_overage = Some(status != "rejected");
        }
        quota
    }

    pub(super) fn windows(&self) -> Vec<Window> {
        let mut levels = self.unified_windows.clone().unwrap_or_default();
        if let Some(key) = &self.rate_limit_type {
            let level = levels.entry(key.clone()).or_insert(self.binding);
            if self.spent_until().is_some() {
                *level = Level { utilization: Some(1.0), ..self.binding };
            }
        }
        levels.iter().filter_map(|(key, level)| level.window(key)).collect()
    }

    fn is_rejected(&self) -> bool {
        self.status.as_deref() == Some("rejected")
    }

    fn is_bound_by_credits(&self) -> bool {
        self.rate_limit_type.as_deref() == Some("overage")
    }
}

/// The family of models that `text` names.
pub(super) fn family(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    FAMILIES.into_iter().find(|family| text.contains(family))
}

pub(super) fn family_scope(family: &str) -> Scope {
    Scope::only([format!("*{family}*")])
}

/// The window with this key, unless it is one that does not limit the CLI's jobs.
pub(super) fn window(key: &str, percent: f64) -> Option<Window> {
    const WEEK: Duration = Duration::from_hours(7 * 24);
    Some(match key {
        "five_hour" => Window::new("5h", percent).lasting(Duration::from_hours(5)),
        "seven_day" => Window::new("7d", percent).lasting(WEEK),
        "seven_day_overage_included" => return window("seven_day_fable", percent),
        _ => {
            let family = family(key.strip_prefix("seven_day_")?)?;
            Window::new(format!("7d {family}"), percent).lasting(WEEK).only(family_scope(family))
        }
    })
}
