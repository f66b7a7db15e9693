//! Any `--by` reads back as it is shown, and any `reserve` hours come round within two weeks.
#![no_main]

use std::time::Duration;

use fleet_core::batch::By;
use jiff::{Timestamp, tz::TimeZone};

#[path = "../../crates/fleet-core/src/schedule/hours.rs"]
mod hours;
#[allow(dead_code)]
#[path = "../../crates/fleet-core/src/time.rs"]
mod time;

/// The end of a year, and an hour before the clocks go forward and back.
const TIMES: [&str; 3] = ["2026-12-31T23:59:30Z", "2027-03-14T06:00:00Z", "2027-11-07T05:00:00Z"];
const DAY: Duration = Duration::from_hours(24);

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (by, hours) = (text.parse::<By>(), text.parse::<hours::Hours>());
    if by.is_err() && hours.is_err() {
        return;
    }
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    for now in TIMES.map(|time| time.parse::<Timestamp>().unwrap()) {
        if let Ok(by) = by {
            assert_eq!(by.to_string().parse(), Ok(by));
            let Some(at) = by.instant(now, || zone.clone()) else { continue };
            assert!(!time::moment(at, &now.to_zoned_datetime(zone.clone())).is_empty());
            if let By::Clock(_) = by {
                assert!(at > now && time::between(now, at) <= DAY + Duration::from_hours(1));
            }
        }
        if let Ok(hours) = hours {
            let next = hours.next(now, &zone).expect("hours that come round");
            assert!(next.end > now && time::between(now, next.start) <= 14 * DAY);
            assert!(time::between(next.start, next.end) <= DAY + Duration::from_hours(1));
        }
    }
});
