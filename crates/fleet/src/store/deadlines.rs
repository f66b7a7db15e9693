//! When a run of a batch is wanted.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Store, json};
use crate::{Result, ids::BatchId};

/// A run's `by`, and the instant that this meant when it was given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Due {
    pub(crate) given: String,
    /// It is `None` if the run was told to have no deadline.
    pub(crate) at: Option<Timestamp>,
}

impl Store {
    pub(crate) fn due(&self, batch: BatchId) -> Result<Option<Due>> {
        let due =
            self.row("SELECT due FROM batches WHERE seq = ?", [batch], |row| json(row, "due"))?;
        Ok(due.flatten())
    }

    pub(crate) fn set_due(&self, batch: BatchId, due: &Due) -> Result<()> {
        self.execute("UPDATE batches SET due = ? WHERE seq = ?", params![Json(due), batch])
            .map(drop)
    }
}
