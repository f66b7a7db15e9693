//! When a batch is wanted, as a person says it.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{
    Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};
use serde::Deserialize;

use crate::time::{after, parse_clock, parse_duration};

/// When a batch is wanted. It is written `08:00`, `8h`, `2027-01-15 08:00`, `2027-01-15T08:00Z` or
/// `none`, and a [`Duration`] or a [`Timestamp`] converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum By {
    /// There is no deadline, whatever the config says, so the batch is as quick as it can be.
    None,
    /// This long after it begins.
    In(Duration),
    /// When the local clock next shows this.
    Clock(Time),
    /// At this local date and time.
    Local(DateTime),
    /// At this instant.
    At(Timestamp),
}

impl By {
    /// The instant that it means for a batch that begins `now`. `zone` is asked only if it matters.
    pub fn instant(self, now: Timestamp, zone: impl FnOnce() -> TimeZone) -> Option<Timestamp> {
        let local = |zone: &TimeZone, at| zone.to_timestamp(at).unwrap_or(Timestamp::MAX);
        match self {
            Self::None => None,
            Self::In(duration) => Some(after(now, duration)),
            Self::At(instant) => Some(instant),
            Self::Local(at) => Some(local(&zone(), at)),
            Self::Clock(time) => {
                let zone = zone();
                let today = zone.to_datetime(now).date();
                let dates = [today, today.tomorrow().unwrap_or(today)];
                let [today, tomorrow] = dates.map(|date| local(&zone, date.to_datetime(time)));
                Some(if today > now { today } else { tomorrow })
            }
        }
    }
}

impl FromStr for By {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim();
        // A date alone could mean its start or its end.
        let by = if word.eq_ignore_ascii_case("none") {
            Some(Self::None)
        } else if word.contains(':') {
            // The local form would also take an offset, and ignore it.
            let instant = || word.parse().ok().map(Self::At);
            let local =
                || if word.contains('[') { None } else { word.parse().ok().map(Self::Local) };
            parse_clock(word).map(Self::Clock).or_else(instant).or_else(local)
        } else {
            parse_duration(word).ok().map(Self::In)
        };
        by.ok_or_else(|| {
            format!("`{text}` is not a deadline; write it like 08:00, 8h, 2027-01-15T08:00 or none")
        })
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::In(duration) => write!(f, "{}", humantime::format_duration(*duration)),
            Self::Clock(time) => write!(f, "{}", time.strftime("%H:%M")),
            Self::Local(at) => write!(f, "{at}"),
            Self::At(instant) => write!(f, "{instant}"),
        }
    }
}

impl From<Duration> for By {
    fn from(duration: Duration) -> Self {
        Self::In(duration)
    }
}

impl From<Timestamp> for By {
    fn from(instant: Timestamp) -> Self {
        Self::At(instant)
    }
}

impl TryFrom<String> for By {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
