//! What became of a batch, for the person who comes back to it. See [`Fleet::report`](crate::Fleet::report).

mod accounts;
pub(crate) mod activity;
mod assemble;
mod cause;
mod deadline;
mod models;
mod row;
mod yields;

pub use accounts::{AccountUse, Reading, Span, WindowUse};
use activity::BatchActivity;
pub(crate) use assemble::{assemble, wasted_first_try};
pub use cause::Cause;
pub use deadline::Deadline;
pub use fleet_core::batch::WastedFirstTry;
use fleet_core::{Failure, FailureKind, Hint};
use jiff::Timestamp;
pub use models::ModelRates;
pub use row::Row;
pub(crate) use row::{first_line, name as row_name};
use serde::Serialize;
pub use yields::Yield;
pub(crate) use yields::yields;

pub use crate::workspace::Diff;
use crate::{Result, ids::BatchId, store::Store};

/// What became of a batch. Each of its rows is in exactly one of `needs_you`, `landed`, `done`,
/// `unchanged` and `pending`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The batch's id.
    pub batch: String,
    /// Its name or else its file, if it has either.
    pub name: Option<String>,
    /// The folder that it was begun in.
    pub folder: Option<String>,
    /// Whether there is more to come.
    pub state: BatchState,
    /// Whether the accounts were made up.
    pub simulated: bool,
    /// Whether its jobs are a cluster's, and so in no store on this machine.
    #[serde(skip)]
    pub on_cluster: bool,
    /// When it was begun.
    pub started_at: Timestamp,
    /// When the latest of its jobs ended.
    pub ended_at: Option<Timestamp>,
    /// When it was wanted, if it was told.
    pub deadline: Option<Deadline>,
    /// How many rows it has.
    pub jobs: usize,
    /// The rows that a person must see to, by cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs_you: Vec<Group>,
    /// Its latest merge.
    pub merge: Option<MergeSummary>,
    /// The rows whose work is on that merge's branch.
    pub landed: Vec<Row>,
    /// The other `ok` rows: answers, and work that is yet to be merged.
    pub done: Vec<Row>,
    /// The `ok` rows that could write, and changed nothing.
    pub unchanged: Vec<Row>,
    /// The rows that a running fleet has yet to finish.
    pub pending: Vec<Row>,
    /// The jobs that hold messages to its rows which have not been sent, and which no fleet has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<String>,
    /// How often each model's work passed.
    pub models: Vec<ModelRates>,
    /// Set if its jobs are escalated so often that their first try costs more than it saves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wasted_first_try: Option<WastedFirstTry>,
    /// What was used on each account.
    pub accounts: Vec<AccountUse>,
}

impl Report {
    /// Every row, with those that need a person first.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        let needy = self.needs_you.iter().flat_map(|group| &group.rows);
        needy.chain(&self.landed).chain(&self.done).chain(&self.unchanged).chain(&self.pending)
    }
}

/// Whether there is more to come of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BatchState {
    /// A fleet is running it, or merging it.
    Running,
    /// It has work left, and continues when it is run again.
    Unfinished,
    /// A person has paused it. It starts no job until it is continued.
    Paused,
    /// It has ended for good.
    Finished,
}

impl BatchState {
    pub(crate) fn of(
        store: &Store,
        batch: BatchId,
        activity: BatchActivity,
        is_paused: bool,
        is_finished: bool,
    ) -> Result<Self> {
        Ok(match activity {
            BatchActivity::Merging => Self::Running,
            _ if is_finished => Self::Finished,
            _ if is_paused => Self::Paused,
            BatchActivity::Running => Self::Running,
            // Its own merge was cut off, and another has done the rest.
            BatchActivity::Idle
                if store.has_merge_ended(batch)? && !store.has_work_left(batch)? =>
            {
                Self::Finished
            }
            BatchActivity::Idle => Self::Unfinished,
        })
    }

    /// The state as it is written.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Unfinished => "unfinished",
            Self::Paused => "paused",
            Self::Finished => "finished",
        }
    }
}

/// Rows that need a person for the same reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The reason.
    pub cause: Cause,
    /// The kind of their failure, if their jobs are not `ok`.
    pub kind: Option<FailureKind>,
    /// The next step, where their failure names one.
    pub hint: Option<Hint>,
    /// The rows, in the batch's order.
    pub rows: Vec<Row>,
}

/// The latest merge of a batch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MergeSummary {
    /// The branch that was merged into.
    pub branch: String,
    /// The commit that it was left at.
    pub tip: Option<String>,
    /// Whether the branch has been deleted since.
    pub is_deleted: bool,
    /// The most repairs that a row which is left out has used up.
    pub repairs_used: u32,
    /// The command that the tip had to pass.
    pub check: Option<String>,
    /// Why the merge ended early, through no fault of any job.
    pub error: Option<Failure>,
    /// When it ended. It is `None` while it runs, and if it was killed.
    pub finished_at: Option<Timestamp>,
}
