//! Reads what `codexbar usage --format json` prints.

use std::time::Duration;

use fleet_core::{Quota, Window, text, time::length_label};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    primary: Option<Limit>,
    secondary: Option<Limit>,
    tertiary: Option<Limit>,
    updated_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    used_percent: f64,
    window_minutes: Option<u32>,
    resets_at: Option<Timestamp>,
    /// It only keeps a place in CodexBar's display, and was not measured.
    #[serde(default)]
    is_synthetic_placeholder: bool,
}

/// The reading in `output`, or what is wrong with it. `None` if it is not CodexBar's.
pub(super) fn reading(output: &str) -> Option<Result<Quota, String>> {
    let providers = match serde_json::from_str(output).ok()? {
        Value::Array(providers) => providers,
        one => vec![one],
    };
    let first = providers.first().filter(|first| first.get("windows").is_none())?;
    first.get("usage").or(first.get("provider"))?;
    Some(match &providers[..] {
        [only] => read(only),
        several => Err(format!(
            "printed {} readings; ask CodexBar for one provider and account",
            several.len()
        )),
    })
}

fn read(provider: &Value) -> Result<Quota, String> {
    if let Some(message) = provider["error"]["message"].as_str() {
        return Err(format!("printed an error: {}", text::last_words(message, 500)));
    }
    let usage = Usage::deserialize(&provider["usage"])
        .map_err(|error| format!("printed a `usage` that cannot be read: {error}"))?;
    let mut quota =
        Quota { as_of: usage.updated_at, source: Some("CodexBar".into()), ..Quota::default() };
    let limits =
        [("primary", usage.primary), ("secondary", usage.secondary), ("tertiary", usage.tertiary)];
    for (place, limit) in limits {
        let Some(limit) = limit.filter(|limit| !limit.is_synthetic_placeholder) else { continue };
        let minutes = limit.window_minutes.filter(|minutes| *minutes > 0);
        let is_free = |label: &String| quota.windows.iter().all(|window| window.label != *label);
        let label = minutes.map(length_label).filter(is_free).unwrap_or_else(|| place.to_owned());
        let length = minutes.map(|minutes| Duration::from_mins(minutes.into()));
        quota.windows.push(
            Window::new(label, limit.used_percent).resetting(limit.resets_at).lasting(length),
        );
    }
    Ok(quota)
}
