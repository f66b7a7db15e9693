//! The loop of check, review, repair and escalation.

use fastrand::Rng;
use fleet_core::{
    FailureKind, Status, Step,
    lifecycle::{AttemptEnd, Input, JobState, Phase, Policy, Standards, Verdict},
};

use crate::support::*;

const STRICT: Standards =
    Standards { is_checked: true, is_reviewed: true, repairs: 1, can_escalate: true };

fn checked(verdict: Verdict) -> Input {
    Input::Checked { verdict, over_budget: None }
}

fn failed() -> Input {
    checked(Verdict::Failed("it failed".into()))
}

fn objection() -> AttemptEnd {
    AttemptEnd { objections: vec!["it has no docs".into()], ..answer() }
}

#[test]
fn a_job_goes_round_the_loop_and_a_restart_repeats_no_finished_step() {
    let mut job = Job::queued(Policy { standards: STRICT, ..IN_BATCH });
    // `None` starts the attempt that is due.
    let story = [
        (None, "new on a", Phase::Task),
        (Some(named("c1")), "new on a", Phase::Task),
        (Some(ended(answer())), "checking", Phase::Check),
        (Some(Input::Reopen), "checking", Phase::Check),
        (Some(failed()), "queued", Phase::Repair),
        (None, "continuing c1 on a", Phase::Repair),
        (Some(ended(cut_off(FailureKind::Quota))), "queued", Phase::Repair),
        (Some(Input::Stop(FailureKind::Quota.because("it is full"))), "waiting", Phase::Repair),
        (Some(Input::Reopen), "queued", Phase::Repair),
        (None, "continuing c1 on a", Phase::Repair),
        (Some(ended(answer())), "checking", Phase::Check),
        (Some(checked(Verdict::Passed)), "queued", Phase::Review),
        (None, "new on a", Phase::Review),
        (Some(named("the reviewer's")), "new on a", Phase::Review),
        // The one repair has been used, in spite of the restarts.
        (Some(ended(objection())), "queued", Phase::Escalation),
        (None, "new on a", Phase::Escalation),
        (Some(named("c2")), "new on a", Phase::Escalation),
        (Some(ended(answer())), "checking", Phase::Check),
        (Some(failed()), "queued", Phase::Repair),
        (None, "continuing c2 on a", Phase::Repair),
        (Some(ended(answer())), "checking", Phase::Check),
        (Some(failed()), "failed", Phase::Check),
        (Some(Input::Recheck), "checking", Phase::Recheck),
        (Some(checked(Verdict::Passed)), "queued", Phase::Review),
        (None, "new on a", Phase::Review),
        (Some(ended(answer())), "ok", Phase::Check),
        (Some(Input::Recheck), "checking", Phase::Recheck),
        (Some(checked(Verdict::Passed)), "ok", Phase::Check),
    ];
    for (number, (input, state, phase)) in story.into_iter().enumerate() {
        job.take(input.unwrap_or_else(|| start(&job.life, "a")));
        job.read_back();
        assert_eq!((job.state().as_str(), job.life.rework.phase), (state, phase), "step {number}");
    }
    assert_eq!(job.life.thread.unwrap().conversation.id, "c2");
}

#[test]
fn only_work_that_has_passed_is_ok_and_the_loop_is_bounded() {
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let standards = Standards {
            is_checked: random.bool(),
            is_reviewed: random.bool(),
            repairs: random.u32(..4),
            can_escalate: random.bool(),
        };
        let mut job = Job::queued(Policy { standards, ..IN_BATCH });
        let (mut has_passed, mut is_approved) = (false, false);
        while job.life.state.status().is_none() {
            if random.u8(..5) == 0 {
                job.read_back();
                job.take(Input::Reopen);
            }
            if job.life.state == JobState::Checking {
                has_passed = random.bool();
                job.take(if has_passed { checked(Verdict::Passed) } else { failed() });
            } else if job.life.is_in_review() {
                is_approved = random.bool();
                job.start("b");
                job.end(if is_approved { answer() } else { objection() });
            } else {
                let changed_work = random.u8(..4) > 0;
                has_passed = false;
                is_approved &= !changed_work;
                job.start("a");
                job.end(AttemptEnd { changed_work, ..answer() });
            }
        }
        let deserves =
            (has_passed || !standards.is_checked) && (is_approved || !standards.is_reviewed);
        assert_eq!(job.life.state.status() == Some(Status::Ok), deserves, "seed {seed}");
        let authors = job.life.attempts.iter().filter(|it| it.step != Step::Review).count() as u32;
        assert!(
            authors <= (1 + standards.repairs) * (1 + u32::from(standards.can_escalate)),
            "seed {seed}"
        );
    }
}

#[test]
fn a_stop_that_comes_with_the_answer_leaves_it_unchecked_and_not_ok() {
    let mut job = Job::running(Policy { standards: STRICT, ..ALONE });
    job.take(stop());
    job.end(answer());
    assert_eq!(job.state(), "stopped");
    job.take(Input::Reopen);
    assert_eq!(job.state(), "checking");
}
