//! A batch's row, and what an earlier run of it left behind.

use std::collections::HashMap;

use fleet_core::{Access, FailureKind};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Store, time};
use crate::{
    Error, Result,
    ids::{BatchId, HolderId, JobId},
};

#[derive(Clone, Debug)]
pub(crate) struct BatchRow {
    pub(crate) seq: BatchId,
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) holder: Option<HolderId>,
    pub(crate) created_at: Timestamp,
    pub(crate) finished: bool,
}

/// A job as an earlier run of its batch left it.
pub(crate) struct EarlierJob {
    pub(crate) seq: JobId,
    pub(crate) settled: bool,
    pub(crate) ok: bool,
    /// Whether it has been started.
    pub(crate) begun: bool,
    /// The access that it had, if that was not enough.
    pub(crate) blocked_at: Option<Access>,
}

fn batch_row(row: &Row) -> rusqlite::Result<BatchRow> {
    Ok(BatchRow {
        seq: row.get("seq")?,
        id: row.get("id")?,
        key: row.get("key")?,
        holder: row.get("holder")?,
        created_at: time(row, "created_at")?.unwrap_or_default(),
        finished: time(row, "finished_at")?.is_some(),
    })
}

impl Store {
    /// Every batch's id starts with this, and no job's does.
    pub(crate) const BATCH_PREFIX: &str = "b-";

    /// The latest run that has either key.
    pub(crate) fn latest_batch(&self, keys: [&str; 2]) -> Result<Option<BatchRow>> {
        let sql = "SELECT * FROM batches WHERE key IN (?, ?) ORDER BY seq DESC LIMIT 1";
        self.row(sql, keys, batch_row)
    }

    pub(crate) fn rekey_batch(&self, seq: BatchId, key: &str) -> Result<()> {
        self.execute("UPDATE batches SET key = ? WHERE seq = ?", params![key, seq]).map(drop)
    }

    /// Gives a job the digest and id that it has today, and the prompt too if it may yet be run.
    pub(crate) fn respell_job(
        &self,
        seq: JobId,
        digest: &[u8],
        label: Option<&str>,
        prompt: &str,
    ) -> Result<()> {
        let sql =
            "UPDATE jobs SET digest = ?2, label = ?3, outcome = json_set(outcome, '$.id', ?3),
                   prompt = iif(state = 'ok', prompt, ?4) WHERE seq = ?1";
        self.execute(sql, params![seq, digest, label, prompt]).map(drop)
    }

    pub(crate) fn batch(&self, seq: BatchId) -> Result<BatchRow> {
        let row = self.row("SELECT * FROM batches WHERE seq = ?", [seq], batch_row)?;
        row.ok_or_else(|| Error::NotFound("the batch has been pruned".into()))
    }

    pub(crate) fn named_batch(&self, name: &str) -> Result<Option<BatchId>> {
        let sql = "SELECT max(seq) FROM batches WHERE name = ? AND name != ''";
        Ok(self.row(sql, [name], |row| row.get(0))?.flatten())
    }

    /// Whether `name` can only mean a batch.
    pub(crate) fn is_batch(&self, name: &str) -> Result<bool> {
        Ok(name.starts_with(Self::BATCH_PREFIX) || self.named_batch(name)?.is_some())
    }

    /// The latest batch of this name, or the one whose id starts so.
    pub(crate) fn find_batch(&self, name_or_prefix: &str) -> Result<BatchId> {
        if let Some(seq) = self.named_batch(name_or_prefix)? {
            return Ok(seq);
        }
        let sql = "SELECT seq, id FROM batches WHERE id >= ?1 AND id < ?1 || '~' LIMIT 4";
        self.find(sql, "batch", name_or_prefix).map(BatchId)
    }

    /// Gives up the unfinished runs of a batch, so that they can be pruned and are never continued.
    pub(crate) fn supersede(&self, key: &str, now: Timestamp) -> Result<()> {
        let never_started = "DELETE FROM jobs WHERE account IS NULL AND NOT settled AND batch IN
                             (SELECT seq FROM batches WHERE key = ? AND finished_at IS NULL)";
        self.execute(never_started, [key])?;
        let sql = "UPDATE batches SET finished_at = ? WHERE key = ? AND finished_at IS NULL";
        self.execute(sql, params![now.as_millisecond(), key]).map(drop)
    }

    /// Begins a new run of the batch `key`.
    pub(crate) fn insert_batch(&self, key: &str, name: &str, now: Timestamp) -> Result<BatchRow> {
        let sql = "INSERT INTO batches (key, name, created_at) VALUES (?, ?, ?)";
        self.execute(sql, params![key, name, now.as_millisecond()])?;
        let seq = self.connection.last_insert_rowid();
        let id = format!("{}{}", Self::BATCH_PREFIX, self.short_id(-seq));
        self.execute("UPDATE batches SET id = ? WHERE seq = ?", params![id, seq])?;
        self.batch(BatchId(seq))
    }

    /// Sets which fleet is running a batch. One that is being run is not finished.
    pub(crate) fn hold_batch(&self, seq: BatchId, holder: Option<HolderId>) -> Result<()> {
        self.execute(
            "UPDATE batches SET holder = ?, finished_at = NULL WHERE seq = ?",
            params![holder, seq],
        )
        .map(drop)
    }

    /// Marks a batch as finished, if all its outcomes are final.
    pub(crate) fn finish_batch(&self, seq: BatchId, now: Timestamp) -> Result<()> {
        let sql = "UPDATE batches SET finished_at = ?2 WHERE seq = ?1
                   AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = ?1 AND NOT settled)";
        self.execute(sql, params![seq, now.as_millisecond()]).map(drop)
    }

    /// The fleets that have had any of a batch's unfinished jobs, such as one that resumed it.
    pub(crate) fn job_holders(&self, batch: BatchId) -> Result<Vec<HolderId>> {
        let sql = "SELECT DISTINCT holder FROM jobs WHERE batch = ? AND holder IS NOT NULL";
        self.rows(sql, [batch], |row| row.get(0))
    }

    /// A batch's jobs, by the digests of their content.
    pub(crate) fn earlier_jobs(&self, batch: BatchId) -> Result<HashMap<[u8; 16], EarlierJob>> {
        let sql = "SELECT digest, seq, settled, state = 'ok', record IS NOT NULL,
                   iif(state = 'incomplete' AND outcome ->> '$.error.kind' = ?, outcome ->> '$.access', NULL)
                   FROM jobs WHERE batch = ?";
        self.rows(sql, params![FailureKind::Blocked.as_str(), batch], |row| {
            let blocked_at =
                row.get::<_, Option<String>>(5)?.and_then(|access| access.parse().ok());
            let (seq, settled, ok, begun) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
            Ok((row.get(0)?, EarlierJob { seq, settled, ok, begun, blocked_at }))
        })
    }

    /// Takes a job that its file no longer has out of its batch. What it did is kept.
    pub(crate) fn detach_job(&self, seq: JobId) -> Result<()> {
        self.execute("UPDATE jobs SET batch = NULL, holder = NULL WHERE seq = ?", [seq]).map(drop)
    }

    pub(crate) fn batch_jobs(&self, batch: BatchId) -> Result<Vec<JobId>> {
        self.rows("SELECT seq FROM jobs WHERE batch = ? ORDER BY seq", [batch], |row| row.get(0))
    }
}
