use fleet_vendors::reset;
use jiff::{Timestamp, tz::TimeZone};

/// Tuesday noon in Taipei, where the program runs; 23:00 on Monday in New York.
const NOW: &str = "2027-01-05T04:00:00Z";

#[track_caller]
fn check_at(now: &str, zone: &str, cases: &[(&str, &str)]) {
    let zone = TimeZone::get(zone).unwrap();
    for (message, expected) in cases {
        let expected: Timestamp = expected.parse().unwrap();
        assert_eq!(reset::parse(message, now.parse().unwrap(), &zone), Some(expected), "{message}");
    }
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    check_at(NOW, "Asia/Taipei", cases);
}

#[test]
fn a_time_of_day_is_the_next_such_in_the_programs_zone() {
    check(&[
        ("5-hour limit reached ∙ resets 3pm", "2027-01-05T15:00+08"),
        ("You've hit your session limit · resets 3:45pm", "2027-01-05T15:45+08"),
        ("You’ve hit your Opus limit · resets 11:15am", "2027-01-06T11:15+08"),
        ("resets 12am", "2027-01-06T00:00+08"),
        ("resets 12:30pm", "2027-01-05T12:30+08"),
        ("You've hit your usage limit. Try again at 7:58 PM.", "2027-01-05T19:58+08"),
        ("Switch to another model now, or try again at 7:58\u{202f}PM.", "2027-01-05T19:58+08"),
        ("You've hit your weekly limit · resets Mon 12:00am", "2027-01-11T00:00+08"),
        ("You've hit your weekly limit · resets Tue 9:00am", "2027-01-12T09:00+08"),
    ]);
}

#[test]
fn a_stated_zone_outranks_the_programs() {
    check(&[
        ("resets 2:30am (America/New_York)", "2027-01-05T07:30Z"),
        ("Your limit will reset at 1pm (Etc/GMT+5).", "2027-01-05T13:00-05"),
        (
            "resets 6am (Asia/Seoul) · /upgrade to Max 20x or turn on /extra-usage",
            "2027-01-06T06:00+09",
        ),
        ("You've hit your limit · resets 8pm (Australia/Sydney)", "2027-01-05T20:00+11"),
        ("You're out of extra usage · resets 1pm (America/Los_Angeles)", "2027-01-05T13:00-08"),
        ("resets 9am (America/Argentina/Buenos_Aires)", "2027-01-05T09:00-03"),
        ("resets 9am (UTC)", "2027-01-05T09:00Z"),
    ]);
}

#[test]
fn an_abbreviation_or_an_offset_is_a_zone() {
    check(&[
        ("resets 3pm PST", "2027-01-05T15:00-08"),
        ("resets 3pm (EST) · /upgrade", "2027-01-05T15:00-05"),
        ("Try again at 7:58 p.m. cet.", "2027-01-05T19:58+01"),
        ("resets 2027-07-06 09:00 CEST", "2027-07-06T09:00+02"),
        ("resets Jan 9 at 8am ACDT", "2027-01-09T08:00+10:30"),
        ("resets Oct 31 JST", "2027-10-31T00:00+09"),
        ("resets Jan 9 at 8am PT", "2027-01-09T08:00-08"),
        ("resets Jul 9 at 8am PT", "2027-07-09T08:00-07"),
        ("resets 9am GMT", "2027-01-05T09:00Z"),
        ("resets 9am (GMT-3)", "2027-01-05T09:00-03"),
        ("resets 11am UTC+05:30", "2027-01-05T11:00+05:30"),
        ("resets 3pm today", "2027-01-05T15:00+08"),
    ]);
}

#[test]
fn an_ambiguous_abbreviation_means_what_it_does_locally() {
    for (zone, message, expected) in [
        ("Asia/Taipei", "resets Jan 9, 3pm CST", "2027-01-09T15:00+08"),
        ("America/Chicago", "resets Jan 9, 3pm CST", "2027-01-09T15:00-06"),
        ("Asia/Manila", "resets Jan 9, 3pm PST", "2027-01-09T15:00+08"),
        ("Asia/Kolkata", "resets Jan 9, 3pm IST", "2027-01-09T15:00+05:30"),
        ("America/Havana", "resets Jul 9, 3pm CDT", "2027-07-09T15:00-04"),
    ] {
        check_at(NOW, zone, &[(message, expected)]);
    }
}

#[test]
fn elsewhere_it_means_whatever_lifts_the_limit_last() {
    let cases = [
        ("resets Jan 9, 3pm CST", "2027-01-09T15:00-06"),
        ("resets Jan 9, 3pm IST", "2027-01-09T15:00+01"),
        // Nine has passed in China, and has yet to come in Chicago.
        ("resets 9am CST", "2027-01-06T09:00+08"),
    ];
    check_at(NOW, "UTC", &cases);
}

#[test]
fn a_date_is_never_dropped() {
    check(&[
        ("or try again at Jan 11th, 2027 12:27 AM.", "2027-01-11T00:27+08"),
        ("resets Oct 28, 2am (America/Denver)", "2027-10-28T02:00-06"),
        ("resets Aug 4 at 11pm (America/Bogota)", "2027-08-04T23:00-05"),
        ("resets Oct 31", "2027-10-31T00:00+08"),
        ("spend limit reached (daily; resets 2027-01-06 00:00 UTC)", "2027-01-06T00:00Z"),
        ("You will regain access on 2027-04-01 at 00:00 UTC.", "2027-04-01T00:00Z"),
        ("Please wait for your limit to reset on April 19, 2027 at 9:00 PM", "2027-04-19T21:00+08"),
        ("for 5 hour. Your limit will reset at 2027-01-05 16:00:22", "2027-01-05T16:00:22+08"),
        (
            "已达到 5 小时的使用上限。您的限额将在 2027-01-05 16:00:22 重置。",
            "2027-01-05T16:00:22+08",
        ),
        ("limits will reset when your monthly cycle ends on 2/12/2027.", "2027-02-12T00:00+08"),
        ("Claude AI usage limit reached|1799150400", "2027-01-05T12:00Z"),
    ]);
}

#[test]
fn a_timestamp_keeps_its_offset() {
    check(&[
        ("resets at 2027-01-06T09:30:00Z", "2027-01-06T09:30Z"),
        ("resets at 2027-01-06T09:30:00.000Z.", "2027-01-06T09:30Z"),
        ("resets at 2027-01-06T09:30:00-05:00", "2027-01-06T09:30-05"),
        ("resets at 2027-01-06T09:30+0530", "2027-01-06T09:30+05:30"),
    ]);
}

#[test]
fn a_delay_counts_from_now() {
    check(&[
        ("Your quota will reset after 19h14m47s.", "2027-01-05T23:14:47Z"),
        ("Your quota will reset after 10m.", "2027-01-05T04:10Z"),
        ("Your quota will reset after 0s.", NOW),
        ("increase your limits. Resets in 2h39m52s.", "2027-01-05T06:39:52Z"),
        ("Please try again in 2 hours.", "2027-01-05T06:00Z"),
        ("Please wait 2 minutes before trying again", "2027-01-05T04:02Z"),
        ("wait for your limit to reset in 3 hours 20 minutes or switch", "2027-01-05T07:20Z"),
        ("Weekly usage limit reached. It resets in 5 days. Buy credits", "2027-01-10T04:00Z"),
        ("Please retry in 1.5s", "2027-01-05T04:00:01.5Z"),
    ]);
}

#[test]
fn the_calendar_turns_over() {
    check_at("2027-12-30T12:00Z", "UTC", &[("resets Jan 2, 3am", "2028-01-02T03:00Z")]);
    // The clocks go forward that night.
    check_at("2027-03-13T22:00-05", "America/New_York", &[("resets 9am", "2027-03-14T09:00-04")]);
}

#[test]
fn a_time_that_has_only_just_passed_is_not_tomorrows() {
    check_at("2027-01-05T15:00:40Z", "UTC", &[("resets 3pm", "2027-01-05T15:00Z")]);
    check_at("2027-01-06T00:00:10Z", "UTC", &[("resets 11:59pm", "2027-01-05T23:59Z")]);
}

#[test]
fn a_message_with_no_reset_gives_none() {
    for message in [
        "You've hit your usage limit. Try again later.",
        "You've reached your 5-hour usage limit.",
        "You've reached your weekly (7-day) usage limit.",
        "Request rejected (429) · usage limit exceeded (2056)",
        "print timeout after 23s with turn in progress",
        "connection reset by peer at 12:30:01",
        "resets 25:99",
        "resets 3pm VLAT",
        "resets Feb 31",
        "resets in 99999999999999999999999 days",
    ] {
        assert_eq!(reset::parse(message, NOW.parse().unwrap(), &TimeZone::UTC), None, "{message}");
    }
}
