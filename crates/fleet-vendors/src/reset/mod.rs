//! Finds the time at which a limit lifts in a vendor's message.

mod zone;

use std::{sync::LazyLock, time::Duration};

use fleet_core::time::after;
use jiff::{
    Timestamp,
    civil::{Date, Time, Weekday},
    tz::TimeZone,
};
use regex_lite::{Captures, Regex};

const MONTHS: &str = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";
const WEEKDAYS: &str = "mon|tue|wed|thu|fri|sat|sun";
/// Messages round to the minute, so a time this recently past is the one meant, not tomorrow's.
const JUST_PASSED: Duration = Duration::from_mins(2);

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let amount = r"(\d+(?:\.\d+)?) ?(ms|d|h|m|s)(?:ays?|ours?|rs?|inutes?|ins?|econds?|ecs?)?";
    Patterns {
        epoch: pattern(r"\|(\d{10})\b"),
        delay: pattern(&format!(
            r"(?:(?:resets?|again|retry) (?:in|after)|wait) ((?:{amount}(?:,? and |,? )?)+)\b"
        )),
        amount: pattern(amount),
        lead: pattern(
            r"\bresets\b|\breset(?: at\b| on\b|:)|\b(?:will|to) reset\b|try again at|regain access|cycle ends|重置",
        ),
        instant: pattern(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(?:Z|[+-]\d\d:?\d\d)"),
        iso_date: pattern(r"(\d{4})-(\d\d)-(\d\d)"),
        us_date: pattern(r"\b(\d\d?)/(\d\d?)/(\d{4})"),
        named_date: pattern(&format!(
            r"\b({MONTHS})[a-z]*\.? (\d\d?)(?:st|nd|rd|th)?\b(?:,? (\d{{4}})\b)?"
        )),
        weekday: pattern(&format!(r"\b({WEEKDAYS})(?:day|sday|nesday|rsday|urday)?\b")),
        time: pattern(r"(\d\d?)(?::(\d\d)(?::(\d\d))?(?:\W{0,3}([ap])\.?m\b)?|\s?([ap])\.?m\b)"),
    }
});

struct Patterns {
    epoch: Regex,
    delay: Regex,
    amount: Regex,
    lead: Regex,
    instant: Regex,
    iso_date: Regex,
    us_date: Regex,
    named_date: Regex,
    weekday: Regex,
    time: Regex,
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("a valid pattern")
}

/// The reset that `message` states.
///
/// A time with no zone is in `zone`. One with no date, or a date with no year, is the next such
/// after `now`. An abbreviation with several meanings, such as `CST`, has the one that it has in
/// `zone`, or else the one that makes the reset latest.
///
/// ```
/// # use jiff::{Timestamp, tz::TimeZone};
/// let now: Timestamp = "2027-01-05T04:00:00Z".parse().unwrap();
/// let reset = fleet_vendors::reset::parse("resets 2:30am (America/New_York)", now, &TimeZone::UTC);
/// assert_eq!(reset, "2027-01-05T07:30:00Z".parse().ok());
/// ```
pub fn parse(message: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    if let Some(epoch) = PATTERNS.epoch.captures(message) {
        return Timestamp::from_second(number(&epoch, 1)?).ok();
    }
    if let Some(delay) = PATTERNS.delay.captures(message) {
        return Some(after(now, duration(&delay[1])?));
    }
    let lead = PATTERNS.lead.find(message)?;
    // In Chinese the verb follows the time.
    let stated = if lead.as_str().is_ascii() { &message[lead.end()..] } else { message };
    on_calendar(stated.lines().next()?, now, zone)
}

fn duration(text: &str) -> Option<Duration> {
    let seconds = PATTERNS.amount.captures_iter(text).map(|amount| {
        let unit = match amount[2].to_lowercase().as_str() {
            "d" => 86400.0,
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        Some(number::<f64>(&amount, 1)? * unit)
    });
    Duration::try_from_secs_f64(seconds.sum::<Option<f64>>()?).ok()
}

fn on_calendar(text: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    if let Some(instant) = PATTERNS.instant.find(text) {
        return instant.as_str().parse().ok();
    }
    let parts = [&PATTERNS.time, &PATTERNS.iso_date, &PATTERNS.us_date, &PATTERNS.named_date];
    let end = parts.iter().find_map(|part| part.find(text)).map_or(text.len(), |part| part.end());
    let zones = zone::candidates(text, &text[end..], now, local);
    // The latest, so that a wrong guess never lifts a hold early.
    zones.iter().filter_map(|zone| in_zone(text, now, zone)).max()
}

fn in_zone(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let time = PATTERNS.time.captures(text).and_then(|found| time_of_day(&found));
    let on = |date: Date| zone.to_timestamp(date.to_datetime(time.unwrap_or_default())).ok();
    let today = zone.to_datetime(now).date();
    let still_ahead = |at: &Timestamp| after(*at, JUST_PASSED) > now;

    if let Some(date) = PATTERNS.iso_date.captures(text) {
        return on(Date::new(number(&date, 1)?, number(&date, 2)?, number(&date, 3)?).ok()?);
    }
    if let Some(date) = PATTERNS.us_date.captures(text) {
        return on(Date::new(number(&date, 3)?, number(&date, 1)?, number(&date, 2)?).ok()?);
    }
    if let Some(date) = PATTERNS.named_date.captures(text) {
        let (month, day) = (position(MONTHS, &date[1])? + 1, number(&date, 2)?);
        let in_year = |year| Date::new(year, month, day).ok();
        return on(match number(&date, 3) {
            Some(year) => in_year(year)?,
            None => {
                let yesterday = today.yesterday().ok()?;
                (yesterday.year()..=today.year() + 1)
                    .filter_map(in_year)
                    .find(|d| *d >= yesterday)?
            }
        });
    }
    let weekday = PATTERNS
        .weekday
        .captures(text)
        .and_then(|name| Weekday::from_monday_zero_offset(position(WEEKDAYS, &name[1])?).ok());
    if time.is_none() && weekday.is_none() {
        return None;
    }
    std::iter::successors(today.yesterday().ok(), |date| date.tomorrow().ok())
        .take(9)
        .filter(|date| weekday.is_none_or(|weekday| date.weekday() == weekday))
        .filter_map(on)
        .find(still_ahead)
}

fn time_of_day(found: &Captures) -> Option<Time> {
    let hour: i8 = number(found, 1)?;
    let hour = match found.get(4).or(found.get(5)).map(|half| half.as_str()) {
        Some("a" | "A") => hour % 12,
        Some(_) => hour % 12 + 12,
        None => hour,
    };
    Time::new(hour, number(found, 2).unwrap_or(0), number(found, 3).unwrap_or(0), 0).ok()
}

fn number<T: std::str::FromStr>(found: &Captures, group: usize) -> Option<T> {
    found.get(group)?.as_str().parse().ok()
}

fn position(names: &str, name: &str) -> Option<i8> {
    names.split('|').position(|known| known.eq_ignore_ascii_case(name))?.try_into().ok()
}
