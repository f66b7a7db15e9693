use fleet_core::{
    FailureKind, Quota, Strategy,
    batch::By,
    schedule::{Account, Action, Deadline, Demand, Obstacle, Waiter, decide, forecast},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::support::*;

/// The demand of a batch that has timed one job of five minutes.
fn wanted(accounts: &[Account], jobs: usize, by: f64) -> Demand {
    let mut deadline = Deadline::new(at(by), jobs);
    deadline.attempt_ended(minutes(5.0));
    deadline.job_ended();
    Demand { deadline: Some(deadline), ..demand(Strategy::Expiring, accounts.len()) }
}

fn spared(accounts: &[Account], demand: &Demand, minute: f64) -> Vec<usize> {
    let verdicts = decide(accounts, demand, at(minute)).verdicts;
    let is_spared = |index: &usize| matches!(verdicts[*index], Err(Obstacle::Spared { .. }));
    (0..accounts.len()).filter(is_spared).collect()
}

/// It has room for 300 jobs, and six days to use that.
fn lasting() -> Account {
    seasoned([week(40.0, 6.0 * DAY)], [0.2])
}

/// It has room for 60 jobs, until `reset`.
fn expiring(reset: f64) -> Account {
    seasoned([week(40.0, reset)], [1.0])
}

/// Its five-hour window holds 50 jobs, and is full for the next two hours.
fn resting() -> Account {
    let mut account = seasoned([five_hours(90.0, 2.0 * HOUR), week(20.0, DAY)], [2.0, 0.5]);
    read(&mut account, [five_hours(100.0, 2.0 * HOUR)], 0.0);
    account
}

#[test]
fn only_as_many_accounts_are_used_as_cover_the_queue() {
    let accounts = [lasting(), expiring(DAY), expiring(2.0 * DAY)];
    let idle_with = |jobs| spared(&accounts, &wanted(&accounts, jobs, 8.0 * HOUR), 0.0);
    assert_eq!([idle_with(24), idle_with(80), idle_with(150)], [vec![0, 2], vec![0], vec![]]);
    assert_eq!(spared(&accounts, &demand(Strategy::Expiring, 3), 0.0), [0; 0]);

    let in_order = Demand { strategy: Strategy::Prefer, ..wanted(&accounts, 24, 8.0 * HOUR) };
    assert_eq!(spared(&accounts, &in_order, 0.0), [1, 2]);
}

#[test]
fn it_widens_as_time_runs_short_and_stays_wide_after_the_deadline() {
    let accounts = [lasting(), expiring(DAY)];
    let demand = wanted(&accounts, 24, 8.0 * HOUR);
    let idle_at = [6.0, 7.25, 8.0, 9.0].map(|hour| spared(&accounts, &demand, hour * HOUR).len());
    assert_eq!(idle_at, [1, 0, 0, 0]);
}

#[test]
fn a_reset_that_comes_in_time_is_waited_for() {
    let accounts = [lasting(), resting()];
    let decision = decide(&accounts, &wanted(&accounts, 24, 8.0 * HOUR), at(0.0));
    assert_eq!(decision.action, Action::Queue);
    assert!(decision.review_at.is_some_and(|review| review < at(HOUR)));
    let hurried = decide(&accounts, &wanted(&accounts, 24, 2.25 * HOUR), at(0.0));
    assert_eq!(hurried.action, Action::Start(0));
}

#[test]
fn a_batch_that_has_timed_no_job_does_not_sit_idle() {
    let accounts = [lasting(), resting()];
    let deadline = Some(Deadline::new(at(8.0 * HOUR), 24));
    let demand = Demand { deadline, ..demand(Strategy::Expiring, 2) };
    assert_eq!(decide(&accounts, &demand, at(0.0)).action, Action::Start(0));

    let untimed = [plan([week(0.0, 6.0 * DAY)]), plan([week(0.0, DAY)])];
    assert_eq!(spared(&untimed, &demand, 0.0), [0; 0]);
}

#[test]
fn what_is_unknown_keeps_no_other_account_idle() {
    let mut unreadable = expiring(DAY);
    probe(&mut unreadable, Err(FailureKind::Unavailable.because("down")), 0.0);
    let mut held = expiring(DAY);
    fail_one(&mut held, FailureKind::Quota.because("no reset is given"), 19.5);
    let unmeasured = plan([week(0.0, DAY)]);
    for first in [Account::default(), unreadable, held, unmeasured] {
        let accounts = [first, lasting()];
        let demand = Demand { strategy: Strategy::Prefer, ..wanted(&accounts, 24, 8.0 * HOUR) };
        assert_eq!(spared(&accounts, &demand, 20.0), [0; 0], "{:?}", accounts[0]);
    }
}

#[test]
fn slow_jobs_repairs_checks_chains_and_rivals_all_widen_it() {
    let accounts = [lasting(), expiring(DAY)];
    let idle = |accounts: &[Account], change: fn(&mut Deadline)| {
        let mut demand = wanted(accounts, 24, 8.0 * HOUR);
        demand.waiter = Some(Waiter { owner: 1, priority: 0 });
        change(demand.deadline.as_mut().unwrap());
        spared(accounts, &demand, 2.0 * HOUR).len()
    };
    assert_eq!(idle(&accounts, |_| {}), 1);
    assert_eq!(idle(&accounts, |it| (0..6).for_each(|_| it.attempt_ended(minutes(5.0)))), 0);
    assert_eq!(idle(&accounts, |it| it.check_ended(minutes(30.0), 2)), 0);
    assert_eq!(idle(&accounts, |it| it.stages = 64), 0);

    let mut slow = accounts.clone();
    start(&mut slow[1], 0.0);
    assert_eq!(idle(&slow, |_| {}), 0);
    let mut taken = accounts.clone();
    for _ in 0..4 {
        let since = at(2.0 * HOUR);
        taken[1].start(fleet_core::schedule::Claim {
            serial: 0,
            owner: 2,
            model: "".into(),
            since,
        });
    }
    assert_eq!(idle(&taken, |_| {}), 0);
}

#[test]
fn overage_is_not_paid_when_a_reset_comes_in_time() {
    let mut account = resting();
    account.limits.overage = true;
    account.read(Quota { bills_overage: Some(true), ..Quota::default() }, at(0.0));
    let accounts = [account];
    let action = |by| decide(&accounts, &wanted(&accounts, 10, by), at(0.0)).action;
    assert_eq!([action(8.0 * HOUR), action(HOUR)], [Action::Queue, Action::Start(0)]);
}

#[test]
fn the_forecast_keeps_to_a_deadline_and_counts_what_expires() {
    let accounts = [lasting(), expiring(3.0 * HOUR)];
    let play = |demand| forecast(&accounts, &[(demand, 24)], usize::MAX, at(0.0));
    let quick = play(demand(Strategy::Expiring, 2));
    let thrifty = play(wanted(&accounts, 24, 8.0 * HOUR));
    assert_eq!((quick.now, thrifty.now), (vec![12, 12], vec![0, 24]));
    assert_eq!([&quick.unused, &thrifty.unused].map(|it| it[1].percent.round()), [48.0, 36.0]);
}

/// If using every account is in time, then so is the plan, however large the queue and near the end.
#[test]
fn a_deadline_that_can_be_met_is_met() {
    let accounts = [lasting(), resting(), expiring(3.0 * HOUR), Account::default()];
    for (jobs, at_once) in [(1, 16), (30, 1), (30, 16), (130, 3), (130, 16), (700, 16)] {
        let play = |demand| forecast(&accounts, &[(demand, jobs)], at_once, at(0.0));
        let soonest = play(demand(Strategy::Expiring, 4)).finishes_at.unwrap();
        for hours in [0.1, 0.5, 1.0, 2.0, 2.3, 3.0, 5.0, 7.2, 12.0, 1e5] {
            let mut demand = wanted(&accounts, jobs, hours * HOUR);
            demand.deadline.as_mut().unwrap().at_once = at_once;
            let forecast = play(demand);
            let is_in_time = forecast.finishes_at.unwrap() <= at(hours * HOUR).max(soonest);
            assert!(is_in_time && forecast.unplaced == 0, "{jobs} in {hours} h: {forecast:?}");
        }
    }
}

#[test]
fn a_deadline_is_read_on_the_local_clock() {
    // Berlin's clocks go forward at 02:00 on the next day.
    let now: Timestamp = "2027-03-27T22:00+01:00".parse().unwrap();
    let berlin = || TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let cases = [
        ("8:00", "2027-03-28T08:00+02:00"),
        ("8h", "2027-03-28T07:00+02:00"),
        ("23:30", "2027-03-27T23:30+01:00"),
        ("22:00", "2027-03-28T22:00+02:00"),
        ("02:30", "2027-03-28T03:30+02:00"),
        ("2027-03-29 08:00", "2027-03-29T08:00+02:00"),
        ("2027-03-29T08:00-05:00", "2027-03-29T13:00Z"),
    ];
    for (text, instant) in cases {
        let by: By = text.parse().unwrap();
        assert_eq!(by.instant(now, berlin), Some(instant.parse().unwrap()), "{text}");
        assert_eq!(by.to_string().parse(), Ok(by));
    }
    assert_eq!("none".parse::<By>().unwrap().instant(now, berlin), None);
    for text in ["", "8", "0800", "24:00", "8:5", "8am", "-1h", "2027-03-29", "soon"] {
        assert!(text.parse::<By>().is_err(), "{text}");
    }
}
