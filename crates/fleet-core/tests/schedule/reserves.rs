use fleet_core::{
    FailureKind, Strategy, Window,
    schedule::{Account, Deadline, Demand, Hours, Obstacle, Reserve, Stake, decide, forecast},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::support::*;

/// Minute 0 is at the start of a Monday.
fn keeping(percent: f64, mut account: Account) -> Account {
    let hours = "Mon-Fri 09:00-18:00".parse().unwrap();
    account.limits.reserve = Some(Reserve::new(percent, hours, TimeZone::UTC).unwrap());
    account
}

/// Until when a reserve keeps jobs off an account that has just been read.
fn kept_until(percent: f64, window: Window, hour: f64) -> Option<Timestamp> {
    let mut account = keeping(percent, Account::default());
    read(&mut account, [window], hour * HOUR);
    match obstacle(&account, hour * HOUR)? {
        Obstacle::OwnHours { until, .. } => Some(until),
        other => panic!("{other:?}"),
    }
}

/// Whether 30 jobs that are due in eight hours need a second account beside `first`.
fn other_is_used(first: Account) -> bool {
    let accounts = [first, seasoned([week(40.0, 6.0 * DAY)], [0.2])];
    let mut deadline = Deadline::new(at(8.0 * HOUR), 30);
    deadline.attempt_ended(minutes(5.0));
    deadline.job_ended();
    let demand = Demand { deadline: Some(deadline), ..demand(Strategy::Prefer, 2) };
    decide(&accounts, &demand, at(0.0)).verdicts[1].is_ok()
}

#[test]
fn a_share_is_kept_of_a_window_that_reaches_into_the_hours() {
    let window = |used, reset: f64| five_hours(used, reset * HOUR);
    assert_eq!(kept_until(60.0, window(40.0, 10.0), 6.0), Some(at(10.0 * HOUR)));
    assert_eq!(kept_until(60.0, window(30.0, 10.0), 6.0), None);
    assert_eq!(kept_until(60.0, window(80.0, 9.0), 6.0), None);
    assert_eq!(kept_until(60.0, window(50.0, 21.0), 17.0), Some(at(18.0 * HOUR)));
    assert_eq!(kept_until(60.0, window(50.0, 21.0), 18.0), None);
    assert_eq!(kept_until(60.0, window(50.0, 5.0 * 24.0 + 12.0), 5.0 * 24.0 + 10.0), None);
    assert_eq!(kept_until(60.0, week(80.0, DAY), 10.0), None);
}

#[test]
fn a_whole_reserve_opens_no_window_that_would_reach_into_the_hours() {
    let closed = || Window::new("5h", 0.0).lasting(minutes(5.0 * HOUR));
    assert_eq!(kept_until(100.0, closed(), 4.0), None);
    assert_eq!(kept_until(100.0, closed(), 4.1), Some(at(18.0 * HOUR)));
    assert_eq!(kept_until(100.0, five_hours(5.0, 10.0 * HOUR), 6.0), Some(at(18.0 * HOUR)));
    assert_eq!(kept_until(100.0, week(0.0, DAY), 8.9), None);
    assert_eq!(kept_until(100.0, week(0.0, DAY), 9.0), Some(at(18.0 * HOUR)));
}

#[test]
fn an_old_reading_is_no_evidence_of_room() {
    let mut account = keeping(60.0, probed());
    probe(&mut account, Ok([five_hours(10.0, 10.0 * HOUR)].into_iter().collect()), 5.0 * HOUR);
    probe(&mut account, Err(FailureKind::Unavailable.because("down")), 6.0 * HOUR);
    let found = obstacle(&account, 6.0 * HOUR);
    assert!(matches!(found, Some(Obstacle::Blind { stake: Stake::Reserve, .. })), "{found:?}");
    assert_eq!(obstacle(&account, 19.0 * HOUR), None);
}

#[test]
fn the_forecast_and_a_deadline_know_it() {
    // A window holds 49 jobs. This one ends at 05:00, and so the next reaches into the hours.
    let account = || seasoned([five_hours(100.0, 5.0 * HOUR), week(20.0, DAY)], [2.0, 0.1]);
    let ends_at = |account| {
        forecast(&[account], &[(demand(Strategy::Expiring, 1), 30)], 4, at(0.0))
            .finishes_at
            .unwrap()
    };
    assert!(ends_at(account()) < at(6.0 * HOUR));
    assert!((at(10.0 * HOUR)..at(11.0 * HOUR)).contains(&ends_at(keeping(60.0, account()))));
    assert!((at(18.0 * HOUR)..at(19.0 * HOUR)).contains(&ends_at(keeping(100.0, account()))));

    assert!(!other_is_used(account()) && other_is_used(keeping(60.0, account())));
}

#[test]
fn a_deadline_does_not_count_on_the_reserve_in_a_window_of_unknown_length() {
    // It has room for over 70 jobs, and for under 20 once 60% is kept.
    let account = || seasoned([Window::new("plan", 22.0).resetting(at(12.0 * HOUR))], [1.0]);
    assert!(!other_is_used(account()));
    assert!(other_is_used(keeping(60.0, account())));
}

#[test]
fn hours_cross_midnight_and_follow_the_clocks() {
    let new_york = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let cases = [
        ("Fri 22:00-06:00", "2027-01-08T21:59-05:00", None),
        ("Fri 22:00-06:00", "2027-01-09T05:00-05:00", Some("2027-01-09T06:00-05:00")),
        ("Fri 22:00-06:00", "2027-01-08T05:00-05:00", None),
        ("sat-mon,Wednesday 0:00-24:00", "2027-01-11T12:00-05:00", Some("2027-01-12T00:00-05:00")),
        ("sat-mon,Wednesday 0:00-24:00", "2027-01-12T12:00-05:00", None),
        // The clocks go forward on 14 March, and back on 7 November.
        ("09:00-18:00", "2027-03-13T13:30Z", None),
        ("09:00-18:00", "2027-03-14T13:30Z", Some("2027-03-14T18:00-04:00")),
        ("Sat 22:00-06:00", "2027-03-13T23:00-05:00", Some("2027-03-14T06:00-04:00")),
        ("Sat 22:00-01:30", "2027-11-07T01:45-04:00", Some("2027-11-07T01:30-05:00")),
    ];
    for (hours, now, until) in cases {
        let mut account = Account::default();
        let reserve = Reserve::new(100.0, hours.parse().unwrap(), new_york.clone());
        account.limits.reserve = reserve.ok();
        let decision = decide(&[account], &demand(Strategy::Expiring, 1), now.parse().unwrap());
        assert_eq!(decision.lifts_at(), until.map(|at| at.parse().unwrap()), "{hours} at {now}");
    }
    for text in
        ["", "Mon-Fri", "9-18", "Mo 09:00-18:00", "09:00-09:00", "09:00-25:00", "é 9:00-9:30"]
    {
        assert!(text.parse::<Hours>().is_err(), "{text}");
    }
}
