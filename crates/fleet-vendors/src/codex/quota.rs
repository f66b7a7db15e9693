//! A ChatGPT account's windows and spend controls.

use std::{collections::BTreeMap, time::Duration};

use fleet_core::{Billing, Quota, Scope, Window, time::length_label};
use jiff::Timestamp;
use serde::Deserialize;

/// The limit that every model draws on. Any other is some model's own.
const SHARED: &str = "codex";

/// The answer to `account/rateLimits/read`, and the content of `account/rateLimits/updated`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    ordinary_usage_allowed: Option<bool>,
    rate_limits: Limit,
    rate_limits_by_limit_id: Option<BTreeMap<String, Limit>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    limit_id: Option<String>,
    limit_name: Option<String>,
    primary: Option<Level>,
    secondary: Option<Level>,
    credits: Option<Credits>,
    plan_type: Option<String>,
    individual_limit: Option<SpendCap>,
    spend_control_reached: Option<bool>,
    rate_limit_reached_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpendCap {
    remaining_percent: f64,
    resets_at: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Level {
    used_percent: Option<f64>,
    window_duration_mins: Option<u32>,
    resets_at: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credits {
    has_credits: bool,
    unlimited: bool,
}

impl Report {
    /// The reading that a probe gives. Unlike an update it is whole, so what it lacks is telling.
    pub(super) fn reading(self) -> Quota {
        let mut quota = self.update();
        let main = &self.rate_limits;
        let has_windows = quota.windows.iter().any(|window| window.scope.is_everything());
        let by_use = main.plan_type.as_deref().is_some_and(|plan| plan.ends_with("_usage_based"));
        if by_use || !has_windows && main.has_credits() == Some(true) {
            let stopped = main.is_reached()
                || main.has_credits() == Some(false)
                || self.ordinary_usage_allowed == Some(false);
            quota.windows.push(main.spend_window(stopped));
            quota.billing = Some(Billing::Metered);
            // Its cap blocks, and there is no plan to go beyond.
            quota.bills_overage = Some(false);
        } else if has_windows {
            quota.billing = Some(Billing::Plan);
        } else {
            quota.problem = Some("codex reported neither windows nor credits".to_owned());
        }
        quota
    }

    /// The reading that a running job gives, which may leave anything out.
    pub(super) fn update(&self) -> Quota {
        let main = &self.rate_limits;
        let mut windows = main.windows(self.ordinary_usage_allowed == Some(false));
        for other in self.rate_limits_by_limit_id.iter().flat_map(BTreeMap::values) {
            if other.limit_id != main.limit_id {
                windows.extend(other.windows(false));
            }
        }
        // Bought credits are spent past 100% with no error and no switch.
        let bills_overage = if main.forbids_spending() { Some(false) } else { main.has_credits() };
        Quota { windows, bills_overage, plan: main.plan_type.clone(), ..Quota::default() }
    }
}

impl Limit {
    /// Its windows. The service's word that it is reached outranks their percentages.
    fn windows(&self, refused: bool) -> Vec<Window> {
        let slots = [("primary", &self.primary), ("secondary", &self.secondary)];
        let mut windows: Vec<_> =
            slots.iter().filter_map(|(slot, level)| self.window(slot, level.as_ref()?)).collect();
        let shows_room = windows.iter().all(|window| window.used_percent < 100.0);
        if (refused || self.is_reached())
            && shows_room
            && let Some(first) = windows.first_mut()
        {
            first.used_percent = 100.0;
        }
        windows
    }

    fn window(&self, slot: &str, level: &Level) -> Option<Window> {
        let minutes = level.window_duration_mins.filter(|&minutes| minutes > 0);
        // Either slot has held five hours, a week and a month.
        let label = minutes.map_or(slot.to_owned(), length_label);
        let mut window = Window::new(label, level.used_percent?)
            .lasting(minutes.map(|minutes| Duration::from_mins(minutes.into())))
            .resetting(level.resets_at.and_then(timestamp));
        if let Some(id) = self.limit_id.as_deref().filter(|&id| id != SHARED) {
            let model = self.limit_name.as_deref().unwrap_or(id);
            window.label = format!("{} {}", window.label, model.to_lowercase());
            window.scope = model_scope(model);
        }
        Some(window)
    }

    /// The cap of a seat that pays by use. It reads empty with no cap, so that a lifted one shows.
    fn spend_window(&self, stopped: bool) -> Window {
        let cap = self.individual_limit.as_ref();
        let used =
            if stopped { 100.0 } else { cap.map_or(0.0, |cap| 100.0 - cap.remaining_percent) };
        Window::new("spend", used).resetting(cap.and_then(|cap| timestamp(cap.resets_at?)))
    }

    fn has_credits(&self) -> Option<bool> {
        self.credits.as_ref().map(|credits| credits.has_credits || credits.unlimited)
    }

    fn is_reached(&self) -> bool {
        self.forbids_spending() || self.rate_limit_reached_type.is_some()
    }

    /// Whether a workspace's control has been reached, which credits do not get past.
    fn forbids_spending(&self) -> bool {
        let reached = self.rate_limit_reached_type.as_deref().unwrap_or_default();
        self.spend_control_reached == Some(true) || reached.starts_with("workspace_")
    }
}

fn timestamp(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

/// The models that a limit's name, such as `GPT-5.3-Codex-Spark`, stands for.
pub(super) fn model_scope(name: &str) -> Scope {
    Scope::only([format!("*{}*", name.to_lowercase().replace([' ', '_'], "*"))])
}
