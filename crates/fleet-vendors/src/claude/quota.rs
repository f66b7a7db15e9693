//! A plan's windows. A running job gives them as fractions, and `get_usage` as percentages.

use std::{collections::BTreeMap, time::Duration};

use fleet_core::{Billing, Quota, Scope, Spend, Window};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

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
    is_using_overage: Option<bool>,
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
    pub(super) fn bills(&self) -> bool {
        self.is_using_overage == Some(true)
    }

    /// Whether a window is spent. A plain 429 is `rejected` too, but has no reset.
    pub(super) fn spent(&self) -> bool {
        self.status.as_deref() == Some("rejected") && self.reset().is_some()
    }

    pub(super) fn reset(&self) -> Option<Timestamp> {
        self.binding.reset()
    }

    /// The models that the binding window concerns.
    pub(super) fn scope(&self) -> Option<Scope> {
        Some(window(self.rate_limit_type.as_deref()?, 0.0)?.scope)
    }

    pub(super) fn reading(&self) -> Quota {
        let mut levels = self.unified_windows.clone().unwrap_or_default();
        if let Some(key) = &self.rate_limit_type {
            let level = levels.entry(key.clone()).or_insert(self.binding);
            if self.spent() {
                *level = Level { utilization: Some(1.0), ..self.binding };
            }
        }
        let overage_allowed = self.overage_status.as_deref().map(|status| status != "rejected");
        Quota {
            billing: Some(Billing::Plan),
            bills_overage: self.bills().then_some(true).or(overage_allowed),
            ..levels.iter().filter_map(|(key, level)| level.window(key)).collect()
        }
    }
}

/// The answer to `get_usage`.
#[derive(Deserialize)]
pub(super) struct Report {
    subscription_type: Option<String>,
    /// Null when the service could not be read.
    rate_limits: Option<Readings>,
}

#[derive(Default, Deserialize)]
struct Readings {
    limits: Option<Vec<Limit>>,
    extra_usage: Option<ExtraUsage>,
    /// The older form: a key for each window, among others.
    #[serde(flatten)]
    named: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Limit {
    #[serde(default)]
    kind: String,
    #[serde(alias = "utilization")]
    percent: Option<f64>,
    resets_at: Option<Timestamp>,
    #[serde(default)]
    scope: Value,
}

#[derive(Deserialize)]
struct ExtraUsage {
    is_enabled: Option<bool>,
    monthly_limit: Option<f64>,
    used_credits: Option<f64>,
    currency: Option<String>,
    decimal_places: Option<i32>,
}

impl Limit {
    fn window(&self, key: &str) -> Option<Window> {
        Some(window(key, self.percent?)?.resetting(self.resets_at))
    }

    /// The window's key in the older form.
    fn key(&self) -> Option<String> {
        let model = self.scope["model"]["display_name"].as_str().and_then(family);
        match self.kind.as_str() {
            "session" => Some("five_hour".to_owned()),
            "weekly_all" => Some("seven_day".to_owned()),
            "weekly_scoped" => Some(format!("seven_day_{}", model?)),
            _ => None,
        }
    }
}

impl ExtraUsage {
    fn spend(&self) -> Option<Spend> {
        let dollars = |minor: f64| minor / 10_f64.powi(self.decimal_places.unwrap_or(2));
        let used =
            self.used_credits.filter(|_| self.currency.as_deref().is_none_or(|c| c == "USD"));
        Some(Spend { used_usd: dollars(used?), limit_usd: self.monthly_limit.map(dollars) })
    }
}

impl From<Report> for Quota {
    fn from(report: Report) -> Self {
        let Readings { limits, extra_usage, named } = report.rate_limits.unwrap_or_default();
        let older = named.iter().filter_map(|(key, v)| Limit::deserialize(v).ok()?.window(key));
        let newer = limits.iter().flatten().filter_map(|limit| limit.window(&limit.key()?));
        let by_label: BTreeMap<_, _> = older.chain(newer).map(|w| (w.label.clone(), w)).collect();
        Self {
            plan: report.subscription_type,
            bills_overage: extra_usage.as_ref().and_then(|extra| extra.is_enabled),
            on_demand: extra_usage.and_then(|extra| extra.spend()),
            ..by_label.into_values().collect()
        }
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
fn window(key: &str, percent: f64) -> Option<Window> {
    const WEEK: Duration = Duration::from_hours(7 * 24);
    Some(match key {
        "five_hour" => Window::new("5h", percent).lasting(Duration::from_hours(5)),
        "seven_day" => Window::new("7d", percent).lasting(WEEK),
        _ => {
            let family = family(key.strip_prefix("seven_day_")?)?;
            Window::new(format!("7d {family}"), percent).lasting(WEEK).only(family_scope(family))
        }
    })
}
