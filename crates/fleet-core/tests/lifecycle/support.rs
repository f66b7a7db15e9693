//! A job that is driven as the engine would drive it, and its states in a few words.

use std::time::Duration;

use fleet_core::{
    Failure, FailureKind,
    adapter::{Capabilities, Conversation},
    lifecycle::{
        AttemptEnd, Effect, Elsewhere, Input, JobState, Life, Opening, Policy, Reach, Running,
        Standards, Suspension, Wait, advance,
    },
    schedule::{Account, Claim, Ending, Hold},
};
use jiff::Timestamp;

pub(crate) const START: Timestamp = Timestamp::constant(1_799_020_800, 0);
pub(crate) const HOUR: Duration = Duration::from_hours(1);

pub(crate) const UNCHECKED: Standards =
    Standards { is_checked: false, is_reviewed: false, repairs: 2, can_escalate: false };
pub(crate) const ALONE: Policy = Policy {
    retries: 2,
    wait: Duration::ZERO,
    in_batch: false,
    batch_is_stopping: false,
    standards: UNCHECKED,
    has_messages: false,
};
pub(crate) const IN_BATCH: Policy = Policy { in_batch: true, ..ALONE };

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) life: Life,
    pub(crate) policy: Policy,
    pub(crate) now: Timestamp,
}

impl Job {
    pub(crate) fn queued(policy: Policy) -> Self {
        Self { life: Life::default(), policy, now: START }
    }

    pub(crate) fn running(policy: Policy) -> Self {
        let mut job = Self::queued(policy);
        job.start("a");
        job
    }

    pub(crate) fn take(&mut self, input: Input) -> Vec<Effect> {
        advance(&mut self.life, input, &self.policy, self.now)
    }

    pub(crate) fn start(&mut self, account: &str) {
        self.take(start(&self.life, account));
    }

    pub(crate) fn end(&mut self, end: AttemptEnd) -> Vec<Effect> {
        self.take(ended(end))
    }

    /// Keeps only what the store would.
    pub(crate) fn read_back(&mut self) {
        self.life = serde_json::from_str(&serde_json::to_string(&self.life).unwrap()).unwrap();
    }

    pub(crate) fn state(&self) -> String {
        match &self.life.state {
            JobState::Queued(Wait::Turn) => "queued".into(),
            JobState::Queued(Wait::BackOff(_)) => "pausing".into(),
            JobState::Queued(Wait::Reset(_)) => "parked".into(),
            JobState::Running(Running { account, opening, .. }) => match opening {
                Opening::Fresh => format!("new on {account}"),
                Opening::Reply(to) => format!("replying in {} on {account}", to.id),
                Opening::Continue(cut_off) => format!("continuing {} on {account}", cut_off.id),
            },
            JobState::Checking => "checking".into(),
            JobState::Suspended(Suspension::Waiting) => "waiting".into(),
            JobState::Suspended(Suspension::Stopped) => "stopped for now".into(),
            JobState::Finished(status) => status.to_string(),
            JobState::GivenUp(status) => format!("given up as {status}"),
        }
    }
}

pub(crate) fn kinds() -> impl Iterator<Item = FailureKind> {
    FailureKind::WORDS.iter().map(|word| word.parse().unwrap())
}

pub(crate) fn start(life: &Life, account: &str) -> Input {
    let opening = life.opening_on(account, None);
    Input::Start(Running { account: account.into(), opening, ..Running::default() })
}

pub(crate) fn named(conversation: &str) -> Input {
    Input::Conversation(Conversation::new(conversation))
}

pub(crate) fn ended(end: AttemptEnd) -> Input {
    Input::Ended(Box::new(end))
}

pub(crate) fn stop() -> Input {
    Input::Stop(Failure::stopped())
}

fn claim() -> Claim {
    Claim { serial: 1, owner: 1, model: "m".into(), since: START }
}

/// An attempt that gave an answer, for a job that has no other account.
pub(crate) fn answer() -> AttemptEnd {
    AttemptEnd {
        failure: None,
        reach: Reach::Worked,
        used_tokens: true,
        used_tools: false,
        answered: true,
        has_changed_files: false,
        changed_work: true,
        objections: Vec::new(),
        over_budget: None,
        claim: claim(),
        task: 7,
        chose_model: false,
        capabilities: Capabilities { resume: true, streams: true, ..Capabilities::default() },
        hold: None,
        elsewhere: Elsewhere::Nowhere,
    }
}

/// An attempt that failed before the model did anything.
pub(crate) fn refusal(kind: FailureKind) -> AttemptEnd {
    let failure = Some(kind.because("it failed"));
    AttemptEnd { failure, reach: Reach::SignedIn, used_tokens: false, answered: false, ..answer() }
}

/// An attempt that failed after it had used a tool.
pub(crate) fn cut_off(kind: FailureKind) -> AttemptEnd {
    AttemptEnd { reach: Reach::Worked, used_tokens: true, used_tools: true, ..refusal(kind) }
}

pub(crate) fn with_spare(end: AttemptEnd) -> AttemptEnd {
    AttemptEnd { elsewhere: Elsewhere::Possible, ..end }
}

/// The hold on an account that has failed so this many times in a row.
pub(crate) fn hold(kind: FailureKind, strikes: u32) -> Option<Hold> {
    let (mut account, failure) = (Account::default(), kind.because("it failed"));
    account.finish(&claim(), Ending { failure: Some(&failure), ..Ending::default() }, START);
    let mut hold = account.holds().next()?.clone();
    hold.strikes = strikes;
    Some(hold)
}

/// The failure of the outcome that `effects` end with.
#[track_caller]
pub(crate) fn cause(effects: &[Effect]) -> &Failure {
    match effects.last() {
        Some(Effect::Conclude { failure: Some(failure), .. }) => failure,
        _ => panic!("no failed outcome in {effects:?}"),
    }
}
