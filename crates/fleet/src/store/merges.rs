//! What merges have done with a batch and with each of its rows.

use std::collections::HashMap;

use fleet_core::merge::{Landing, LeftOutCause, Merge, MergedRow};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Store, json};
use crate::{
    Result,
    ids::{BatchId, JobId},
};

/// How one row stands on one branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RowRecord {
    pub(crate) landing: Landing,
    pub(crate) merged: Option<Merged>,
    /// The follow-ups that were sent to repair it.
    pub(crate) repairs: Vec<String>,
    /// How many of its `repairs` those have used.
    pub(crate) repairs_used: u32,
    /// Why the latest was sent.
    pub(crate) sent_back: Option<Setback>,
    pub(crate) pending: Option<PendingRepair>,
}

impl Default for RowRecord {
    fn default() -> Self {
        let evidence = "the merge ended before it was judged".to_owned();
        Self {
            landing: Landing::LeftOut { cause: LeftOutCause::Undecided, evidence },
            merged: None,
            repairs: Vec::new(),
            repairs_used: 0,
            sent_back: None,
            pending: None,
        }
    }
}

/// The commit of a job's branch whose change was merged, and the commit that has that change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Merged {
    pub(crate) source: String,
    pub(crate) commit: String,
}

/// What keeps a change off the branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setback {
    pub(crate) cause: LeftOutCause,
    pub(crate) evidence: String,
}

/// A repair that has been decided on. It is stored first, so that any later merge can take it up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingRepair {
    /// The job's branch, its base, and the job that stood for the row, as they were before.
    pub(crate) source: String,
    pub(crate) base: String,
    pub(crate) standing: i64,
    /// The tip that it is moved onto, and the commit that does so.
    pub(crate) onto: String,
    pub(crate) moved: String,
    /// The follow-up is the job of the conversation that has this message and comes `after` this one.
    pub(crate) message: String,
    pub(crate) after: i64,
}

pub(crate) enum MergeWrite {
    /// The merge itself, without its rows.
    Summary {
        batch: BatchId,
        started_at: Timestamp,
        merge: Box<Merge>,
    },
    Row {
        job: JobId,
        branch: String,
        record: Box<RowRecord>,
    },
    /// A conversation's own change now begins at this commit. Its `setup` still runs where it did.
    Base {
        root: JobId,
        commit: String,
    },
    /// What a repair has spent counts for the batch.
    Charge {
        job: JobId,
        batch: BatchId,
    },
    /// This job's outcome counts for the row again.
    Standing {
        root: JobId,
        job: JobId,
    },
}

impl Store {
    pub(crate) fn record_merge(&self, writes: &[MergeWrite]) -> Result<()> {
        for write in writes {
            match write {
                MergeWrite::Summary { batch, started_at, merge } => self.execute(
                    "INSERT OR REPLACE INTO merges VALUES (?, ?, ?, ?)",
                    params![batch, merge.branch, started_at.as_millisecond(), Json(merge)],
                ),
                MergeWrite::Row { job, branch, record } => self.execute(
                    "INSERT OR REPLACE INTO merged_rows SELECT seq, ?, ? FROM jobs WHERE seq = ?",
                    params![branch, Json(record), job],
                ),
                MergeWrite::Base { root, commit } => self.execute(
                    "UPDATE jobs SET record = json_set(record, '$.worktree.base', ?2, '$.worktree.rests_on',
                         coalesce(record ->> '$.worktree.rests_on', record ->> '$.worktree.base'))
                     WHERE (seq = ?1 OR root = ?1) AND record ->> '$.worktree' IS NOT NULL",
                    params![root, commit],
                ),
                MergeWrite::Charge { job, batch } => {
                    self.execute("UPDATE attempts SET batch = ? WHERE job = ?", params![batch, job])
                }
                MergeWrite::Standing { root, job } => self.execute(
                    "UPDATE jobs SET succeeded_by = nullif(?2, ?1) WHERE seq = ?1",
                    params![root, job],
                ),
            }?;
            if let MergeWrite::Standing { root, .. } = write {
                self.recount_batch_of(*root)?;
            }
        }
        Ok(())
    }

    /// How the row `job` stands on each branch that it was to be merged into.
    pub(crate) fn row_records(&self, job: JobId) -> Result<HashMap<String, RowRecord>> {
        let sql = "SELECT branch, record FROM merged_rows WHERE job = ?";
        self.rows(sql, [job], |row| Ok((row.get(0)?, row.get::<_, Json<RowRecord>>(1)?.0)))
    }

    pub(crate) fn was_merged(&self, batch: BatchId, branch: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM merges WHERE batch = ? AND branch = ?";
        Ok(self.row(sql, params![batch, branch], |_| Ok(()))?.is_some())
    }

    /// Whether the latest merge of a batch has run to its end.
    pub(crate) fn has_merge_ended(&self, batch: BatchId) -> Result<bool> {
        let sql = "SELECT summary FROM merges WHERE batch = ? ORDER BY started_at DESC LIMIT 1";
        let latest = self.row(sql, [batch], |row| row.get::<_, Json<Merge>>(0))?;
        Ok(latest.is_some_and(|Json(merge)| merge.finished_at.is_some() && merge.error.is_none()))
    }

    /// The latest merge of a batch.
    pub(crate) fn last_merge(&self, batch: BatchId) -> Result<Option<Merge>> {
        let sql = "SELECT branch FROM merges WHERE batch = ? ORDER BY started_at DESC LIMIT 1";
        match self.row(sql, [batch], |row| row.get::<_, String>(0))? {
            Some(branch) => self.merge_into(batch, &branch),
            None => Ok(None),
        }
    }

    /// The latest merge of a batch into `branch`, with its rows in the order in which they merge.
    pub(crate) fn merge_into(&self, batch: BatchId, branch: &str) -> Result<Option<Merge>> {
        let sql = "SELECT summary FROM merges WHERE batch = ? AND branch = ?";
        let found = self.row(sql, params![batch, branch], |row| row.get::<_, Json<Merge>>(0))?;
        let Some(Json(mut merge)) = found else { return Ok(None) };
        let sql = "SELECT seq, id, label, input, merged_rows.record FROM jobs
                   JOIN merged_rows ON job = seq WHERE batch = ? AND branch = ?";
        let mut rows: HashMap<JobId, MergedRow> =
            self.rows(sql, params![batch, branch], |row| {
                let Json(record): Json<RowRecord> = row.get("record")?;
                let mut merged = MergedRow::new(row.get::<_, String>("id")?, record.landing);
                merged.id = row.get("label")?;
                merged.input = json(row, "input")?.unwrap_or_default();
                merged.repairs = record.repairs;
                merged.repairs_used = record.repairs_used;
                Ok((row.get("seq")?, merged))
            })?;
        merge.rows = self.ordered_rows(batch)?.iter().filter_map(|job| rows.remove(job)).collect();
        Ok(Some(merge))
    }
}
