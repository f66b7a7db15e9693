//! What each kind of failure means for a job.

use std::time::Duration;

use fleet_core::{
    FailureKind::{self, *},
    Scope,
    lifecycle::{AttemptEnd, Effect, Elsewhere, Input, JobState, Policy, Wait},
    time::between,
};

use crate::support::*;

const NO_RETRIES: Policy = Policy { retries: 0, ..ALONE };

/// Asserts the states in each row, and that there is a row for every kind.
#[track_caller]
fn check<const N: usize>(
    table: &[(&[FailureKind], [&str; N])],
    states: impl Fn(FailureKind) -> [String; N],
) {
    for kind in kinds() {
        let row = table.iter().find(|(kinds, _)| kinds.contains(&kind));
        let (_, expected) = row.unwrap_or_else(|| panic!("the table lacks {kind}"));
        assert_eq!(&states(kind), expected, "{kind}");
    }
}

fn state_after(policy: Policy, end: AttemptEnd) -> String {
    let mut job = Job::running(policy);
    job.end(end);
    job.state()
}

/// Fails a job in the same way until it ends, and gives its last effects.
fn fail_to_the_end(job: &mut Job, end: &AttemptEnd, each_takes: Duration) -> Vec<Effect> {
    for _ in 0..100 {
        job.start("a");
        job.now += each_takes;
        let effects = job.end(end.clone());
        if job.life.state.status().is_some() {
            return effects;
        }
    }
    panic!("it never ends")
}

#[test]
fn an_attempt_that_fails() {
    // With retries left; with none; with none, but another account; and the same before any work.
    let table: &[(&[_], _)] = &[
        (&[Quota, Auth, Billing, FailureKind::Policy, NotInstalled], ["queued"; 4]),
        (&[Throttle, Unavailable], ["queued", "failed", "queued", "queued"]),
        (&[Model], ["failed", "failed", "queued", "queued"]),
        (&[Crash, Protocol, Stalled], ["pausing", "failed", "failed", "queued"]),
        (&[Empty], ["pausing", "failed", "failed", "failed"]),
        (&[Invalid], ["failed", "failed", "failed", "queued"]),
        (&[Guard, Schema, Budget], ["failed"; 4]),
        (&[Timeout, Blocked, Check, Question], ["incomplete"; 4]),
        (&[Skipped], ["skipped"; 4]),
        (&[Stopped], ["stopped"; 4]),
    ];
    check(table, |kind| {
        [
            state_after(ALONE, cut_off(kind)),
            state_after(NO_RETRIES, cut_off(kind)),
            state_after(NO_RETRIES, with_spare(cut_off(kind))),
            state_after(NO_RETRIES, with_spare(refusal(kind))),
        ]
    });
}

#[test]
fn a_queued_job_that_is_turned_away() {
    // By itself; in a batch; and in a batch, with a time at which to try again.
    let table: &[(&[_], _)] = &[
        (&[Quota], ["waiting"; 3]),
        (&[Auth, Billing, FailureKind::Policy, NotInstalled], ["failed", "waiting", "waiting"]),
        (&[Throttle, Unavailable], ["failed", "failed", "waiting"]),
        (&[Model, Crash, Protocol, Stalled, Empty, Invalid, Guard, Schema, Budget], ["failed"; 3]),
        (&[Timeout, Blocked, Check, Question], ["incomplete"; 3]),
        (&[Skipped], ["skipped"; 3]),
        (&[Stopped], ["stopped"; 3]),
    ];
    check(table, |kind| {
        [(ALONE, Some(START)), (IN_BATCH, None), (IN_BATCH, Some(START))].map(|(policy, until)| {
            let mut job = Job::queued(policy);
            job.take(Input::Stop(kind.because("no account").until(until)));
            job.state()
        })
    });
}

#[test]
fn the_pause_between_retries_doubles_up_to_eight_seconds() {
    let mut job = Job::queued(Policy { retries: 7, ..ALONE });
    for expected in [250, 500, 1000, 2000, 4000, 8000, 8000] {
        job.start("a");
        job.end(cut_off(Crash));
        let JobState::Queued(Wait::BackOff(until)) = job.life.state else { panic!("no pause") };
        assert_eq!(between(START, until).as_millis(), expected);
    }
    job.start("a");
    assert_eq!(cause(&job.end(cut_off(Crash))).kind, Crash);
}

#[test]
fn a_spent_window_costs_no_retry() {
    let mut job = Job::queued(Policy { retries: 1, ..ALONE });
    for _ in 0..10 {
        job.start("a");
        job.end(refusal(Quota));
    }
    job.start("a");
    job.end(cut_off(Crash));
    assert_eq!(job.state(), "pausing");
}

#[test]
fn an_outage_is_waited_out_for_as_long_as_the_caller_said() {
    let outage = AttemptEnd { hold: hold(Unavailable, 4), ..refusal(Unavailable) };
    let mut job = Job::queued(Policy { wait: HOUR, ..IN_BATCH });
    let effects = fail_to_the_end(&mut job, &outage, Duration::from_mins(10));
    assert_eq!((job.state().as_str(), job.life.attempts.len()), ("waiting", 7));
    assert_eq!(cause(&effects).retry_at, outage.hold.map(|hold| hold.until));
}

#[test]
fn a_job_that_alone_meets_server_errors_is_at_fault_and_does_not_wait() {
    let error = AttemptEnd { hold: hold(Unavailable, 1), ..refusal(Unavailable) };
    let mut job = Job::queued(Policy { wait: HOUR, ..IN_BATCH });
    let effects = fail_to_the_end(&mut job, &error, Duration::ZERO);
    assert_eq!((job.state().as_str(), job.life.attempts.len()), ("failed", 3));
    assert_eq!(cause(&effects).retry_at, None);
}

#[test]
fn a_spent_budget_ends_a_job_that_would_have_been_retried() {
    let over_budget = Some(Budget.because("it is spent"));
    let mut job = Job::running(ALONE);
    assert_eq!(cause(&job.end(AttemptEnd { over_budget, ..cut_off(Crash) })).kind, Budget);
}

#[test]
fn a_refusal_is_confirmed_when_another_account_does_the_job() {
    let mut job = Job::running(ALONE);
    let effects = job.end(AttemptEnd { chose_model: true, ..with_spare(refusal(Invalid)) });
    let Effect::CountRefusal { account, refusal } = effects[0].clone() else {
        panic!("{effects:?}")
    };
    assert_eq!((account.as_str(), &refusal.scope), ("a", &Scope::only(["m"])));
    assert_eq!(job.life.setbacks.shunned, ["a"]);

    job.start("b");
    assert_eq!(job.end(answer())[0], Effect::ConfirmRefusal { account, refusal });
}

#[test]
fn a_refused_job_gets_one_second_opinion_and_waits_for_none() {
    let mut job = Job::queued(ALONE);
    fail_to_the_end(&mut job, &with_spare(refusal(Invalid)), Duration::ZERO);
    assert_eq!(job.life.attempts.len(), 2);

    let end = AttemptEnd { elsewhere: Elsewhere::AwaitsPerson, ..refusal(Invalid) };
    assert_eq!(state_after(ALONE, end), "failed");
}

#[test]
fn a_job_that_has_changed_files_keeps_its_tree_between_attempts() {
    for has_changed_files in [false, true] {
        let effects = Job::running(ALONE).end(AttemptEnd { has_changed_files, ..cut_off(Quota) });
        assert_eq!(effects.contains(&Effect::Unlock), !has_changed_files);
    }
}
