//! What a job has been through so far. It is stored, so that another process can carry on.

use std::{collections::BTreeSet, time::Duration};

use fleet_core::{Attempt, adapter::Conversation, schedule::Refusal};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    price::Spent,
    workspace::{Snapshot, Worktree},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) attempts: Vec<Attempt>,
    /// Whether it is a message in a conversation that began before it.
    pub(crate) follow_up: bool,
    /// The latest conversation.
    pub(crate) thread: Option<Thread>,
    /// Whether an attempt got far enough that the job must be continued, and not begun again.
    pub(crate) under_way: bool,
    /// Whether an attempt began and was not seen to end.
    pub(crate) in_flight: bool,
    /// Whether an attempt ran that could change files with nothing to show it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_have_written_unseen: bool,
    /// When the latest attempt began.
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) model: Option<String>,
    /// Whether `model` was asked for, as opposed to being the vendor's choice.
    pub(crate) chose_model: bool,
    pub(crate) spent: Spent,
    pub(crate) ran_for: Duration,
    pub(crate) notes: Vec<String>,
    pub(crate) changed: Option<BTreeSet<String>>,
    /// The working tree as the running attempt found it.
    pub(crate) baseline: Option<Snapshot>,
    pub(crate) worktree: Option<Worktree>,
    pub(crate) branch: Option<String>,
    pub(crate) setbacks: Setbacks,
    /// Whether a person has said that it need not be kept for resuming.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) given_up: bool,
}

/// A conversation, and the account that has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Thread {
    pub(crate) account: String,
    pub(crate) conversation: Conversation,
    /// Whether the model is known to have taken in the task. A first request may have been lost.
    pub(crate) primed: bool,
}

/// What counts against trying again. It starts afresh when a person continues the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setbacks {
    /// Failures that cost a retry.
    pub(crate) faults: u32,
    /// The account of each throttle or outage, and when the first was.
    pub(crate) delays: Vec<String>,
    pub(crate) delayed_since: Option<Timestamp>,
    /// The accounts that it is not to go back to.
    pub(crate) shunned: Vec<String>,
    /// The account that refused it before any work, and so had it sent to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refused_by: Option<(String, Refusal)>,
}

impl Thread {
    /// The lock that keeps two turns of the conversation apart.
    pub(crate) fn lock(&self) -> String {
        format!("conversation {}", self.conversation.id)
    }
}

impl Record {
    /// Whether a model took in the task, so that a later message should know of it.
    pub(crate) fn has_context(&self) -> bool {
        self.is_answered()
            || self.under_way
            || self.thread.as_ref().is_some_and(|t| t.primed || self.in_flight)
    }

    /// Whether the latest attempt went well.
    pub(crate) fn is_answered(&self) -> bool {
        self.attempts.last().is_some_and(|last| last.error.is_none())
    }

    /// The conversation of a turn that was cut off, which is the place to go on.
    pub(crate) fn unfinished_thread(&self) -> Option<&Thread> {
        self.thread.as_ref().filter(|_| self.under_way || self.in_flight)
    }

    /// The account of the latest attempt.
    pub(crate) fn account(&self) -> Option<&str> {
        let thread = self.thread.as_ref().map(|thread| thread.account.as_str());
        thread.or(self.attempts.last().map(|last| last.account.as_str()))
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn has_changed_files(&self) -> bool {
        self.changed.as_ref().is_some_and(|files| !files.is_empty())
    }
}
