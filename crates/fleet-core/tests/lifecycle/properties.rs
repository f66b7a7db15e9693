//! Random inputs, in and out of turn, with restarts between them.

use std::time::Duration;

use fastrand::Rng;
use fleet_core::{
    FailureKind::{self, *},
    Status,
    adapter::Capabilities,
    lifecycle::{
        AttemptEnd, Effect, Elsewhere, Input, JobState, Life, Opening, Policy, Reach, Work,
    },
};

use crate::support::*;

const SEEDS: u64 = 300;
const STEPS: usize = 60;
const ACCOUNTS: [&str; 3] = ["a", "b", "c"];

fn any_job(random: &mut Rng) -> Job {
    let in_batch = random.bool();
    let mut job = Job::queued(Policy {
        has_messages: false,
        retries: random.u32(..4),
        wait: HOUR * random.u32(..2),
        in_batch,
        batch_is_stopping: in_batch && random.bool(),
        standards: UNCHECKED,
    });
    if random.bool() {
        job.life = Life::follow_up(None);
    }
    job
}

fn any_kind(random: &mut Rng) -> FailureKind {
    random.choice(Vec::from_iter(kinds())).unwrap()
}

fn any_failure(random: &mut Rng, kind: FailureKind) -> AttemptEnd {
    let reaches = [Reach::Nowhere, Reach::Asked, Reach::SignedIn, Reach::Worked];
    let places = [Elsewhere::Nowhere, Elsewhere::AwaitsPerson, Elsewhere::Possible];
    let mut rarely = || random.u8(..8) == 0;
    AttemptEnd {
        used_tokens: rarely(),
        used_tools: rarely(),
        answered: rarely(),
        has_changed_files: rarely(),
        over_budget: rarely().then(|| Budget.because("it is spent")),
        capabilities: Capabilities { remote: rarely(), streams: !rarely(), ..Default::default() },
        reach: random.choice(reaches).unwrap(),
        hold: hold(kind, random.u32(1..4)),
        elsewhere: random.choice(places).unwrap(),
        ..refusal(kind)
    }
}

fn any_input(random: &mut Rng, life: &Life) -> Input {
    let kind = any_kind(random);
    match random.u8(..24) {
        0..6 => start(life, random.choice(ACCOUNTS).unwrap()),
        6..9 => named(&format!("c{}", life.attempts.len())),
        9..16 => ended(any_failure(random, kind)),
        16 => ended(answer()),
        17 => stop(),
        18 => Input::Stop(Quota.because("going on would be billed")),
        19 => Input::Park(kind.because("no account has room").until(START + HOUR)),
        20 => Input::GiveUp,
        _ => Input::Reopen,
    }
}

/// Calls `check` with each step of each seed's job: the job before, the input, the job after and
/// the effects.
fn walk(mut check: impl FnMut(u64, &Job, &Input, &Job, &[Effect])) {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let mut job = any_job(random);
        for _ in 0..STEPS {
            job.now += Duration::from_mins(random.u64(..20));
            let (before, input) = (job.clone(), any_input(random, &job.life));
            let effects = job.take(input.clone());
            check(seed, &before, &input, &job, &effects);
        }
    }
}

fn is_running(job: &Job) -> bool {
    matches!(job.life.state, JobState::Running(_))
}

#[test]
fn reading_a_job_back_changes_no_decision() {
    walk(|seed, before, input, after, effects| {
        let mut restarted = before.clone();
        restarted.read_back();
        assert_eq!(restarted.take(input.clone()), effects, "seed {seed}");
        assert_eq!(restarted.life, after.life, "seed {seed}");
    });
}

#[test]
fn work_never_goes_back_and_no_attempt_is_forgotten() {
    walk(|seed, before, input, after, _| {
        assert!(after.life.work >= before.life.work, "seed {seed}");
        let new = after.life.attempts.strip_prefix(&before.life.attempts[..]);
        let has_ended = is_running(before) && matches!(input, Input::Ended(_));
        assert_eq!(new.map(<[_]>::len), Some(has_ended.into()), "seed {seed}");
    });
}

#[test]
fn a_task_that_has_begun_is_never_sent_to_its_conversation_as_new() {
    walk(|seed, _, _, Job { life, .. }, _| {
        if let (Work::Begun, Some(thread)) = (life.work, &life.thread) {
            let opening = life.opening_on(&thread.account, Some(thread));
            assert_eq!(opening, Opening::Continue(thread.conversation.clone()), "seed {seed}");
        }
    });
}

#[test]
fn each_ending_is_told_once_and_leaves_nothing_locked() {
    walk(|seed, before, input, after, effects| {
        let was_open = before.life.state.status().is_none() && *input != Input::GiveUp;
        let ending = after.life.state.status().filter(|_| was_open);
        let told = effects.iter().filter_map(|effect| match effect {
            Effect::Conclude { status, failure } => Some((*status, failure.is_none())),
            _ => None,
        });
        let expected = ending.map(|status| (status, status == Status::Ok));
        assert_eq!(Vec::from_iter(told), expected.as_slice(), "seed {seed}");
        assert!(ending.is_none() || effects.contains(&Effect::Unlock), "seed {seed}");

        let goes_again = was_open && ending.is_none() && is_running(before) && !is_running(after);
        let requeued = effects.iter().filter(|effect| matches!(effect, Effect::Requeue(_)));
        let expected = goes_again && *input != Input::Reopen;
        assert_eq!(requeued.count(), usize::from(expected), "seed {seed}");
    });
}

#[test]
fn only_a_person_changes_a_job_that_has_an_outcome() {
    walk(|seed, before, input, after, effects| {
        if before.life.state.status().is_some() && !matches!(input, Input::Reopen | Input::GiveUp) {
            assert_eq!((&after.life, effects), (&before.life, &[][..]), "seed {seed}");
        }
    });
}

#[test]
fn a_stop_ends_the_job_however_its_attempt_ends() {
    let random = &mut Rng::with_seed(0);
    walk(|seed, _, _, job, _| {
        let (mut job, kind) = (job.clone(), any_kind(random));
        job.take(stop());
        job.end(any_failure(random, kind));
        assert!(job.life.state.status().is_some(), "seed {seed}: it is {}", job.state());
    });
}

#[test]
fn retries_are_bounded() {
    // A limit or a bad login holds its account, so the scheduler is what bounds those.
    let kinds = [Crash, Protocol, Stalled, Empty, Invalid, Model, Throttle, Unavailable];
    let each_takes = Duration::from_mins(20);
    for seed in 0..SEEDS * 10 {
        let random = &mut Rng::with_seed(seed);
        let mut job = any_job(random);
        let retries = job.policy.retries as usize;
        let while_waiting = job.policy.wait.div_duration_f64(each_takes) as usize;
        // Its own retries, and then each account's share of throttles and the try that leaves it.
        let most = retries + while_waiting + ACCOUNTS.len() * (retries + 1);
        while job.life.state.status().is_none() {
            let shunned = &job.life.setbacks.shunned;
            let open = ACCOUNTS.into_iter().filter(|name| !shunned.iter().any(|it| it == name));
            let Some(account) = random.choice(Vec::from_iter(open)) else { break };
            job.start(account);
            job.now += each_takes;
            let kind = random.choice(kinds).unwrap();
            job.end(with_spare(any_failure(random, kind)));
            job.read_back();
            assert!(job.life.attempts.len() <= most, "seed {seed}: {:#?}", job.life);
        }
    }
}
