//! Where a job stands, and what it has been through. All of it is stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Phase, Rework};
use crate::{Attempt, Failure, Status, Step, adapter::Conversation, schedule::Refusal};

/// All that decides what happens next to a job. The default is a job that has just been queued.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Life {
    /// Where it stands.
    pub state: JobState,
    /// Whether it opens a conversation, or goes on with one.
    pub message: MessageKind,
    /// How far its task has got.
    pub work: Work,
    /// Its latest conversation.
    pub thread: Option<Thread>,
    /// The attempts that were seen to end, oldest first.
    pub attempts: Vec<Attempt>,
    /// What counts against trying again.
    pub setbacks: Setbacks,
    /// How far it has got with its check and its review.
    #[serde(skip_serializing_if = "Rework::is_unused")]
    pub rework: Rework,
}

/// Where a job stands. A queued or running job whose process has died stays as it was last stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It will start when it can.
    Queued(Wait),
    /// An agent is working on it.
    Running(Running),
    /// Its work is being checked, or waits for that. It needs no account.
    Checking,
    /// Its caller has had an outcome, but a later run goes on with it.
    Suspended(Suspension),
    /// Its outcome is final, unless a person reopens it.
    Finished(Status),
    /// It was cut short, and a person has said that it need not be kept.
    GivenUp(Status),
}

/// What a queued job waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// A slot, a tree or a reading.
    Turn,
    /// The end of a pause between retries.
    BackOff(Timestamp),
    /// A reset, or the end of an outage.
    Reset(Failure),
}

/// An attempt that is under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Running {
    /// The account that it runs on.
    pub account: String,
    /// How it began.
    pub opening: Opening,
    /// Whether it can change files with neither a tool event nor git to show it.
    pub writes_unseen: bool,
    /// Why it has been told to end, if it has.
    pub stopping: Option<Failure>,
}

/// Why a job with an outcome is kept open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suspension {
    /// No account can take it until a reset, or until a person acts.
    Waiting,
    /// Its whole batch was stopped.
    Stopped,
}

/// Whether a job opens a conversation, or goes on with one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    /// It is the first message.
    #[default]
    First,
    /// The conversation began before it.
    FollowUp,
}

/// How far a job's task has got. It never goes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// The task can simply be sent again.
    #[default]
    NotBegun,
    /// A program has run that may have changed files, with nothing to show it.
    Unknown,
    /// The task must be continued, and not begun again.
    Begun,
}

/// How an attempt begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    /// In a new conversation, which is told of any earlier work.
    #[default]
    Fresh,
    /// As a new message in a conversation.
    Reply(Conversation),
    /// As the rest of a turn that was cut off.
    Continue(Conversation),
}

/// A conversation, and the account that has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The account's name.
    pub account: String,
    /// The vendor's handle.
    pub conversation: Conversation,
    /// Whether the model is known to have taken in the task. A first request may have been lost.
    pub primed: bool,
}

/// What counts against trying again. It starts afresh when a person continues the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setbacks {
    /// Failures that cost a retry.
    pub(super) faults: u32,
    /// The account of each throttle or outage.
    pub(super) delays: Vec<String>,
    /// When the first of those was.
    pub(super) delayed_since: Option<Timestamp>,
    /// The accounts that the job is not to go back to.
    pub shunned: Vec<String>,
    /// The account that refused it before any work, and so had it sent to another.
    pub(super) refused_by: Option<(String, Refusal)>,
}

impl Default for JobState {
    fn default() -> Self {
        Self::Queued(Wait::Turn)
    }
}

impl JobState {
    /// The status of the job's outcome, if it has one.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Queued(_) | Self::Running(_) | Self::Checking => None,
            Self::Suspended(Suspension::Waiting) => Some(Status::Waiting),
            Self::Suspended(Suspension::Stopped) => Some(Status::Stopped),
            Self::Finished(status) | Self::GivenUp(status) => Some(*status),
        }
    }

    /// Whether a later run of its batch leaves the job as it is.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Finished(_) | Self::GivenUp(_))
    }
}

impl Life {
    /// A message in a conversation that began before it: another job's, or else `adopted`.
    pub fn follow_up(adopted: Option<Thread>) -> Self {
        Self { message: MessageKind::FollowUp, thread: adopted, ..Self::default() }
    }

    /// Whether a model took in the task, so that a later message should know of it.
    pub fn has_context(&self) -> bool {
        let is_running = matches!(self.state, JobState::Running(_));
        let was_heard = self.thread.as_ref().is_some_and(|thread| thread.primed || is_running);
        self.is_answered() || self.work == Work::Begun || was_heard
    }

    /// Whether the latest attempt went well.
    pub fn is_answered(&self) -> bool {
        self.attempts.last().is_some_and(|last| last.error.is_none())
    }

    /// Whether its next attempt, or its running one, is a review. That is no part of its conversation.
    pub fn is_in_review(&self) -> bool {
        self.rework.phase == Phase::Review
    }

    /// The latest attempt that worked on the task, as opposed to reviewing it.
    pub fn last_author(&self) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| attempt.step != Step::Review)
    }

    /// The conversation of a turn that was cut off or sent back, which is the place to go on.
    pub fn unfinished_thread(&self) -> Option<&Thread> {
        if self.work == Work::Begun && !self.is_in_review() { self.thread.as_ref() } else { None }
    }

    /// The account of its conversation, or else of its latest attempt.
    pub fn account(&self) -> Option<&str> {
        match &self.thread {
            Some(thread) => Some(&thread.account),
            None => self.last_author().map(|last| last.account.as_str()),
        }
    }

    /// How an attempt would begin on `account`, which can resume conversations. `before` is the
    /// conversation that the jobs before this one left off in.
    pub fn opening_on(&self, account: &str, before: Option<&Thread>) -> Opening {
        let is_here = |thread: &&Thread| thread.account == account;
        if let Some(own) = self.unfinished_thread().filter(is_here) {
            return Opening::Continue(own.conversation.clone());
        }
        let latest = self.thread.as_ref().filter(|thread| thread.primed).or(before);
        match latest.filter(is_here) {
            Some(latest) if self.message == MessageKind::FollowUp && self.work != Work::Begun => {
                Opening::Reply(latest.conversation.clone())
            }
            _ => Opening::Fresh,
        }
    }

    /// If the job's process died during an attempt, assumes the most that the attempt can have done.
    pub(super) fn note_lost_attempt(&mut self) {
        let JobState::Running(running) = &self.state else { return };
        if self.is_in_review() {
            return;
        }
        self.rework.note_change();
        if self.thread.is_some() {
            self.work = Work::Begun;
        } else if running.writes_unseen {
            self.work = self.work.max(Work::Unknown);
        }
    }
}
