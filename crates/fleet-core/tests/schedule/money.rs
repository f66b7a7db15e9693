use fleet_core::{
    Billing, FailureKind, Quota, Scope,
    Strategy::{Expiring, Prefer},
    schedule::{Account, Action::*, Demand, Limits, Obstacle, Period, Stake, Unit, decide},
};

use crate::support::*;

fn metered() -> Account {
    Account::new(Limits { billing: Some(Billing::Metered), ..Limits::default() })
}

/// An account that goes on working past 100%, and bills for it.
fn billing_past(used: f64) -> Account {
    let mut account = probed();
    let windows = vec![week(used, DAY)];
    probe(&mut account, Ok(Quota { windows, bills_overage: Some(true), ..Quota::default() }), 0.0);
    account
}

#[test]
fn beside_a_plan_a_metered_account_needs_a_name_or_an_allowance() {
    let mut accounts = [plan([week(100.0, DAY)]), metered()];
    assert_eq!(choice(Expiring, &accounts), Park(0));

    let mut named = demand(Expiring, 2);
    named.offers[1].named = true;
    assert_eq!(decide(&accounts, &named, at(0.0)).action, Start(1));

    accounts[1].limits.allowances.push(allowance(5.0, Unit::Usd, Period::Days(1)));
    assert_eq!(choice(Expiring, &accounts), Start(1));
    accounts[0] = plan([week(98.0, WEEK)]);
    assert_eq!(choice(Expiring, &accounts), Start(0));
}

#[test]
fn an_allowance_for_one_pool_is_no_consent_for_another() {
    let mut accounts = [plan([week(100.0, DAY)]), metered()];
    accounts[1].limits.allowances.push(allowance(5.0, Unit::Usd, Period::Days(1)));
    accounts[1].limits.allowances[0].scope = Scope::only(["cheap"]);
    let choice = |model| decide(&accounts, &for_model(model, demand(Expiring, 2)), at(0.0)).action;
    assert_eq!([choice("cheap"), choice("dear")], [Start(1), Park(0)]);
}

#[test]
fn a_metered_account_is_used_where_no_plan_is_configured() {
    let unasked = Account::new(Limits { implicit: true, ..Limits::default() });
    assert_eq!(decide(&[metered(), unasked], &demand(Expiring, 1), at(0.0)).action, Start(0));
}

#[test]
fn the_config_outranks_a_reading_on_who_pays() {
    let mut accounts = [plan([week(100.0, DAY)]), Account::default()];
    accounts[1].read(Quota { billing: Some(Billing::Metered), ..Quota::default() }, at(0.0));
    assert_eq!(choice(Expiring, &accounts), Park(0));
    accounts[1].limits.billing = Some(Billing::Plan);
    assert_eq!(choice(Expiring, &accounts), Start(1));
}

#[test]
fn a_model_outside_the_plan_needs_overage() {
    let mut account = Account::default();
    let outside_plan = Some(Scope::only(["*[1m]"]));
    account.read(Quota { outside_plan, ..Quota::default() }, at(0.0));
    let refused = ask_for("big[1m]", &account, 0.0);
    assert_eq!((refused.action, refused.blocker()), (Refuse, Some(FailureKind::Billing)));
    assert_eq!(ask_for("big", &account, 0.0).action, Start(0));
    account.limits.overage = true;
    assert_eq!(ask_for("big[1m]", &account, 0.0).action, Start(0));
}

#[test]
fn a_margin_is_kept_where_a_full_window_would_bill() {
    assert_eq!(ask(&billing_past(96.0), 0.0).action, Start(0));
    assert_eq!(ask(&billing_past(97.0), 0.0).lifts_at(), Some(at(DAY)));
    assert_eq!(ask(&plan([week(99.0, DAY)]), 0.0).action, Start(0));
}

#[test]
fn a_probe_that_says_nothing_of_overage_keeps_the_margin() {
    let mut account = billing_past(50.0);
    probe(&mut account, Ok([week(99.0, DAY)].into_iter().collect()), 5.0);
    assert_eq!(ask(&account, 5.0).action, Park(0));
}

#[test]
fn nothing_that_could_bill_starts_on_a_stale_reading() {
    let mut account = billing_past(10.0);
    assert_eq!(ask(&account, 5.0).action, Start(0));
    for stale in [6.0, -HOUR] {
        assert_eq!(obstacle(&account, stale), Some(Obstacle::Unread { asked_at: None }));
    }
    probe(&mut account, Err(FailureKind::Unavailable.because("down")), 6.0);
    let blind =
        Obstacle::Blind { stake: Stake::Bill, problem: Some("down".into()), until: at(11.0) };
    assert_eq!(obstacle(&account, 6.0), Some(blind));
}

#[test]
fn a_reset_is_confirmed_before_anything_that_could_bill_starts() {
    let mut account = billing_past(98.0);
    probe(&mut account, Ok([week(98.0, DAY)].into_iter().collect()), DAY - 1.0);
    assert_eq!(ask(&account, DAY).action, Queue);
    assert_eq!(account.probe_due(at(DAY)), Some(at(DAY)));
}

#[test]
fn a_jobs_partial_reading_does_not_put_off_a_probe_that_guards_money() {
    let mut account = billing_past(10.0);
    read(&mut account, [five_hours(10.0, HOUR)], 4.0);
    assert_eq!(account.probe_due(at(4.0)), Some(at(5.0)));
}

#[test]
fn many_quick_jobs_wait_for_a_reading_and_not_for_the_reset() {
    let mut account = billing_past(10.0);
    (0..100).for_each(|_| run_one(&mut account, 0.0, 1.0));
    let decision = ask(&account, 1.0);
    assert_eq!((decision.action, decision.review_at), (Queue, Some(at(5.0))));
}

#[test]
fn a_job_that_crosses_into_overage_is_stopped_unless_that_is_allowed() {
    let mut account = billing_past(90.0);
    let claim = start(&mut account, 0.0);
    assert_eq!(account.overrun(&claim, at(1.0)), None);
    read(&mut account, [week(100.0, DAY)], 2.0);
    let failure = account.overrun(&claim, at(2.0)).unwrap();
    assert_eq!((failure.kind, failure.retry_at), (FailureKind::Quota, Some(at(DAY))));
    account.limits.overage = true;
    assert_eq!(account.overrun(&claim, at(2.0)), None);
}

#[test]
fn allowed_overage_comes_after_free_quota_and_before_a_reset() {
    let mut accounts = [billing_past(100.0), plan([week(50.0, DAY)])];
    accounts[0].limits.overage = true;
    accounts[1].limits.slots = 1;
    assert_eq!(choice(Prefer, &accounts), Start(1));
    start(&mut accounts[1], 0.0);
    assert_eq!(choice(Prefer, &accounts), Queue);

    let patient = Demand { patience: minutes(WEEK), ..demand(Prefer, 2) };
    accounts[1] = seasoned([week(98.0, HOUR)], [4.0]);
    assert_eq!(decide(&accounts, &patient, at(0.0)).action, Start(1));
    accounts[1] = plan([week(100.0, HOUR)]);
    assert_eq!(decide(&accounts, &patient, at(0.0)).action, Start(0));
    accounts[0].limits.ceiling = 90.0;
    assert_eq!(decide(&accounts, &patient, at(0.0)).action, Park(1));
}

#[test]
fn allowing_overage_ends_only_the_holds_that_averted_a_bill() {
    let limit = FailureKind::Quota.because("limit").until(at(WEEK));
    for (failure, allowed) in [(limit.clone().unless_overage(), Start(0)), (limit, Park(0))] {
        let mut account = plan([week(10.0, WEEK)]);
        fail_one(&mut account, failure, 0.0);
        assert_eq!(ask(&account, 1.0).action, Park(0));
        account.limits.overage = true;
        assert_eq!(ask(&account, 1.0).action, allowed);
    }
}

#[test]
fn a_seat_that_has_lost_its_limit_is_not_kept_to_its_old_window() {
    for (billing, bills) in [(Billing::Plan, false), (Billing::Metered, true)] {
        let mut account = probed();
        let full = Quota { bills_overage: Some(true), ..Quota::from_iter([week(100.0, WEEK)]) };
        probe(&mut account, Ok(full), 0.0);
        let seat = Quota { billing: Some(billing), bills_overage: Some(bills), ..Quota::default() };
        probe(&mut account, Ok(seat), 5.0);
        assert_eq!(ask(&account, 5.0).action, Start(0), "{billing}");
    }
}
