//! One job's bad week.

use fleet_core::{
    FailureKind::{Auth, Crash, Invalid, Model, Quota, Stalled, Stopped, Throttle, Timeout},
    lifecycle::{
        Input,
        Work::{Begun, NotBegun},
    },
};

use crate::support::*;

#[expect(clippy::large_enum_variant, reason = "a box would clutter the table")]
enum Step {
    StartOn(&'static str),
    Take(Input),
    StopBatch,
    /// The process ends, and a person runs the batch again.
    Restart,
}
use Step::*;

#[test]
fn a_job_gets_through_a_week_of_failures_and_restarts() {
    let full = || Quota.because("every window is full").until(START + HOUR);
    let story = [
        // Nothing has begun, so the task is simply sent again.
        (StartOn("a"), "new on a", NotBegun),
        (Take(ended(refusal(Auth))), "queued", NotBegun),
        (StartOn("b"), "new on b", NotBegun),
        (Take(ended(with_spare(refusal(Model)))), "queued", NotBegun),
        (Take(Input::Stop(Auth.because("log in"))), "waiting", NotBegun),
        (Restart, "queued", NotBegun),
        (StartOn("a"), "new on a", NotBegun),
        (Take(named("c1")), "new on a", NotBegun),
        (Take(ended(refusal(Throttle))), "queued", NotBegun),
        (StartOn("a"), "new on a", NotBegun),
        (Take(named("c2")), "new on a", NotBegun),
        // From here on it goes back to its conversation.
        (Take(ended(cut_off(Quota))), "queued", Begun),
        (Take(Input::Park(full())), "parked", Begun),
        (StartOn("a"), "continuing c2 on a", Begun),
        (Take(ended(cut_off(Crash))), "pausing", Begun),
        (StartOn("a"), "continuing c2 on a", Begun),
        (Take(ended(refusal(Stalled))), "pausing", Begun),
        (StartOn("a"), "continuing c2 on a", Begun),
        // The laptop dies in mid-turn. The retries start afresh.
        (Restart, "queued", Begun),
        (StartOn("a"), "continuing c2 on a", Begun),
        (Take(ended(cut_off(Crash))), "pausing", Begun),
        // Another account gets a hand-over, and the old conversation is not gone back to.
        (StartOn("b"), "new on b", Begun),
        (Take(named("c3")), "new on b", Begun),
        (StopBatch, "new on b", Begun),
        (Take(ended(cut_off(Stopped))), "stopped for now", Begun),
        (Restart, "queued", Begun),
        (Take(Input::Stop(full())), "waiting", Begun),
        (Restart, "queued", Begun),
        // The vendor has lost that conversation.
        (StartOn("b"), "continuing c3 on b", Begun),
        (Take(ended(refusal(Invalid))), "queued", Begun),
        (StartOn("b"), "new on b", Begun),
        (Take(named("c4")), "new on b", Begun),
        (Take(ended(cut_off(Timeout))), "incomplete", Begun),
        (Restart, "queued", Begun),
        (StartOn("b"), "continuing c4 on b", Begun),
        (Take(ended(answer())), "ok", Begun),
    ];
    let mut job = Job::queued(IN_BATCH);
    for (number, (step, state, work)) in story.into_iter().enumerate() {
        job.now += 4 * HOUR;
        match step {
            StartOn(account) => job.start(account),
            Take(input) => _ = job.take(input),
            StopBatch => {
                job.policy.batch_is_stopping = true;
                job.take(stop());
            }
            Restart => {
                job.read_back();
                job.policy = IN_BATCH;
                job.take(Input::Reopen);
            }
        }
        assert_eq!((job.state().as_str(), job.life.work), (state, work), "step {number}");
    }
    assert_eq!(job.life.attempts.len(), 11);
    assert!(job.life.setbacks.shunned.is_empty());
}
