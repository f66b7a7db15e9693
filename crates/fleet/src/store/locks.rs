//! What fleets hold, and ask of each other: locks, the log of who wrote where, and stops.

use std::{collections::BTreeSet, path::Path};

use jiff::Timestamp;
use rusqlite::params;

use super::{Json, Store, json};
use crate::Result;

/// A working tree or a conversation that one job has to itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lock {
    pub(crate) name: String,
    pub(crate) job: i64,
    pub(crate) holder: i64,
}

impl Store {
    pub(crate) fn locks(&self) -> Result<Vec<Lock>> {
        self.rows("SELECT name, job, holder FROM locks", [], |row| {
            Ok(Lock { name: row.get(0)?, job: row.get(1)?, holder: row.get(2)? })
        })
    }

    pub(crate) fn insert_lock(&self, Lock { name, job, holder }: &Lock) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO locks VALUES (?, ?, ?)", params![name, job, holder])
            .map(drop)
    }

    pub(crate) fn delete_locks(&self, job: i64, holder: i64) -> Result<()> {
        self.execute("DELETE FROM locks WHERE job = ? AND holder = ?", [job, holder]).map(drop)
    }

    /// Forgets all that a dead holder held here.
    pub(crate) fn release_holder(&self, holder: i64) -> Result<()> {
        self.execute("DELETE FROM locks WHERE holder = ?", [holder])?;
        self.execute("DELETE FROM stops WHERE holder = ?", [holder])?;
        self.execute("DELETE FROM writes WHERE ended_at IS NULL AND holder = ?", [holder]).map(drop)
    }

    pub(crate) fn begin_write(&self, tree: &Path, job: i64, holder: i64) -> Result<()> {
        let values = params![tree.to_string_lossy(), job, holder];
        self.execute("INSERT INTO writes (tree, job, holder) VALUES (?, ?, ?)", values).map(drop)
    }

    pub(crate) fn end_write(
        &self,
        job: i64,
        files: &BTreeSet<String>,
        now: Timestamp,
    ) -> Result<()> {
        /// No attempt that could still be running began this long ago.
        const KEPT_MS: i64 = 7 * 24 * 3600 * 1000;
        let now = now.as_millisecond();
        let sql = "UPDATE writes SET ended_at = ?, files = ? WHERE ended_at IS NULL AND job = ?";
        self.execute(sql, params![now, Json(files), job])?;
        self.execute("DELETE FROM writes WHERE ended_at < ?", [now - KEPT_MS]).map(drop)
    }

    /// What other jobs have changed in `tree` since a time. `None` is one that is still writing.
    pub(crate) fn other_writes(
        &self,
        tree: &Path,
        job: i64,
        since: Timestamp,
    ) -> Result<Vec<Option<BTreeSet<String>>>> {
        let sql = "SELECT files FROM writes WHERE tree = ? AND job != ? AND (ended_at IS NULL OR ended_at >= ?)";
        self.rows(sql, params![tree.to_string_lossy(), job, since.as_millisecond()], |row| {
            json(row, "files")
        })
    }

    pub(crate) fn request_stop(
        &self,
        holder: i64,
        job: Option<i64>,
        batch: Option<i64>,
    ) -> Result<()> {
        self.execute("INSERT INTO stops VALUES (?, ?, ?)", params![holder, job, batch]).map(drop)
    }

    /// The jobs and batches that `holder` has been asked to stop.
    pub(crate) fn take_stops(&self, holder: i64) -> Result<Vec<(Option<i64>, Option<i64>)>> {
        let sql = "DELETE FROM stops WHERE holder = ? RETURNING job, batch";
        self.rows(sql, [holder], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
