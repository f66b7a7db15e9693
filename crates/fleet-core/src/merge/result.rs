//! What became of a merge, and of each row in it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Failure, Input, text::keywords};

/// How a batch stands on one branch, after the latest merge into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Merge {
    /// The batch's id.
    pub batch: String,
    /// The branch that was merged into.
    pub branch: String,
    /// The commit that the merge left it at. It is `None` if the branch has not been made.
    pub tip: Option<String>,
    /// The command that the tip had to pass.
    pub check: Option<String>,
    /// How often the merge ran that command.
    pub checks: u32,
    /// How many commits the merge added.
    pub added: usize,
    /// Why the merge ended early, through no fault of any job.
    pub error: Option<Failure>,
    /// When it ended. It is `None` while it runs, and if it was killed.
    pub finished_at: Option<Timestamp>,
    /// The rows, with what earlier merges into this branch did too.
    pub rows: Vec<MergedRow>,
}

impl Merge {
    /// A merge that has done nothing yet.
    pub fn new(batch: impl Into<String>, branch: impl Into<String>) -> Self {
        Self {
            batch: batch.into(),
            branch: branch.into(),
            tip: None,
            check: None,
            checks: 0,
            added: 0,
            error: None,
            finished_at: None,
            rows: Vec::new(),
        }
    }

    /// The rows whose work is not on the branch.
    pub fn left_out(&self) -> impl Iterator<Item = &MergedRow> {
        self.rows.iter().filter(|row| matches!(row.landing, Landing::LeftOut { .. }))
    }

    /// Whether it ran to its end, and left nothing out.
    pub fn is_complete(&self) -> bool {
        self.finished_at.is_some() && self.error.is_none() && self.left_out().next().is_none()
    }
}

/// One row of a batch in a merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergedRow {
    /// fleet's id for the row's first job.
    pub job: String,
    /// The caller's id for it.
    pub id: Option<String>,
    /// The values that its prompt was made from.
    #[serde(default, skip_serializing_if = "Input::is_empty")]
    pub input: Input,
    /// What became of its work.
    #[serde(flatten)]
    pub landing: Landing,
    /// The ids of the follow-ups in which the merge sent the work back to be repaired.
    pub repairs: Vec<String>,
    /// How many of its `repairs` it has used up on this branch.
    #[serde(default)]
    pub repairs_used: u32,
}

impl MergedRow {
    /// A row with no id, input or repair.
    pub fn new(job: impl Into<String>, landing: Landing) -> Self {
        Self {
            job: job.into(),
            id: None,
            input: Input::new(),
            landing,
            repairs: Vec::new(),
            repairs_used: 0,
        }
    }
}

/// What became of a row's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Landing {
    /// It is on the branch.
    Landed {
        /// The commit that holds it, or the latest one if a follow-up has added to it.
        commit: String,
    },
    /// It changed nothing, or nothing that the branch lacked.
    Unchanged,
    /// It is not on the branch. The job's own branch still has it.
    LeftOut {
        /// Why.
        cause: LeftOutCause,
        /// The files in conflict, the end of the check's output, or a sentence.
        evidence: String,
    },
}

keywords! {
    /// Why a row was left out of a merge.
    #[non_exhaustive]
    pub enum LeftOutCause as "cause" {
        /// Its job is not `ok`, or has not ended.
        NotOk = "not_ok",
        /// It conflicts with what is on the branch.
        Conflict = "conflict",
        /// The check fails once it is added.
        Check = "check",
        /// A row that it comes after was left out.
        Parent = "parent",
        /// Its work is not on a branch in this repository.
        NoBranch = "no_branch",
        /// The merge ended before it was judged, so nothing is known against it.
        Undecided = "undecided",
    }
}
