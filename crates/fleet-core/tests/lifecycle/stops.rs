//! Stopping a job, and giving one up.

use fleet_core::{
    Failure,
    FailureKind::{Crash, Guard, Quota, Stopped, Timeout},
    lifecycle::{Effect, Input, Policy},
};

use crate::support::*;

#[test]
fn a_stop_leaves_a_job_open_only_if_its_whole_batch_stops() {
    let stopping = Policy { batch_is_stopping: true, ..IN_BATCH };
    for (policy, state) in
        [(ALONE, "stopped"), (IN_BATCH, "stopped"), (stopping, "stopped for now")]
    {
        let mut job = Job::running(policy);
        assert_eq!(job.take(stop()), [Effect::Interrupt(Failure::stopped())]);
        assert_eq!(job.take(stop()), []);
        job.end(cut_off(Stopped));
        assert_eq!(job.state(), state);
    }
}

#[test]
fn a_stop_that_comes_too_late_keeps_a_result_and_prevents_a_retry() {
    let table = [
        (answer(), "ok"),
        (cut_off(Guard), "failed"),
        (cut_off(Crash), "stopped"),
        (cut_off(Quota), "stopped"),
    ];
    for (end, state) in table {
        let mut job = Job::running(ALONE);
        job.take(stop());
        job.end(end);
        assert_eq!(job.state(), state);
    }
}

#[test]
fn a_job_that_would_be_billed_moves_unless_a_person_stops_it_meanwhile() {
    let billed = Input::Stop(Quota.because("going on would be billed"));
    let table = [
        (vec![billed.clone()], "queued"),
        (vec![billed.clone(), stop()], "stopped"),
        (vec![stop(), billed], "stopped"),
    ];
    for (inputs, state) in table {
        let mut job = Job::running(ALONE);
        let effects = Vec::from_iter(inputs.into_iter().flat_map(|input| job.take(input)));
        assert!(matches!(effects[..], [Effect::Interrupt(_)]), "{effects:?}");
        job.end(cut_off(Quota));
        assert_eq!(job.state(), state);
    }
}

#[test]
fn only_what_was_cut_short_can_be_given_up() {
    let table = [
        (vec![], "given up as stopped"),
        (vec![ended(answer())], "ok"),
        (vec![ended(cut_off(Guard))], "failed"),
        (vec![ended(cut_off(Timeout))], "given up as incomplete"),
        (vec![ended(cut_off(Quota)), Input::Stop(Quota.because("full"))], "given up as stopped"),
    ];
    for (inputs, state) in table {
        let mut job = Job::running(ALONE);
        for input in inputs {
            job.take(input);
        }
        assert_eq!(job.take(Input::GiveUp), []);
        assert_eq!(job.state(), state);
    }
}
