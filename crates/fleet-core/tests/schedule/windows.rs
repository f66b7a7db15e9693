use fleet_core::{
    FailureKind, Scope, Strategy, Window,
    schedule::{Action::*, Demand, Obstacle, decide},
};
use jiff::tz::TimeZone;

use crate::support::*;

#[test]
fn a_job_parks_for_the_first_account_whose_windows_have_all_reset() {
    let both = plan([five_hours(100.0, HOUR), week(100.0, DAY)]);
    let short = plan([five_hours(100.0, 2.0 * HOUR), week(10.0, WEEK)]);
    let decision = decide(&[both, short], &demand(Strategy::Prefer, 2), at(0.0));
    assert_eq!((decision.action, decision.blocker()), (Park(1), Some(FailureKind::Quota)));
    assert_eq!([decision.lifts_at(), decision.review_at], [Some(at(2.0 * HOUR)); 2]);

    let now = at(0.0).to_zoned_datetime(TimeZone::UTC);
    let reasons = decision.verdicts.into_iter().map(|verdict| verdict.unwrap_err().describe(&now));
    assert_eq!(
        reasons.collect::<Vec<_>>(),
        ["week window full until Jan 5 00:00", "5h window full until 02:00"]
    );
}

#[test]
fn a_jobs_ceiling_can_lower_an_accounts_but_not_raise_it() {
    for (of_account, of_job, action) in [
        (81.0, None, Start(0)),
        (80.0, None, Park(0)),
        (100.0, Some(80.0), Park(0)),
        (80.0, Some(100.0), Park(0)),
    ] {
        let mut account = plan([week(80.0, DAY)]);
        account.limits.ceiling = of_account;
        let demand = Demand { ceiling: of_job, ..demand(Strategy::Prefer, 1) };
        assert_eq!(decide(&[account], &demand, at(0.0)).action, action);
    }
}

#[test]
fn a_job_is_judged_by_the_windows_of_its_own_model() {
    let big = |used| Window { label: "big".into(), ..week(used, DAY) }.only(Scope::only(["big*"]));
    let accounts = [plan([week(20.0, DAY), big(99.0)]), plan([week(60.0, DAY), big(60.0)])];
    for strategy in [Strategy::Expiring, Strategy::Headroom] {
        let choice = |model| decide(&accounts, &for_model(model, demand(strategy, 2)), at(0.0));
        assert_eq!([choice("big-2").action, choice("small").action], [Start(1), Start(0)]);
    }
}

#[test]
fn jobs_in_another_pool_reserve_nothing() {
    let mut account = plan([week(99.0, DAY).only(Scope::only(["big"]))]);
    start_model(&mut account, "small", 0.0);
    assert_eq!(admits_of("big", &account, 0.0), 1);
}

#[test]
fn running_jobs_count_against_headroom() {
    let mut account = seasoned([week(80.0, DAY)], [2.0]);
    account.limits.slots = 20;
    assert_eq!(admits(&account, 0.0), 5);
}

#[test]
fn a_nearly_full_account_takes_jobs_of_unknown_cost_one_at_a_time() {
    let mut account = plan([week(92.0, DAY)]);
    assert_eq!(admits(&account, 0.0), 1);
    start(&mut account, 0.0);
    assert_eq!(obstacle(&account, 0.0), Some(Obstacle::Reserved { window: "week".into() }));
    assert_eq!(ask(&account, 0.0).action, Queue);
}

#[test]
fn scraps_are_used_by_a_job_that_cannot_wait_for_the_reset() {
    let accounts = [seasoned([five_hours(98.0, HOUR)], [4.0])];
    let patient = |wait| Demand { patience: minutes(wait), ..demand(Strategy::Expiring, 1) };
    assert_eq!(decide(&accounts, &patient(59.0), at(0.0)).action, Start(0));
    assert_eq!(decide(&accounts, &patient(60.0), at(0.0)).lifts_at(), Some(at(HOUR)));
}

#[test]
fn an_estimate_does_not_shut_out_an_idle_account_whose_limit_only_blocks() {
    let mut account = plan([week(90.0, DAY)]);
    (0..50).for_each(|_| run_one(&mut account, 0.0, 0.0));
    assert_eq!(admits(&account, 0.0), 1);
}

#[test]
fn an_estimate_that_reaches_a_ceiling_waits_for_the_next_reading() {
    let mut account = probed();
    account.limits.ceiling = 60.0;
    probe(&mut account, Ok([week(50.0, DAY)].into_iter().collect()), 0.0);
    (0..10).for_each(|_| run_one(&mut account, 0.0, 1.0));
    let decision = ask(&account, 1.0);
    assert_eq!((decision.action, decision.review_at), (Queue, Some(at(5.0))));
    probe(&mut account, Ok([week(51.0, DAY)].into_iter().collect()), 5.0);
    assert_eq!(ask(&account, 5.0).action, Start(0));
}

#[test]
fn a_partial_reading_erases_nothing() {
    let mut account = plan([five_hours(80.0, HOUR), week(30.0, DAY)]);
    read(&mut account, [], 1.0);
    read(&mut account, [Window { used_percent: f64::NAN, ..five_hours(0.0, HOUR) }], 2.0);
    assert_eq!(account.read_at(), Some(at(0.0)));
    read(&mut account, [Window::new("week", 31.0)], 3.0);
    assert_eq!(account.quota(at(3.0)).windows, [five_hours(80.0, HOUR), week(31.0, DAY)]);
}

#[test]
fn a_full_window_with_no_reset_to_come_is_tried_again_later() {
    for window in [Window::new("pool", 100.0), week(100.0, -HOUR)] {
        let account = plan([window]);
        assert_eq!(ask(&account, 0.0).lifts_at(), Some(at(30.0)));
        assert_eq!(admits(&account, 30.0), 1);
    }
}
