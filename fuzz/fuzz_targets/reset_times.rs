//! Any message gives no reset or one that can be shown, whatever the date and the zone.
#![no_main]

use jiff::{Timestamp, tz::TimeZone};

/// The end of a year, a leap day, and an hour before the clocks change.
const TIMES: [&str; 3] = ["2026-12-31T23:59:30Z", "2028-02-29T12:00:00Z", "2027-03-14T06:00:00Z"];

libfuzzer_sys::fuzz_target!(|message: &str| {
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    for now in TIMES.map(|time| time.parse::<Timestamp>().unwrap()) {
        if let Some(reset) = fleet_vendors::reset::parse(message, now, &zone) {
            let now = now.to_zoned_datetime(zone.clone());
            assert!(!fleet::internal::time::moment(reset, &now).is_empty());
        }
    }
});
