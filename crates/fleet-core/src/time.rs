//! Durations as people write and read them, and arithmetic on instants that cannot overflow.

use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime, civil::Time};

/// Reads `90s`, `10m`, `6h`, `2d`, `1h30m` or `0`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    // humantime reads `M` as months, which nobody who types `10M` here means.
    humantime::parse_duration(&text.trim().to_lowercase())
        .map(|duration| duration.min(CENTURY))
        .map_err(|_| format!("`{text}` is not a duration; write it like 90s, 10m, 6h or 2d"))
}

/// Reads `8:00` or `18:30`.
pub(crate) fn parse_clock(text: &str) -> Option<Time> {
    let (hour, minute) = text.split_once(':')?;
    let are_digits = hour.bytes().chain(minute.bytes()).all(|byte| byte.is_ascii_digit());
    if !are_digits || hour.len() > 2 || minute.len() != 2 {
        return None;
    }
    Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok()
}

/// A duration in its two largest units, such as `3h 12m`.
pub fn approximate(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |major: u64, unit: char, minor: u64, minor_unit: char| match minor {
        0 => format!("{major}{unit}"),
        _ => format!("{major}{unit} {minor}{minor_unit}"),
    };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, 'm', seconds % 60, 's'),
        3600..86400 => pair(seconds / 3600, 'h', seconds / 60 % 60, 'm'),
        _ => pair(seconds / 86400, 'd', seconds / 3600 % 24, 'h'),
    }
}

/// The label of a window that lasts this many minutes, such as `5h` or `7d`.
pub fn length_label(minutes: u32) -> String {
    match minutes {
        _ if minutes.is_multiple_of(24 * 60) => format!("{}d", minutes / (24 * 60)),
        _ if minutes.is_multiple_of(60) => format!("{}h", minutes / 60),
        _ => format!("{minutes}m"),
    }
}

/// An instant as a person in `now`'s zone would say it: `17:00`, `17:00:05` if it is within a
/// minute, or `Jan 11 00:27` if it is not today.
pub fn moment(at: Timestamp, now: &ZonedDateTime) -> String {
    let imminent = at.duration_since(now.timestamp()).unsigned_abs() < Duration::from_mins(1);
    let at = at.to_zoned_datetime(now.time_zone().clone());
    let format = if imminent {
        "%H:%M:%S"
    } else if at.date() == now.date() {
        "%H:%M"
    } else {
        "%b %-d %H:%M"
    };
    at.strftime(format).to_string()
}

/// The time from `start` to `end`, or zero if `end` is earlier.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// `duration` after `start`, or the end of time.
pub fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// For `#[serde(with)]` on an `Option<Duration>` that is written like `10m`.
pub mod written {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
    use serde_json::Value;

    /// Writes the duration as text.
    pub fn serialize<S: Serializer>(value: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        value.map(|duration| humantime::format_duration(duration).to_string()).serialize(to)
    }

    /// Reads the duration from text.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        let text = match Value::deserialize(from)? {
            Value::Null => return Ok(None),
            Value::String(text) => text,
            other => other.to_string(),
        };
        super::parse_duration(&text).map(Some).map_err(D::Error::custom)
    }
}
