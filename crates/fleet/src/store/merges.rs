//! What merges have done with a batch and with each of its rows.

use fleet_core::merge::{Landing, Merge, MergedRow};
use serde::{Deserialize, Serialize};

use super::{Json, Store, json};
use crate::{Result, ids::BatchId};

/// How one row stands on one branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RowRecord {
    pub(crate) landing: Landing,
    /// The follow-ups that were sent to repair it.
    #[serde(default)]
    pub(crate) repairs: Vec<String>,
}

impl Store {
    /// The latest merge of a batch, with its rows in the order in which they were stored.
    pub(crate) fn last_merge(&self, batch: BatchId) -> Result<Option<Merge>> {
        let sql = "SELECT summary FROM merges WHERE batch = ? ORDER BY started_at DESC LIMIT 1";
        let found = self.row(sql, [batch], |row| row.get::<_, Json<Merge>>(0))?;
        let Some(Json(mut merge)) = found else { return Ok(None) };
        let sql = "SELECT id, label, input, merged_rows.record FROM jobs
                   JOIN merged_rows ON job = seq WHERE batch = ? AND branch = ? ORDER BY seq";
        merge.rows = self.rows(sql, rusqlite::params![batch, merge.branch], |row| {
            let Json(record): Json<RowRecord> = row.get("record")?;
            let mut merged = MergedRow::new(row.get::<_, String>("id")?, record.landing);
            merged.id = row.get("label")?;
            merged.input = json(row, "input")?.unwrap_or_default();
            merged.repairs = record.repairs;
            Ok(merged)
        })?;
        Ok(Some(merge))
    }
}
