use fleet_core::{
    Strategy::{Expiring, Fastest, Headroom, Prefer},
    schedule::{Account, Action::*, decide},
};

use crate::support::*;

#[test]
fn prefer_takes_the_first_with_room() {
    let (full, tight) = (plan([week(100.0, DAY)]), plan([week(99.0, WEEK)]));
    let idle = plan([week(0.0, HOUR)]);
    assert_eq!(choice(Prefer, &[full, tight, idle.clone()]), Start(1));
    assert_eq!(choice(Prefer, &[Account::default(), idle]), Start(0));
}

#[test]
fn an_action_names_an_offer_and_not_an_account() {
    let accounts = [Account::default(), plan([week(100.0, DAY)])];
    let mut backwards = demand(Prefer, 2);
    backwards.offers.reverse();
    assert_eq!(decide(&accounts, &backwards, at(0.0)).action, Start(1));
    backwards.offers.clear();
    assert_eq!(decide(&accounts, &backwards, at(0.0)).action, Refuse);
}

#[test]
fn expiring_takes_the_quota_that_would_be_lost_and_says_so() {
    let accounts = [plan([week(30.0, 6.0 * DAY)]), plan([week(60.0, 3.0 * HOUR)])];
    let decision = decide(&accounts, &demand(Expiring, 2), at(0.0));
    assert_eq!(decision.action, Start(1));
    let reasons: Vec<_> = decision.verdicts.iter().flatten().map(|m| m.describe()).collect();
    assert_eq!(
        reasons,
        ["16% ahead of its pace", "38% of its quota is on course to expire unused"]
    );
}

#[test]
fn once_costs_are_learned_an_account_that_a_short_window_throttles_goes_first() {
    let free = [week(20.0, 4.0 * DAY)];
    let throttled = [five_hours(50.0, HOUR), week(20.0, 5.0 * DAY)];
    assert_eq!(choice(Expiring, &[plan(throttled.clone()), plan(free.clone())]), Start(1));
    assert_eq!(
        choice(Expiring, &[seasoned(free, [0.25]), seasoned(throttled, [2.5, 0.25])]),
        Start(1)
    );
}

#[test]
fn under_expiring_an_account_near_a_limit_goes_behind() {
    let other = || plan([week(50.0, 6.0 * DAY)]);
    let urgent = |used| plan([five_hours(used, HOUR), week(10.0, HOUR)]);
    assert_eq!(choice(Expiring, &[other(), urgent(90.0)]), Start(1));
    assert_eq!(choice(Expiring, &[other(), urgent(98.0)]), Start(0));
}

#[test]
fn headroom_looks_at_the_tightest_window_and_at_running_jobs() {
    let lopsided = plan([five_hours(70.0, HOUR), week(5.0, DAY)]);
    let mut even = plan([five_hours(68.5, HOUR), week(60.0, DAY)]);
    assert_eq!(choice(Headroom, &[lopsided.clone(), even.clone()]), Start(1));
    start(&mut even, 0.0);
    start(&mut even, 0.0);
    assert_eq!(choice(Headroom, &[even, lopsided]), Start(1));
}

#[test]
fn fastest_tries_a_fast_model_and_then_believes_the_clock() {
    let mut accounts = [Account::default(), Account::default()];
    let mut demand = demand(Fastest, 2);
    demand.offers[1].fast = true;
    assert_eq!(decide(&accounts, &demand, at(0.0)).action, Start(1));
    run_one(&mut accounts[0], 0.0, 1.0);
    run_one(&mut accounts[1], 0.0, 2.0);
    assert_eq!(decide(&accounts, &demand, at(2.0)).action, Start(0));
}

#[test]
fn unknown_quota_ranks_after_known_room_but_is_used() {
    for strategy in [Expiring, Headroom, Fastest] {
        assert_eq!(choice(strategy, &[Account::default(), plan([week(98.0, WEEK)])]), Start(1));
        assert_eq!(choice(strategy, &[plan([week(100.0, DAY)]), Account::default()]), Start(1));
    }
}

#[test]
fn an_account_that_reports_in_jobs_gets_one_job_to_find_out() {
    let mut accounts = [plan([week(0.0, DAY)]), Account::default()];
    accounts[1].limits.quota_in_jobs = true;
    assert_eq!(choice(Expiring, &accounts), Start(1));
    let scout = start(&mut accounts[1], 0.0);
    assert_eq!(choice(Expiring, &accounts), Start(0));
    succeed(&mut accounts[1], &scout, 0.0);
    assert_eq!(choice(Expiring, &accounts), Start(0));
}

#[test]
fn leases_take_turns_among_accounts_that_are_about_equal_and_jobs_do_not() {
    let table = [
        (Expiring, [Account::default(), Account::default()], 1),
        (Expiring, [plan([week(10.0, DAY)]), plan([week(11.0, DAY + 1.0)])], 1),
        (Expiring, [DAY, DAY + 1.0].map(|reset| seasoned([week(20.0, reset)], [0.25])), 1),
        (Headroom, [plan([week(10.0, DAY)]), plan([week(11.0, DAY)])], 1),
        (Expiring, [plan([week(10.0, DAY)]), plan([week(10.0, 2.0 * DAY)])], 0),
        (Headroom, [plan([week(10.0, DAY)]), plan([week(20.0, DAY)])], 0),
        (Prefer, [Account::default(), Account::default()], 0),
    ];
    for (row, (strategy, mut accounts, expected)) in table.into_iter().enumerate() {
        run_one(&mut accounts[1], 0.0, 5.0);
        run_one(&mut accounts[0], 5.0, 10.0);
        let mut demand = demand(strategy, 2);
        assert_eq!(decide(&accounts, &demand, at(10.0)).action, Start(0), "row {row}");
        demand.is_lease = true;
        assert_eq!(decide(&accounts, &demand, at(10.0)).action, Start(expected), "row {row}");
    }
}
