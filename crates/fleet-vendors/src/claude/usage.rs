//! The answer to `get_usage`: a plan's windows in percentages, and how old they are.

use std::{collections::BTreeMap, fs, path::Path};

use fleet_core::{Billing, Quota, Spend, Window};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::quota::{family, window};

/// The CLI answers from its cache for this long, while the service will not answer.
const CACHE_LIFE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Deserialize)]
pub(super) struct Report {
    subscription_type: Option<String>,
    /// Null when the service could not be read.
    rate_limits: Option<Readings>,
}

#[derive(Deserialize)]
struct Readings {
    limits: Option<Vec<Limit>>,
    model_scoped: Option<Vec<Limit>>,
    extra_usage: Option<ExtraUsage>,
    /// A key for each window, among others.
    #[serde(flatten)]
    named: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Limit {
    #[serde(default)]
    kind: String,
    display_name: Option<String>,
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

/// The CLI's copy of the service's last answer.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cache {
    fetched_at_ms: i64,
    utilization: Readings,
}

impl Report {
    /// The reading that this gives. `state_file` is where the CLI keeps its cache.
    pub(super) fn reading(self, state_file: &Path, now: Timestamp) -> Quota {
        let mut quota = Quota { plan: self.subscription_type, ..Quota::default() };
        let Some(readings) = self.rate_limits else {
            quota.problem = Some("claude could not read the plan's usage".to_owned());
            return quota;
        };
        quota.windows = readings.windows();
        quota.as_of = readings.as_of(Cache::read(state_file), now);
        if let Some(extra) = &readings.extra_usage {
            quota.bills_overage = extra.is_enabled;
            quota.on_demand = extra.spend();
        }
        if !quota.windows.is_empty() {
            quota.billing = Some(Billing::Plan);
        } else if quota.plan.as_deref() == Some("enterprise") && readings.extra_usage.is_some() {
            quota.billing = Some(Billing::Metered);
        } else {
            quota.problem = Some("claude reported none of the plan's windows".to_owned());
        }
        quota
    }
}

impl Readings {
    fn windows(&self) -> Vec<Window> {
        let mut by_label = BTreeMap::new();
        let listed = self.model_scoped.iter().chain(&self.limits).flatten();
        let listed = listed.filter_map(|limit| limit.window(&limit.key()?));
        for window in self.named_windows().chain(listed) {
            by_label.insert(window.label.clone(), window);
        }
        by_label.into_values().collect()
    }

    fn named_windows(&self) -> impl Iterator<Item = Window> {
        self.named.iter().filter_map(|(key, value)| Limit::deserialize(value).ok()?.window(key))
    }

    /// When these figures were true, or `None` if that is now.
    ///
    /// The answer does not say where it came from, so it is compared with the cache.
    fn as_of(&self, cache: Option<Cache>, now: Timestamp) -> Option<Timestamp> {
        let earliest = now - CACHE_LIFE;
        if let Some(cache) = cache
            && cache.utilization.named_windows().eq(self.named_windows())
            && let Ok(fetched_at) = Timestamp::from_millisecond(cache.fetched_at_ms)
            && (earliest..=now).contains(&fetched_at)
        {
            return Some(fetched_at);
        }
        // An answer that stands in for the service's has no `limits`.
        if self.limits.is_some() { None } else { Some(earliest) }
    }
}

impl Limit {
    fn window(&self, key: &str) -> Option<Window> {
        Some(window(key, self.percent?)?.resetting(self.resets_at))
    }

    /// The key that a listed window would have as a named one.
    fn key(&self) -> Option<String> {
        let model = match self.kind.as_str() {
            "session" => return Some("five_hour".to_owned()),
            "weekly_all" => return Some("seven_day".to_owned()),
            "weekly_scoped" => self.scope["model"]["display_name"].as_str()?,
            _ => self.display_name.as_deref()?,
        };
        Some(format!("seven_day_{}", family(model)?))
    }
}

impl ExtraUsage {
    fn spend(&self) -> Option<Spend> {
        if self.currency.as_deref().is_some_and(|currency| currency != "USD") {
            return None;
        }
        let dollars = |minor: f64| minor / 10_f64.powi(self.decimal_places.unwrap_or(2));
        let used_usd = dollars(self.used_credits?);
        Some(Spend { used_usd, limit_usd: self.monthly_limit.map(dollars) })
    }
}

impl Cache {
    fn read(state_file: &Path) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct State {
            cached_usage_utilization: Cache,
        }
        let state: State = serde_json::from_slice(&fs::read(state_file).ok()?).ok()?;
        Some(state.cached_usage_utilization)
    }
}
