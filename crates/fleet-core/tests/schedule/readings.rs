use fleet_core::{
    FailureKind, Quota, Scope, Window,
    schedule::{Account, Action::*},
};

use crate::support::*;

fn cached(windows: impl IntoIterator<Item = Window>, minute: f64) -> Quota {
    Quota { as_of: Some(at(minute)), ..Quota::from_iter(windows) }
}

fn shown(account: &Account, minute: f64) -> Vec<f64> {
    account.quota(at(minute)).windows.iter().map(|window| window.used_percent).collect()
}

#[test]
fn a_cached_reading_lowers_no_window_and_lifts_no_hold() {
    let mut account = probed();
    read(&mut account, [five_hours(100.0, HOUR), week(50.0, DAY)], 0.0);
    fail_one(&mut account, FailureKind::Quota.because("limit").until(at(HOUR)), 0.0);
    probe(&mut account, Ok(cached([five_hours(60.0, HOUR)], -30.0)), 5.0);
    assert_eq!(shown(&account, 5.0), [100.0, 50.0]);
    assert_eq!(ask(&account, 5.0).lifts_at(), Some(at(HOUR)));
}

#[test]
fn a_cached_reading_keeps_its_true_age() {
    let mut account = probed();
    probe(&mut account, Ok(cached([week(10.0, DAY)], -50.0)), 0.0);
    assert_eq!(account.read_at(), Some(at(-50.0)));
}

#[test]
fn an_older_reading_can_raise_a_window_unless_it_is_of_a_past_period() {
    let mut account = plan([five_hours(10.0, HOUR)]);
    account.read(cached([five_hours(90.0, -4.0)], -30.0), at(1.0));
    assert_eq!(shown(&account, 1.0), [10.0]);
    account.read(cached([five_hours(20.0, HOUR)], -30.0), at(1.0));
    assert_eq!((shown(&account, 1.0), account.read_at()), (vec![20.0], Some(at(0.0))));
}

#[test]
fn a_slow_probe_does_not_undo_what_a_job_reported_meanwhile() {
    let mut account = probed();
    account.begin_probe(1, at(0.0));
    account
        .read(Quota { bills_overage: Some(true), ..Quota::from_iter([week(100.0, DAY)]) }, at(0.1));
    let late = Quota { bills_overage: Some(false), ..Quota::from_iter([week(95.0, DAY)]) };
    account.end_probe(Ok(late), at(0.2));
    assert_eq!(shown(&account, 0.2), [100.0]);
    assert_eq!(account.quota(at(0.2)).bills_overage, Some(true));
}

#[test]
fn the_same_cache_again_does_not_forget_the_jobs_since() {
    let mut account = probed();
    account.limits.ceiling = 50.0;
    probe(&mut account, Ok(cached([week(40.0, DAY)], 0.0)), 0.0);
    (0..10).for_each(|_| run_one(&mut account, 0.0, 1.0));
    probe(&mut account, Ok(cached([week(40.0, DAY)], 0.0)), 5.0);
    assert_eq!(ask(&account, 5.0).action, Queue);
}

#[test]
fn a_short_windows_reset_lifts_no_hold_that_was_to_outlast_it() {
    let mut account = plan([five_hours(30.0, HOUR)]);
    let claim = start_model(&mut account, "dear", 0.0);
    let credits = FailureKind::Quota.because("credits").until(at(WEEK));
    fail(&mut account, &claim, &credits.only(Scope::only(["dear"])), 0.0);
    read(&mut account, [five_hours(0.0, 6.0 * HOUR)], HOUR + 1.0);
    assert_eq!(ask_for("dear", &account, HOUR + 1.0).lifts_at(), Some(at(WEEK)));
}

#[test]
fn a_cache_that_the_probe_itself_filled_is_a_whole_reading() {
    let mut account = probed();
    read(&mut account, [five_hours(10.0, HOUR), week(100.0, DAY)], 0.0);
    account.begin_probe(1, at(5.0));
    account.end_probe(Ok(cached([five_hours(20.0, HOUR)], 5.1)), at(5.2));
    assert_eq!(shown(&account, 5.2), [20.0]);
}
