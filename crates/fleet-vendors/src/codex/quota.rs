//! A ChatGPT plan's windows.

use std::{collections::BTreeMap, time::Duration};

use fleet_core::{Billing, Quota, Scope, Window};
use jiff::Timestamp;
use serde::Deserialize;

/// The limit that every model draws on. Any other is some model's own.
const SHARED: &str = "codex";

/// The answer to `account/rateLimits/read`, and the content of `account/rateLimits/updated`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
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

impl Limit {
    fn windows(&self) -> impl Iterator<Item = Window> {
        let own_id = self.limit_id.as_deref().filter(|&id| id != SHARED);
        let model = own_id.map(|id| self.limit_name.as_deref().unwrap_or(id));
        let slots = [("primary", &self.primary), ("secondary", &self.secondary)];
        slots.into_iter().filter_map(move |(slot, level)| {
            let level = level.as_ref()?;
            let minutes = level.window_duration_mins.filter(|&minutes| minutes > 0);
            // Either slot has held five hours, a week and a month.
            let length = minutes.map_or(slot.to_owned(), length_label);
            let label =
                model.map_or(length.clone(), |model| format!("{length} {}", model.to_lowercase()));
            let window = Window::new(label, level.used_percent?)
                .lasting(minutes.map(|minutes| Duration::from_mins(minutes.into())))
                .resetting(level.resets_at.and_then(|at| Timestamp::from_second(at).ok()));
            Some(window.only(model.map(model_scope).unwrap_or_default()))
        })
    }
}

impl From<Report> for Quota {
    fn from(Report { rate_limits: main, rate_limits_by_limit_id: all }: Report) -> Self {
        let others = all.iter().flat_map(BTreeMap::values).filter(|l| l.limit_id != main.limit_id);
        Self {
            billing: Some(Billing::Plan),
            // Bought credits are spent past 100% with no error and no switch.
            bills_overage: main
                .credits
                .as_ref()
                .map(|credits| credits.has_credits || credits.unlimited),
            plan: main.plan_type.clone(),
            ..main.windows().chain(others.flat_map(Limit::windows)).collect()
        }
    }
}

/// The models that a limit's name, such as `GPT-5.3-Codex-Spark`, stands for.
pub(super) fn model_scope(name: &str) -> Scope {
    Scope::only([format!("*{}*", name.to_lowercase().replace([' ', '_'], "*"))])
}

fn length_label(minutes: u32) -> String {
    match minutes {
        _ if minutes.is_multiple_of(24 * 60) => format!("{}d", minutes / (24 * 60)),
        _ if minutes.is_multiple_of(60) => format!("{}h", minutes / 60),
        _ => format!("{minutes}m"),
    }
}
