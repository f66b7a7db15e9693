use fleet_core::{
    Failure, FailureKind, Scope, Strategy,
    schedule::{Account, Action::*, Demand, decide},
};

use crate::support::*;

const SECOND: f64 = 1.0 / 60.0;

fn limit(until: f64) -> Failure {
    FailureKind::Quota.because("limit reached").until(at(until))
}

#[test]
fn a_limit_error_outranks_a_reading_that_shows_room() {
    let mut account = plan([five_hours(40.0, HOUR)]);
    fail_one(&mut account, limit(HOUR), 1.0);
    for used in [41.0, 40.6] {
        read(&mut account, [five_hours(used, HOUR)], 2.0);
        assert_eq!(ask(&account, 2.0).lifts_at(), Some(at(HOUR)));
    }
}

#[test]
fn a_hold_lifts_early_when_the_window_is_seen_to_empty() {
    let mut account = plan([week(100.0, DAY)]);
    fail_one(&mut account, limit(DAY), 0.0);
    read(&mut account, [week(0.0, WEEK)], HOUR);
    assert_eq!(admits(&account, HOUR), 1);
}

#[test]
fn after_a_reset_one_job_goes_first_and_then_the_rest() {
    let mut held = Account::default();
    fail_one(&mut held, limit(HOUR), 0.0);
    for mut account in [held, plan([five_hours(100.0, HOUR)])] {
        assert_eq!([admits(&account, HOUR - SECOND), admits(&account, HOUR)], [0, 1]);
        let first = start(&mut account, HOUR);
        account.served(&first, at(HOUR + SECOND));
        assert_eq!(admits(&account, HOUR + SECOND), 3);
    }
}

#[test]
fn a_reset_that_does_not_come_is_tested_ever_less_often() {
    let (mut account, mut minute) = (Account::default(), HOUR);
    for wait in [2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0] {
        fail_one(&mut account, limit(HOUR), minute);
        assert_eq!(ask(&account, minute).lifts_at(), Some(at(minute + wait)));
        minute += wait;
    }
}

#[test]
fn a_limit_error_with_no_time_takes_the_full_windows_reset() {
    let mut account = plan([five_hours(100.0, HOUR), week(50.0, DAY)]);
    fail_one(&mut account, FailureKind::Quota.because("limit"), 0.0);
    assert_eq!(account.holds().next().unwrap().until, at(HOUR));
}

#[test]
fn a_limit_on_some_models_leaves_the_others_free() {
    // The second scope misses the model that failed, which must be held all the same.
    for scope in [Scope::only(["big*"]), Scope::only(["Large"])] {
        let mut account = Account::default();
        let claim = start_model(&mut account, "big-2", 0.0);
        fail(&mut account, &claim, &limit(DAY).only(scope), 0.0);
        assert_eq!([admits_of("big-2", &account, 0.0), admits_of("small", &account, 0.0)], [0, 4]);
    }
}

#[test]
fn a_job_that_began_before_a_limit_does_not_disprove_it() {
    let mut account = Account::default();
    let earlier = start(&mut account, 0.0);
    fail_one(&mut account, limit(HOUR), 1.0);
    succeed(&mut account, &earlier, 2.0);
    assert_eq!(ask(&account, 2.0).action, Park(0));
}

#[test]
fn a_throttle_costs_seconds_and_halves_the_slots_until_jobs_succeed() {
    let mut account = plan([five_hours(10.0, 5.0 * HOUR)]);
    account.limits.slots = 8;
    let claims: Vec<_> = (0..8).map(|_| start(&mut account, 0.0)).collect();
    for claim in &claims {
        fail(&mut account, claim, &FailureKind::Throttle.because("slow down"), 1.0);
    }
    let decision = ask(&account, 1.0);
    assert_eq!((decision.action, decision.review_at), (Queue, Some(at(1.0 + SECOND))));
    for slots in [5, 6, 7, 8, 8] {
        run_one(&mut account, 2.0, 2.0);
        assert_eq!(admits(&account, 2.0), slots);
    }
}

#[test]
fn errors_that_go_on_become_an_outage_which_a_job_need_not_wait_out() {
    let mut account = Account::default();
    for (minute, action) in [(1.0, Queue), (2.0, Queue), (3.0, Queue), (4.0, Park(0))] {
        fail_one(&mut account, FailureKind::Unavailable.because("down"), minute);
        assert_eq!(ask(&account, minute).action, action);
    }
    assert_eq!(ask(&account, 4.0).blocker(), Some(FailureKind::Unavailable));
}

#[test]
fn a_failure_that_needs_a_person_refuses_jobs_but_a_new_command_tries_again() {
    use FailureKind::{Auth, Billing, NotInstalled, Policy};
    for kind in [Auth, Billing, Policy, NotInstalled] {
        let mut accounts = [Account::default(), Account::default()];
        fail_one(&mut accounts[0], kind.because("mend me"), 0.0);
        let refused = ask(&accounts[0], 0.5);
        assert_eq!((refused.action, refused.blocker()), (Refuse, Some(kind)));

        let anew = |offers| Demand { since: at(0.5), ..demand(Strategy::Prefer, offers) };
        assert_eq!(decide(&accounts, &anew(1), at(0.5)).action, Start(0));
        assert_eq!(decide(&accounts, &anew(2), at(0.5)).action, Start(1));

        accounts[0].mended();
        assert_eq!(accounts[0].holds().count() == 0, matches!(kind, Auth | NotInstalled));
    }
}

#[test]
fn a_jobs_own_failure_does_not_hold_the_account() {
    use FailureKind::{Crash, Empty, Invalid, Model, Stalled, Stopped, Timeout};
    let mut account = Account::default();
    for kind in [Crash, Empty, Invalid, Model, Stalled, Stopped, Timeout] {
        fail_one(&mut account, kind.because("alas"), 0.0);
    }
    assert_eq!(admits(&account, 0.0), 4);
}

#[test]
fn a_clock_that_is_set_back_does_not_stretch_a_back_off() {
    let mut account = Account::default();
    fail_one(&mut account, FailureKind::Throttle.because("slow down"), DAY);
    assert_eq!(ask(&account, 0.0).action, Start(0));
    run_one(&mut account, 0.0, 1.0);
    assert_eq!(account.holds().count(), 0);
}

#[test]
fn a_clock_that_is_set_back_does_not_make_a_new_failure_seem_mended() {
    let mut account = Account::default();
    fail_one(&mut account, FailureKind::Auth.because("logged out"), -HOUR);
    assert_eq!(ask(&account, -HOUR).action, Refuse);
}

/// The same account, as a process with another environment sees it.
fn from_elsewhere(account: &Account) -> Account {
    let mut seen = account.clone();
    seen.limits.environment += 1;
    seen
}

#[test]
fn what_an_environment_can_cause_binds_no_other_environment() {
    use FailureKind::{Auth, Billing, NotInstalled, Policy, Quota, Throttle, Unavailable};
    for kind in [Auth, NotInstalled, Policy, Unavailable, Billing, Quota, Throttle] {
        let mut account = Account::default();
        fail_one(&mut account, kind.because("alas"), 0.0);
        let elsewhere = if matches!(kind, Billing | Quota | Throttle) { 0 } else { 4 };
        let admitted = [admits(&account, 0.0), admits(&from_elsewhere(&account), 0.0)];
        assert_eq!(admitted, [0, elsewhere], "{kind}");
    }
}

#[test]
fn a_probe_that_failed_in_another_environment_is_tried_once_in_this_one() {
    let mut account = probed();
    probe(&mut account, Err(FailureKind::NotInstalled.because("not on the PATH")), 0.0);
    let mut here = from_elsewhere(&account);
    assert_eq!((here.probe_due(at(1.0)), here.probe_problem()), (Some(at(1.0)), None));
    assert_eq!(ask(&here, 1.0).action, Queue);

    probe(&mut here, Err(FailureKind::Auth.because("logged out")), 1.0);
    account.state = here.state.clone();
    assert_eq!([account.probe_due(at(2.0)), here.probe_due(at(2.0))], [Some(at(11.0)); 2]);
}

#[test]
fn a_program_that_has_just_worked_gets_a_few_tries() {
    let missing = || FailureKind::NotInstalled.because("not found");
    let mut account = Account::default();
    run_one(&mut account, 0.0, 0.0);
    let mut elsewhere = from_elsewhere(&account);
    let mut minute = 0.0;
    for seconds in [1.0, 2.0, 4.0, 8.0, 16.0] {
        fail_one(&mut account, missing(), minute);
        let decision = ask(&account, minute);
        minute += seconds * SECOND;
        assert_eq!((decision.action, decision.review_at), (Queue, Some(at(minute))));
    }
    fail_one(&mut account, missing(), minute);
    assert_eq!(ask(&account, minute).action, Refuse);

    fail_one(&mut elsewhere, missing(), 0.0);
    assert_eq!(ask(&elsewhere, 0.0).action, Refuse);
}

#[test]
fn a_person_can_lift_a_stated_hold_and_the_reading_behind_it() {
    let mut account = plan([week(100.0, DAY)]);
    fail_one(&mut account, limit(DAY), 0.0);
    account.lift(at(1.0));
    assert_eq!(admits(&account, 1.0), 1);
}
