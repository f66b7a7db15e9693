//! The failure table: whether a job that failed goes back in the queue.
//!
//! Where it then runs, and when, is the scheduler's business: the failure has already held its
//! account if it should.

use std::time::Duration;

use jiff::Timestamp;

use super::{AttemptEnd, Elsewhere, Life, Opening, Policy, Reach, Running, Wait};
use crate::{
    Failure, FailureKind,
    schedule::Refusal,
    time::{after, between},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const AT_ONCE: Remedy = Remedy::Again(Wait::Turn);

#[derive(Debug, PartialEq)]
pub(super) enum Remedy {
    Again(Wait),
    End,
}

pub(super) fn choose(
    job: &mut Life,
    running: &Running,
    end: &AttemptEnd,
    failure: &mut Failure,
    policy: &Policy,
    now: Timestamp,
) -> Remedy {
    use FailureKind::{
        Crash, Empty, Invalid, Model, Protocol, Quota, Stalled, Throttle, Unavailable,
    };
    let was_continued = matches!(running.opening, Opening::Continue(_));
    match failure.kind {
        Quota => AT_ONCE,
        kind if kind.needs_person() => AT_ONCE,
        // The conversation that was to be continued is gone, so the job is handed over instead.
        Invalid if was_continued && end.reach < Reach::Worked => {
            job.thread = None;
            AT_ONCE
        }
        Crash | Empty | Protocol | Stalled => retry(job, policy, now),
        Throttle | Unavailable => wait_out(job, running, end, failure, policy, now),
        Model => leave_account(job, running, end),
        _ => Remedy::End,
    }
}

/// Sends a job that was refused before any work to one other account, to see whose fault that was.
pub(super) fn seek_second_opinion(
    job: &mut Life,
    running: &Running,
    end: &AttemptEnd,
    refusal: &Refusal,
) -> Remedy {
    if job.setbacks.refused_by.is_some() || end.elsewhere != Elsewhere::Possible {
        return Remedy::End;
    }
    job.setbacks.refused_by = Some((running.account.clone(), refusal.clone()));
    leave_account(job, running, end)
}

fn retry(job: &mut Life, policy: &Policy, now: Timestamp) -> Remedy {
    job.setbacks.faults += 1;
    if job.setbacks.faults > policy.retries {
        return Remedy::End;
    }
    let pause = FIRST_PAUSE * 2_u32.pow(job.setbacks.faults.min(6) - 1);
    Remedy::Again(Wait::BackOff(after(now, pause)))
}

fn wait_out(
    job: &mut Life,
    running: &Running,
    end: &AttemptEnd,
    failure: &mut Failure,
    policy: &Policy,
    now: Timestamp,
) -> Remedy {
    let setbacks = &mut job.setbacks;
    // An account that served others just before is not having an outage: the job is at fault.
    let is_first_strike = end.hold.as_ref().is_none_or(|hold| hold.strikes <= 1);
    if failure.kind == FailureKind::Unavailable && is_first_strike {
        setbacks.faults += 1;
    }
    let is_at_fault = setbacks.faults > policy.retries.max(1);

    setbacks.delays.push(running.account.clone());
    let tries_here = setbacks.delays.iter().filter(|name| **name == running.account).count();
    let waited = between(*setbacks.delayed_since.get_or_insert(now), now);
    if tries_here <= policy.retries as usize || waited < policy.wait && !is_at_fault {
        return AT_ONCE;
    }
    failure.retry_at = match &end.hold {
        Some(hold) if !is_at_fault => Some(hold.until),
        _ => None,
    };
    leave_account(job, running, end)
}

fn leave_account(job: &mut Life, running: &Running, end: &AttemptEnd) -> Remedy {
    job.setbacks.shunned.push(running.account.clone());
    if end.elsewhere == Elsewhere::Nowhere { Remedy::End } else { AT_ONCE }
}
