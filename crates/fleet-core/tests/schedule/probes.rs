use fleet_core::{
    FailureKind, Quota,
    Strategy::{Expiring, Prefer},
    schedule::{Account, Action::*, Demand, decide},
};

use crate::support::*;

fn last_read(used: f64, minute: f64) -> Account {
    let mut account = probed();
    probe(&mut account, Ok(Quota::from_iter([week(used, DAY)])), minute);
    account
}

#[test]
fn one_process_probes_at_a_time_and_a_dead_one_gives_way() {
    let mut account = probed();
    assert_eq!(account.probe_due(at(0.0)), Some(at(0.0)));
    account.begin_probe(7, at(0.0));
    assert_eq!((account.probe_due(at(1.0)), account.owners().next()), (None, Some(7)));
    account.release(7, at(1.0));
    assert_eq!(account.probe_due(at(1.0)), Some(at(1.0)));
    assert_eq!(Account::default().probe_due(at(0.0)), None);
}

#[test]
fn a_refused_probe_backs_off_for_minutes_and_keeps_the_last_reading() {
    let mut account = last_read(40.0, 0.0);
    for (minute, next) in [(5.0, 10.0), (10.0, 20.0), (20.0, 40.0), (40.0, 60.0)] {
        probe(&mut account, Err(FailureKind::Throttle.because("429").until(at(minute))), minute);
        assert_eq!(account.probe_due(at(minute)), Some(at(next)));
        assert_eq!(ask(&account, minute).action, Start(0));
    }
    assert_eq!(account.quota(at(40.0)).windows, [week(40.0, DAY)]);
    assert_eq!(account.probe_problem(), Some("429"));
}

#[test]
fn an_account_whose_first_probe_fails_is_usable() {
    let mut account = probed();
    assert_eq!(ask(&account, 0.0).action, Queue);
    probe(&mut account, Err(FailureKind::Auth.because("no token")), 0.0);
    assert_eq!(ask(&account, 0.0).action, Start(0));
}

#[test]
fn a_slow_first_reading_holds_up_a_job_briefly_unless_its_account_is_preferred() {
    let mut accounts = [probed(), last_read(40.0, 0.0)];
    accounts[0].begin_probe(1, at(0.0));
    let waiting = decide(&accounts, &demand(Expiring, 2), at(0.0));
    assert_eq!((waiting.action, waiting.review_at), (Queue, Some(at(0.05))));
    assert_eq!(decide(&accounts, &demand(Expiring, 2), at(0.05)).action, Start(1));
    assert_eq!(decide(&accounts, &demand(Prefer, 2), at(0.05)).action, Queue);
}

#[test]
fn a_slow_probe_does_not_hold_up_a_job_that_has_a_usable_reading() {
    let mut accounts = [last_read(100.0, -HOUR), last_read(40.0, -HOUR)];
    accounts.iter_mut().for_each(|account| account.begin_probe(1, at(0.0)));
    assert_eq!([choice(Prefer, &accounts), choice(Expiring, &accounts)], [Start(1); 2]);
}

#[test]
fn an_old_full_reading_is_checked_before_a_job_is_turned_away() {
    let mut accounts = [last_read(100.0, -HOUR)];
    assert_eq!(choice(Expiring, &accounts), Queue);
    probe(&mut accounts[0], Ok(Quota::from_iter([week(100.0, DAY)])), 0.0);
    assert_eq!(choice(Expiring, &accounts), Park(0));
    let soon_after = Demand { since: at(1.0), ..demand(Expiring, 1) };
    assert_eq!(decide(&accounts, &soon_after, at(1.0)).action, Park(0));
}

#[test]
fn readings_from_jobs_put_off_a_probe_but_not_for_ever() {
    let mut account = last_read(40.0, 0.0);
    for (minute, due) in [(4.0, 9.0), (8.0, 13.0), (12.0, 15.0)] {
        read(&mut account, [week(40.0, DAY)], minute);
        assert_eq!(account.probe_due(at(minute)), Some(at(due)));
    }
}

#[test]
fn a_reset_or_a_clock_set_back_brings_the_probe_forward() {
    let account = last_read(100.0, DAY - 1.0);
    assert_eq!(account.probe_due(at(DAY - 1.0)), Some(at(DAY)));
    assert_eq!(account.probe_due(at(0.0)), Some(at(0.0)));
}

#[test]
fn a_window_that_a_probe_no_longer_lists_is_gone() {
    let mut account = last_read(100.0, 0.0);
    probe(&mut account, Ok(Quota::from_iter([five_hours(1.0, HOUR)])), 5.0);
    assert_eq!(account.quota(at(5.0)).windows, [five_hours(1.0, HOUR)]);
}
