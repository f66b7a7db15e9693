use fleet_core::{
    Billing, FailureKind, Quota, Strategy,
    schedule::{Account, Action::*, Decision, Demand, Obstacle, Period, Unit, decide, forecast},
};

use crate::support::*;

/// An account with a ceiling of 50, which read 10% three days ago.
fn long_unread() -> Account {
    let mut account = probed();
    account.limits.ceiling = 50.0;
    probe(&mut account, Ok(Quota::from_iter([week(10.0, DAY)])), -3.0 * DAY);
    account
}

fn probe_fails(account: &mut Account, minute: f64) {
    probe(account, Err(FailureKind::Unavailable.because("down")), minute);
}

/// A plan that is known to bill, and whose windows cannot be read.
fn unreadable_team() -> Account {
    let mut account = probed();
    let problem = Some("no token".to_owned());
    probe(&mut account, Ok(Quota { bills_overage: Some(true), problem, ..Quota::default() }), 0.0);
    account
}

fn with_ceiling(account: &Account) -> Decision {
    let demand = Demand { ceiling: Some(50.0), ..demand(Strategy::Expiring, 1) };
    decide(std::slice::from_ref(account), &demand, at(0.0))
}

#[test]
fn an_old_reading_is_waited_for_only_where_a_ceiling_is_at_stake() {
    let mut account = long_unread();
    assert_eq!(obstacle(&account, 0.0), Some(Obstacle::Unread { asked_at: None }));
    account.limits.ceiling = 100.0;
    assert_eq!([ask(&account, 0.0).action, with_ceiling(&account).action], [Start(0), Queue]);
}

#[test]
fn a_reading_serves_a_ceiling_for_three_intervals() {
    let mut account = long_unread();
    probe(&mut account, Ok(Quota::from_iter([week(10.0, DAY)])), 0.0);
    assert_eq!([ask(&account, 15.0).action, ask(&account, 16.0).action], [Start(0), Queue]);
}

#[test]
fn an_account_that_cannot_be_read_starts_nothing_until_it_can() {
    let mut account = long_unread();
    probe_fails(&mut account, 0.0);
    assert_eq!(ask(&account, 0.0).lifts_at(), Some(at(5.0)));
    probe(&mut account, Ok(Quota::from_iter([week(20.0, DAY)])), 5.0);
    assert_eq!(admits(&account, 5.0), 4);
}

#[test]
fn an_old_answer_from_a_cache_is_no_fresh_reading() {
    let mut account = long_unread();
    let cached = Quota { as_of: Some(at(-HOUR)), ..Quota::from_iter([week(20.0, DAY)]) };
    probe(&mut account, Ok(cached), 0.0);
    assert_eq!(ask(&account, 0.0).lifts_at(), Some(at(5.0)));
}

#[test]
fn a_probe_that_a_short_run_abandoned_is_asked_again_and_waited_for() {
    let mut account = long_unread();
    account.begin_probe(7, at(0.0));
    account.release(7, at(0.1));
    assert_eq!(obstacle(&account, 0.1), Some(Obstacle::Unread { asked_at: None }));
}

#[test]
fn where_jobs_report_quota_one_goes_first_and_the_rest_follow_its_reading() {
    for (used, admitted) in [(20.0, 3), (95.0, 0)] {
        let mut account = long_unread();
        account.limits.quota_in_jobs = true;
        probe_fails(&mut account, 0.0);
        assert_eq!(admits(&account, 0.0), 1);
        let scout = start(&mut account, 0.0);
        account.served(&scout, at(0.1));
        assert_eq!(obstacle(&account, 2.0), Some(Obstacle::Scouted));
        read(&mut account, [week(used, DAY)], 2.0);
        assert_eq!(admits(&account, 2.0), admitted);
    }
}

#[test]
fn a_job_that_brought_no_reading_is_not_followed_by_another() {
    let mut account = long_unread();
    account.limits.quota_in_jobs = true;
    probe_fails(&mut account, 0.0);
    run_one(&mut account, 0.0, 1.0);
    assert_eq!(ask(&account, 1.0).action, Park(0));
    probe_fails(&mut account, HOUR);
    assert_eq!(admits(&account, HOUR), 1);
}

#[test]
fn only_its_own_ceiling_bars_an_account_with_no_quota_source() {
    let mut account = Account::default();
    assert_eq!(with_ceiling(&account).action, Start(0));
    account.limits.ceiling = 50.0;
    assert_eq!(ask(&account, 0.0).action, Refuse);
    account.limits.allowances.push(allowance(10.0, Unit::Jobs, Period::Month));
    assert_eq!(ask(&account, 0.0).action, Start(0));
}

#[test]
fn an_account_whose_jobs_turn_out_to_report_nothing_has_no_quota_source() {
    let mut account = Account::default();
    account.limits.quota_in_jobs = true;
    let first = start(&mut account, 0.0);
    assert_eq!(with_ceiling(&account).action, Queue);
    succeed(&mut account, &first, 0.0);
    assert_eq!(with_ceiling(&account).action, Start(0));
}

#[test]
fn a_plan_that_bills_and_cannot_be_read_needs_overage_or_an_allowance() {
    let refused = ask(&unreadable_team(), 0.0);
    assert_eq!((refused.action, refused.blocker()), (Refuse, Some(FailureKind::Billing)));
    let work = [(demand(Strategy::Expiring, 1), 5)];
    assert_eq!(forecast(&[unreadable_team()], &work, 4, at(0.0)).unplaced, 5);

    let [mut paying, mut counted, mut metered] = [(); 3].map(|()| unreadable_team());
    paying.limits.overage = true;
    counted.limits.allowances.push(allowance(2.0, Unit::Jobs, Period::Month));
    metered.limits.billing = Some(Billing::Metered);
    assert_eq!([&paying, &counted, &metered].map(|account| admits(account, 0.0)), [4, 2, 4]);
}

#[test]
fn a_new_command_has_a_probe_that_awaits_a_person_tried_again() {
    let later = Demand { since: at(1.0), ..demand(Strategy::Expiring, 1) };
    let verdict = decide(&[unreadable_team()], &later, at(1.0)).verdicts.remove(0);
    assert_eq!(verdict, Err(Obstacle::Unread { asked_at: None }));
}
