//! Hours that come round each week, such as `Mon-Fri 09:00-18:00`.

use std::{ops::Range, str::FromStr};

use jiff::{
    Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};

use crate::time::parse_clock;

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The same hours on some days of each week, written like `Mon-Fri 09:00-18:00`,
/// `Sat,Sun 22:00-02:00` or, for every day, `09:00-18:00`.
///
/// Hours that cross midnight belong to the day on which they begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hours {
    /// From Monday.
    days: [bool; 7],
    start: Time,
    end: Time,
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(&text.trim().to_lowercase()).ok_or_else(|| {
            format!("cannot read `{text}` as hours; write them like \"Mon-Fri 09:00-18:00\"")
        })
    }
}

impl Hours {
    /// The stretch that holds `now`, or else the next one.
    pub(super) fn next(&self, now: Timestamp, zone: &TimeZone) -> Option<Range<Timestamp>> {
        let yesterday = zone.to_datetime(now).date().yesterday().ok();
        // Two weeks, since the clocks may skip one week's only stretch.
        let dates = std::iter::successors(yesterday, |date| date.tomorrow().ok()).take(16);
        let mut stretches = dates.filter_map(|date| self.on(date, zone));
        stretches.find(|stretch| stretch.end > now && !stretch.is_empty())
    }

    fn on(&self, date: Date, zone: &TimeZone) -> Option<Range<Timestamp>> {
        if !self.days[date.weekday().to_monday_zero_offset() as usize] {
            return None;
        }
        let last_date = if self.end > self.start { date } else { date.tomorrow().ok()? };
        let start = zone.to_timestamp(date.to_datetime(self.start)).ok()?;
        // Where the clocks go back and show the end twice, the hours last until the second time.
        let end = zone.to_ambiguous_timestamp(last_date.to_datetime(self.end)).later().ok()?;
        Some(start..end)
    }
}

fn parse(text: &str) -> Option<Hours> {
    let (days, times) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
    let (start, end) = times.split_once('-')?;
    let start = parse_clock(start.trim())?;
    let end = end.trim();
    let end = match end {
        "24:00" => Time::midnight(),
        // The same time twice could mean all day or never.
        _ => parse_clock(end).filter(|end| *end != start)?,
    };
    let days = if days.is_empty() { [true; 7] } else { parse_days(days)? };
    Some(Hours { days, start, end })
}

fn parse_days(text: &str) -> Option<[bool; 7]> {
    let day = |name: &str| {
        let name = name.trim();
        DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name))
    };
    let mut days = [false; 7];
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first = day(first)?;
        let last = day(last)?;
        for step in 0..=(last + 7 - first) % 7 {
            days[(first + step) % 7] = true;
        }
    }
    Some(days)
}
