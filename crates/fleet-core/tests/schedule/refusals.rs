use fleet_core::{
    FailureKind, Scope,
    schedule::{Account, Refusal},
};

use crate::support::*;

fn refuse(account: &mut Account, task: u64, minute: f64) -> Refusal {
    let refusal = Refusal {
        task,
        model: String::new(),
        scope: Scope::default(),
        message: "accept the new terms".into(),
        began_at: at(minute),
        at: at(minute),
    };
    account.refused(&refusal);
    refusal
}

#[test]
fn an_account_is_held_once_it_keeps_refusing_what_another_does() {
    let mut account = Account::default();
    let first = refuse(&mut account, 1, 0.0);
    account.done_elsewhere(&first, at(0.0));
    assert_eq!(admits(&account, 0.0), 4);
    refuse(&mut account, 2, 0.0);
    assert_eq!(ask(&account, 0.0).blocker(), Some(FailureKind::Policy));

    // The job that tests the hold renews it, with no need for more evidence.
    refuse(&mut account, 3, 1.0);
    assert_eq!([admits(&account, 2.9), admits(&account, 3.0)], [0, 1]);
    run_one(&mut account, 3.0, 3.0);
    refuse(&mut account, 4, 3.0);
    assert_eq!(admits(&account, 3.0), 4);
}

#[test]
fn jobs_that_no_account_does_hold_nothing() {
    let mut account = Account::default();
    for task in 0..10 {
        refuse(&mut account, task, 0.0);
    }
    assert_eq!(admits(&account, 0.0), 4);
}

#[test]
fn one_task_holds_nothing_however_often_it_is_sent() {
    let mut account = Account::default();
    for _ in 0..10 {
        let refusal = refuse(&mut account, 1, 0.0);
        account.done_elsewhere(&refusal, at(0.0));
    }
    assert_eq!(admits(&account, 0.0), 4);
}

#[test]
fn an_account_that_serves_jobs_in_between_is_not_at_fault() {
    let mut account = Account::default();
    let first = refuse(&mut account, 1, 0.0);
    run_one(&mut account, 1.0, 2.0);
    refuse(&mut account, 2, 3.0);
    refuse(&mut account, 3, 3.0);
    account.done_elsewhere(&first, at(4.0));
    assert_eq!(admits(&account, 4.0), 4);
}
