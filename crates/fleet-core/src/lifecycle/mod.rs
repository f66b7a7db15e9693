//! What happens next to a job.
//!
//! A job's [`Life`] changes only through [`advance`], which takes one [`Input`] and returns the
//! [`Effect`]s that the engine is to carry out. Where the job runs is the scheduler's business.

mod attempt;
mod pending;
mod remedy;
mod rework;
mod state;

use std::time::Duration;

pub use attempt::{AttemptEnd, Elsewhere, Reach, ToolUse};
use jiff::Timestamp;
pub use pending::{Pending, Sequel};
use remedy::Remedy;
use rework::Next;
pub use rework::{Objection, Phase, Rework, Standards, Verdict};
pub use state::{
    JobState, Life, MessageKind, Opening, Running, Setbacks, Suspension, Thread, Wait, Work,
};

use crate::{Attempt, Failure, FailureKind, Status, adapter::Conversation, schedule::Refusal};

/// How the caller wants its jobs treated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    /// How often a crash or a stall is retried.
    pub retries: u32,
    /// How long a job waits out an outage.
    pub wait: Duration,
    /// Whether the job is in a batch, which keeps open whatever a later run could do.
    pub in_batch: bool,
    /// Whether that whole batch has been told to stop.
    pub batch_is_stopping: bool,
    /// What its work has to pass.
    pub standards: Standards,
    /// Whether a person has said something to the job that its agent has yet to hear.
    pub has_messages: bool,
}

/// Something that happens to a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// The scheduler has given it an account.
    Start(Running),
    /// Its running attempt has named its conversation.
    Conversation(Conversation),
    /// Its running attempt has ended.
    Ended(Box<AttemptEnd>),
    /// Its check has ended.
    Checked {
        /// What that came to.
        verdict: Verdict,
        /// Set if the job has spent its budget.
        over_budget: Option<Failure>,
    },
    /// A person has given another check to a job whose work has been judged.
    Recheck,
    /// It is to end now, for this reason: a person stopped it, no account can take it, or it has
    /// begun to cost money.
    Stop(Failure),
    /// It has to wait for a reset or the end of an outage.
    Park(Failure),
    /// A person has continued it, perhaps after the process that ran it died.
    Reopen,
    /// A person has said that it need not be kept for continuing.
    GiveUp,
}

/// Something that the engine is to do for a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Have the running attempt end, for this reason.
    Interrupt(Failure),
    /// Count a refusal against an account.
    CountRefusal {
        /// The account that refused the job.
        account: String,
        /// That refusal.
        refusal: Refusal,
    },
    /// Another account has done the job that this one refused.
    ConfirmRefusal {
        /// The account that refused it.
        account: String,
        /// That refusal.
        refusal: Refusal,
    },
    /// Let go of its tree and its conversation.
    Unlock,
    /// Put it back in the queue, after an attempt that failed so.
    Requeue(Failure),
    /// Put it in line for its next phase. It keeps its locks.
    Proceed,
    /// Give its caller an outcome.
    Conclude {
        /// The outcome's status.
        status: Status,
        /// Why that is not `ok`.
        failure: Option<Failure>,
    },
}

/// Moves a job on. An input that does not apply to its state changes nothing.
pub fn advance(job: &mut Life, input: Input, policy: &Policy, now: Timestamp) -> Vec<Effect> {
    let is_in_review = job.is_in_review();
    match (&mut job.state, input) {
        (JobState::Queued(_), Input::Start(running)) => {
            if running.opening == Opening::Fresh && !is_in_review {
                job.thread = None;
            }
            job.state = JobState::Running(running);
        }
        (JobState::Queued(wait), Input::Park(cause)) => *wait = Wait::Reset(cause),
        (JobState::Queued(_) | JobState::Checking, Input::Stop(cause)) => {
            return conclude(job, cause, policy);
        }
        (JobState::Running(running), Input::Conversation(conversation)) if !is_in_review => {
            let primed = running.opening != Opening::Fresh;
            job.thread = Some(Thread { account: running.account.clone(), conversation, primed });
        }
        (JobState::Running(running), Input::Stop(cause)) if running.stopping.is_none() => {
            running.stopping = Some(cause.clone());
            return vec![Effect::Interrupt(cause)];
        }
        // The attempt is already ending, but only so that the job can move.
        (JobState::Running(running), Input::Stop(cause)) if cause.kind == FailureKind::Stopped => {
            running.stopping = Some(cause);
        }
        (JobState::Running(running), Input::Ended(end)) => {
            let running = running.clone();
            return end_attempt(job, &running, *end, policy, now);
        }
        (JobState::Checking, Input::Checked { verdict, over_budget }) => {
            let next = match verdict {
                Verdict::Passed => job.rework.passed(policy.standards),
                Verdict::Failed(how) => {
                    job.rework.send_back(Objection::Check(how), policy.standards)
                }
                Verdict::Unknown(cause) => return conclude(job, cause, policy),
            };
            return go_on(job, next, None, over_budget, policy);
        }
        (_, Input::Recheck) => {
            job.rework.phase = Phase::Recheck;
            job.work = Work::Begun;
            job.state = JobState::Checking;
        }
        (_, Input::Reopen) => reopen(job),
        (_, Input::GiveUp) => give_up(job),
        _ => {}
    }
    Vec::new()
}

fn end_attempt(
    job: &mut Life,
    running: &Running,
    end: AttemptEnd,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Effect> {
    let error = end.failure.as_ref().map(|failure| failure.kind);
    job.attempts.push(Attempt {
        account: running.account.clone(),
        error,
        step: job.rework.phase.step(),
    });
    if !job.is_in_review() {
        if let Some(thread) = &mut job.thread {
            thread.primed |= end.reach == Reach::Worked || error.is_none();
        }
        job.work = job.work.max(end.work_done(running, job.thread.is_some()));
        if end.changed_work || running.writes_unseen {
            job.rework.note_change();
        }
    }
    // A stop that came too late to end the attempt still ends the job, as a spent budget does.
    let stop = running.stopping.clone().filter(|cause| cause.kind == FailureKind::Stopped);

    let mut effects = Vec::new();
    let Some(mut failure) = end.failure.clone() else {
        if let Some((account, refusal)) = job.setbacks.refused_by.take() {
            effects.push(Effect::ConfirmRefusal { account, refusal });
        }
        let next = if job.is_in_review() {
            job.rework.reviewed(end.objections, policy.standards)
        } else {
            job.rework.answered(policy.standards)
        };
        effects.extend(go_on(job, next, stop, end.over_budget, policy));
        return effects;
    };

    let mut remedy = remedy::choose(job, running, &end, &mut failure, policy, now);
    if remedy == Remedy::End && end.is_unexplained_refusal(running, job.work) {
        let refusal = end.refusal(&failure, now);
        remedy = remedy::seek_second_opinion(job, running, &end, &refusal);
        effects.push(Effect::CountRefusal { account: running.account.clone(), refusal });
    }
    match (remedy, stop.or(end.over_budget)) {
        (Remedy::End, _) => effects.extend(conclude(job, failure, policy)),
        (Remedy::Again(_), Some(veto)) => effects.extend(conclude(job, veto, policy)),
        (Remedy::Again(wait), None) => {
            job.state = JobState::Queued(wait);
            // A job that has changed files keeps its tree, or the next would build on half its work.
            if !end.has_changed_files {
                effects.push(Effect::Unlock);
            }
            effects.push(Effect::Requeue(failure));
        }
    }
    effects
}

/// Sends a job that has been answered where the loop says, unless it has to end first.
fn go_on(
    job: &mut Life,
    next: Next,
    stop: Option<Failure>,
    over_budget: Option<Failure>,
    policy: &Policy,
) -> Vec<Effect> {
    let phase = match next {
        // These reach an agent anyway, and take any message with them.
        Next::Phase(phase @ (Phase::Repair | Phase::Escalation)) => phase,
        // The task has changed, so no verdict on it stands.
        next if policy.has_messages && over_budget.is_none() => {
            if !matches!(next, Next::Reject(_)) {
                job.rework.objection = None;
            }
            Phase::Task
        }
        Next::Phase(phase) => phase,
        Next::Accept => return finish(job, Status::Ok, None),
        Next::Reject(failure) => return finish(job, Status::Failed, Some(failure)),
    };
    job.rework.phase = phase;
    job.work = Work::Begun;
    job.setbacks = Setbacks::default();
    if phase == Phase::Escalation {
        job.thread = None;
    }
    // A check costs nothing, so no budget stands in its way.
    let veto = if phase == Phase::Check { stop } else { stop.or(over_budget) };
    if let Some(veto) = veto {
        return conclude(job, veto, policy);
    }
    job.state = state_at_start_of(phase);
    vec![Effect::Proceed]
}

fn state_at_start_of(phase: Phase) -> JobState {
    match phase {
        Phase::Check | Phase::Recheck => JobState::Checking,
        Phase::Task | Phase::Review | Phase::Repair | Phase::Escalation => JobState::default(),
    }
}

/// Ends a job whose work has been judged. If a person reopens it, it is judged again first.
fn finish(job: &mut Life, status: Status, failure: Option<Failure>) -> Vec<Effect> {
    if job.rework.phase != Phase::Task {
        job.rework.phase = Phase::Check;
    }
    job.state = JobState::Finished(status);
    vec![Effect::Unlock, Effect::Conclude { status, failure }]
}

fn reopen(job: &mut Life) {
    job.note_lost_attempt();
    job.setbacks = Setbacks::default();
    if job.state.is_final() {
        job.rework.renew();
    }
    job.state = state_at_start_of(job.rework.phase);
}

/// Ends a job that cannot go on.
fn conclude(job: &mut Life, mut failure: Failure, policy: &Policy) -> Vec<Effect> {
    use FailureKind::{Check, Crash, Empty, Invalid, Model, Protocol, Schema, Stalled};
    let says_nothing_of_the_work =
        matches!(failure.kind, Crash | Empty | Invalid | Model | Protocol | Schema | Stalled);
    if job.is_in_review() && says_nothing_of_the_work && !failure.is_of_setup() {
        failure = Check.because(format!("the review gave no verdict: {failure}"));
    }
    job.state = state_after(&failure, policy);
    let status = job.state.status().expect("the job has just ended");
    vec![Effect::Unlock, Effect::Conclude { status, failure: Some(failure) }]
}

fn state_after(failure: &Failure, policy: &Policy) -> JobState {
    use FailureKind::{Blocked, Quota, Stopped, Throttle, Timeout, Unavailable};
    let waiting = JobState::Suspended(Suspension::Waiting);
    match failure.kind {
        FailureKind::Check if policy.in_batch && failure.is_of_check_itself() => waiting,
        Timeout | Blocked | FailureKind::Question | FailureKind::Check => {
            JobState::Finished(Status::Incomplete)
        }
        Stopped if policy.batch_is_stopping => JobState::Suspended(Suspension::Stopped),
        Stopped => JobState::Finished(Status::Stopped),
        FailureKind::Skipped => JobState::Finished(Status::Skipped),
        Quota => waiting,
        Throttle | Unavailable if policy.in_batch && failure.retry_at.is_some() => waiting,
        kind if policy.in_batch && (kind.needs_person() || failure.is_of_setup()) => waiting,
        _ => JobState::Finished(Status::Failed),
    }
}

fn give_up(job: &mut Life) {
    job.note_lost_attempt();
    match job.state {
        JobState::Finished(Status::Ok | Status::Failed) | JobState::GivenUp(_) => {}
        JobState::Finished(status) => job.state = JobState::GivenUp(status),
        _ => job.state = JobState::GivenUp(Status::Stopped),
    }
}
