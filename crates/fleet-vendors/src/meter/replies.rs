//! Each provider's reply, as a reading.
//!
//! A limit that cannot be read spoils the whole reply, since the others would pass for all there are.

use std::time::Duration;

use fleet_core::{Balance, Billing, Quota, Spend, Window, text, time::length_label};
use jiff::{Timestamp, ToSpan, tz::TimeZone};
use serde_json::Value;

const HOUR: u32 = 60;
const DAY: u32 = 24 * HOUR;
const WEEK: u32 = 7 * DAY;
const MONTH: u32 = 30 * DAY;

/// The words in which GLM and MiniMax say that a key has no plan. GLM's code for that is one that
/// all its errors share.
const NO_PLAN: [&str; 2] = ["当前用户不存在coding plan", "no active token plan"];

/// Why a reply has no figures.
pub(super) enum Unread {
    /// The key works, and pays by use.
    NoPlan,
    BadKey,
    /// Some other error, in the provider's words.
    Error(String),
    UnknownForm,
}

type Reading = Result<Quota, Unread>;

pub(super) fn glm(reply: &Value, _: Timestamp) -> Reading {
    if reply["success"] == false {
        return Err(error(&reply["code"], &reply["msg"], &[401, 1000, 1001, 1002, 1003, 1004]));
    }
    // The other type counts searches, and holds up no job.
    let gates = |limit: &&Value| limit["type"] == "TOKENS_LIMIT" || limit["type"] == "CREDIT_LIMIT";
    plan(items(&reply["data"]["limits"]).filter(gates).map(|limit| {
        let unit = match limit["unit"].as_u64()? {
            1 => DAY,
            3 => HOUR,
            5 => 1,
            6 => WEEK,
            _ => return None,
        };
        let minutes = unit.checked_mul(number(&limit["number"])? as u32)?;
        window(minutes, number(&limit["percentage"])?, &limit["nextResetTime"])
    }))
}

pub(super) fn minimax(reply: &Value, _: Timestamp) -> Reading {
    const NO_SUCH_LIMIT: u32 = 3;
    let status = &reply["base_resp"];
    if number(&status["status_code"]).is_some_and(|code| code != 0.0) {
        return Err(error(&status["status_code"], &status["status_msg"], &[1004, 2049]));
    }
    let row = items(&reply["model_remains"]).find(|row| row["model_name"] == "general");
    let row = row.ok_or(Unread::UnknownForm)?;
    let span = instant(&row["start_time"]).zip(instant(&row["end_time"]));
    let interval =
        span.and_then(|(start, end)| end.duration_since(start).as_mins().try_into().ok());
    let limits = [
        ("interval", interval.unwrap_or(5 * HOUR), "end_time"),
        ("weekly", WEEK, "weekly_end_time"),
    ];
    let applies = |name: &str| row[format!("current_{name}_status")] != NO_SUCH_LIMIT;
    plan(limits.into_iter().filter(|(name, ..)| applies(name)).map(|(name, minutes, end)| {
        let left = number(&row[format!("current_{name}_remaining_percent")])?;
        window(minutes, 100.0 - left, &row[end])
    }))
}

/// A plan has counts, or shares in `usages`, or both.
pub(super) fn kimi(reply: &Value, _: Timestamp) -> Reading {
    let counted = |minutes: u32, counts: &Value| {
        let limit = number(&counts["limit"]).filter(|limit| *limit > 0.0)?;
        let used =
            number(&counts["used"]).or_else(|| Some(limit - number(&counts["remaining"])?))?;
        window(minutes, 100.0 * used / limit, &counts["resetTime"])
    };
    let mut windows = Vec::from_iter(items(&reply["limits"]).map(|limit| {
        let unit = match limit["window"]["timeUnit"].as_str()? {
            "TIME_UNIT_MINUTE" => 1,
            "TIME_UNIT_HOUR" => HOUR,
            "TIME_UNIT_DAY" => DAY,
            _ => return None,
        };
        counted(unit.checked_mul(number(&limit["window"]["duration"])? as u32)?, &limit["detail"])
    }));
    windows.extend(present(&reply["usage"]).map(|counts| counted(WEEK, counts)));
    for (name, minutes) in
        [("limit_5h", 5 * HOUR), ("limit_7d", WEEK), ("limit_month_total", MONTH)]
    {
        let share = |pool: &Value| {
            window(minutes, 100.0 * number(&pool["used_ratio"])?, &pool["reset_time"])
        };
        windows.extend(present(&reply["usages"][name]).map(share));
    }
    plan(windows)
}

pub(super) fn opencode_go(reply: &Value, _: Timestamp) -> Reading {
    let limits = [("rolling", 5 * HOUR), ("weekly", WEEK), ("monthly", MONTH)];
    plan(limits.into_iter().filter_map(|(name, minutes)| {
        let read = |limit: &Value| window(minutes, number(&limit["percent"])?, &limit["resetsAt"]);
        present(&reply["usage"][name]).map(read)
    }))
}

pub(super) fn deepseek(reply: &Value, _: Timestamp) -> Reading {
    let has_money = reply["is_available"].as_bool().ok_or(Unread::UnknownForm)?;
    let balances = items(&reply["balance_infos"]).filter_map(|info| {
        let currency = text::clip(info["currency"].as_str()?, 8);
        Some(Balance { amount: number(&info["total_balance"])?, currency })
    });
    // It lists each currency, though an account pays in one.
    let balance = balances.max_by(|a, b| a.amount.total_cmp(&b.amount));
    let mut quota = Quota { billing: Some(Billing::Metered), balance, ..Quota::default() };
    if !has_money {
        quota.windows.push(Window::new("balance", 100.0));
    }
    Ok(quota)
}

pub(super) fn openrouter(reply: &Value, now: Timestamp) -> Reading {
    let key = &reply["data"];
    let mut quota = Quota { billing: Some(Billing::Metered), ..Quota::default() };
    if key.get("limit").ok_or(Unread::UnknownForm)?.is_null() {
        quota.on_demand = number(&key["usage"]).map(|used_usd| Spend { used_usd, limit_usd: None });
        return Ok(quota);
    }
    let figures = number(&key["limit"]).zip(number(&key["limit_remaining"]));
    let (limit, left) = figures.ok_or(Unread::UnknownForm)?;
    let used_usd = (limit - left).clamp(0.0, f64::MAX);
    let percent = if limit > 0.0 { 100.0 * used_usd / limit } else { 100.0 };
    let reset = key["limit_reset"].as_str().and_then(|period| next_period(period, now));
    quota.windows.push(Window::new("key limit", percent).resetting(reset));
    quota.on_demand = Some(Spend { used_usd, limit_usd: Some(limit) });
    Ok(quota)
}

/// OpenRouter's periods begin at midnight UTC, and its weeks on Monday.
fn next_period(period: &str, now: Timestamp) -> Option<Timestamp> {
    let today = TimeZone::UTC.to_datetime(now).date();
    let day = match period {
        "daily" => today.tomorrow(),
        "weekly" => today.checked_add((7 - today.weekday().to_monday_zero_offset()).days()),
        "monthly" => today.last_of_month().tomorrow(),
        _ => return None,
    };
    TimeZone::UTC.to_timestamp(day.ok()?.at(0, 0, 0, 0)).ok()
}

/// An error that came under HTTP 200.
fn error(code: &Value, message: &Value, key_codes: &[u16]) -> Unread {
    let message = message.as_str().unwrap_or_default();
    let words = message.to_lowercase();
    let is_key_code = key_codes.iter().any(|&known| number(code) == Some(known.into()));
    if is_key_code || words.contains("invalid api key") {
        Unread::BadKey
    } else if NO_PLAN.iter().any(|phrase| words.contains(phrase)) {
        Unread::NoPlan
    } else {
        Unread::Error(text::last_words(message, 300).to_owned())
    }
}

/// A plan with these windows. Of two with the same length, the fuller one counts.
fn plan(windows: impl IntoIterator<Item = Option<Window>>) -> Reading {
    let windows = Option::<Vec<Window>>::from_iter(windows).filter(|windows| !windows.is_empty());
    let mut windows = windows.ok_or(Unread::UnknownForm)?;
    windows.sort_by(|a, b| {
        a.length_s.cmp(&b.length_s).then(b.used_percent.total_cmp(&a.used_percent))
    });
    windows.dedup_by_key(|window| window.length_s);
    Ok(Quota { windows, billing: Some(Billing::Plan), ..Quota::default() })
}

fn window(minutes: u32, used_percent: f64, reset: &Value) -> Option<Window> {
    let window = Window::new(length_label(minutes), used_percent).resetting(instant(reset));
    (minutes > 0).then(|| window.lasting(Duration::from_mins(minutes.into())))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn present(value: &Value) -> Option<&Value> {
    (!value.is_null()).then_some(value)
}

/// A number, which may be written as text.
fn number(value: &Value) -> Option<f64> {
    let written = || value.as_str()?.trim().parse::<f64>().ok();
    value.as_f64().or_else(written).filter(|number| number.is_finite())
}

/// A time, as text or in milliseconds since the epoch.
fn instant(value: &Value) -> Option<Timestamp> {
    match number(value) {
        Some(milliseconds) if milliseconds > 0.0 => {
            Timestamp::from_millisecond(milliseconds as i64).ok()
        }
        _ => value.as_str()?.parse().ok(),
    }
}
