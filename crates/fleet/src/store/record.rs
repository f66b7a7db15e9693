//! What a job has been through so far. It is stored, so that another process can carry on.

use std::{collections::BTreeSet, time::Duration};

use fleet_core::{
    Check,
    lifecycle::{Life, Thread},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    setup::Spent,
    workspace::{Snapshot, Worktree},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// What decides its next step. Only `lifecycle::advance` changes it.
    pub(crate) life: Life,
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
    /// Whether the job left work that is not on the branch.
    pub(crate) uncommitted: bool,
    /// Whether some of that should have been there, as an ignored file need not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
    /// The commit that the person's tree was on when a job that writes there began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_commit: Option<String>,
    /// The answer that is being judged or mended. Once the job has ended, its outcome has that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) check: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) imported: Option<Imported>,
}

/// How a job that another fleet ran was last brought here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Imported {
    /// A fingerprint of its row as it was then.
    pub(crate) version: u64,
    /// Where that left its branch.
    pub(crate) tip: Option<String>,
}

/// What an attempt said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) text: String,
    pub(crate) data: Option<serde_json::Value>,
}

impl Answer {
    /// What a check or a reviewer is given: the data, if the job has a schema.
    pub(crate) fn content(&self) -> String {
        self.data.as_ref().map_or_else(|| self.text.clone(), ToString::to_string)
    }
}

impl Record {
    /// Its model, if that was asked for and was not just the vendor's default.
    pub(crate) fn chosen_model(&self) -> Option<String> {
        if self.chose_model { self.model.clone() } else { None }
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Takes on the branch and the changes of a `later` job in the same conversation.
    pub(crate) fn take_work_of(&mut self, later: Self) {
        self.worktree = later.worktree;
        self.branch = later.branch;
        self.is_partial = later.is_partial;
        if let Some(changed) = later.changed {
            self.changed.get_or_insert_default().extend(changed);
        }
    }

    /// The lock that a follow-up to this job takes, in the conversation that began with `root`.
    pub(crate) fn follow_up_lock(&self, root: crate::ids::JobId) -> String {
        self.life.thread.as_ref().map_or(format!("job {}", root.0), conversation_lock)
    }

    pub(crate) fn has_changed_files(&self) -> bool {
        self.changed.as_ref().is_some_and(|files| !files.is_empty())
    }
}

/// The name of the lock that keeps two turns of a conversation apart.
pub(crate) fn conversation_lock(thread: &Thread) -> String {
    format!("conversation {}", thread.conversation.id)
}
