//! What fleets hold, and ask of each other: locks, the log of who wrote where, and stops.

use jiff::Timestamp;
use rusqlite::params;

use super::{Json, Store, json};
use crate::{
    Result,
    ids::{BatchId, HolderId, JobId},
    workspace::{Changes, Writer},
};

/// A working tree or a conversation that one job has to itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lock {
    pub(crate) name: String,
    pub(crate) job: JobId,
    pub(crate) holder: HolderId,
}

/// What a fleet is asked to stop.
#[derive(Clone, Copy)]
pub(crate) enum StopTarget {
    Job(JobId),
    Batch(BatchId),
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

    pub(crate) fn delete_locks(&self, job: JobId, holder: HolderId) -> Result<()> {
        self.execute("DELETE FROM locks WHERE job = ? AND holder = ?", params![job, holder])
            .map(drop)
    }

    /// Forgets all that a dead holder held here. What its jobs were writing stays unknown.
    pub(crate) fn release_holder(&self, holder: HolderId, now: Timestamp) -> Result<()> {
        self.execute("DELETE FROM locks WHERE holder = ?", [holder])?;
        self.execute("DELETE FROM stops WHERE holder = ?", [holder])?;
        self.execute("DELETE FROM parked WHERE holder = ?", [holder])?;
        let sql = "UPDATE writes SET ended_at = ? WHERE ended_at IS NULL AND holder = ?";
        self.execute(sql, params![now.as_millisecond(), holder]).map(drop)
    }

    pub(crate) fn begin_write(&self, writer: &Writer, job: JobId, holder: HolderId) -> Result<()> {
        let values = params![Json(writer), job, holder];
        self.execute("INSERT INTO writes (writer, job, holder) VALUES (?, ?, ?)", values).map(drop)
    }

    pub(crate) fn end_write(
        &self,
        job: JobId,
        changes: Option<&Changes>,
        now: Timestamp,
    ) -> Result<()> {
        /// No attempt that could still be running began this long ago.
        const KEPT_MS: i64 = 7 * 24 * 3600 * 1000;
        let now = now.as_millisecond();
        let sql = "UPDATE writes SET ended_at = ?, changes = ? WHERE ended_at IS NULL AND job = ?";
        self.execute(sql, params![now, changes.map(Json), job])?;
        self.execute("DELETE FROM writes WHERE ended_at < ?", [now - KEPT_MS]).map(drop)
    }

    /// Logs changes that a job has made in passing.
    pub(crate) fn log_write(
        &self,
        writer: &Writer,
        job: JobId,
        changes: &Changes,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO writes (writer, job, ended_at, changes) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![Json(writer), job, now.as_millisecond(), Json(changes)]).map(drop)
    }

    /// The other jobs that have been writing since a time, with their changes where those are known.
    pub(crate) fn other_writes(
        &self,
        job: JobId,
        since: Timestamp,
    ) -> Result<Vec<(Writer, Option<Changes>)>> {
        let sql = "SELECT writer, changes FROM writes
                   WHERE job != ? AND (ended_at IS NULL OR ended_at > ?)";
        let rows: Result<Vec<_>> = self.rows(sql, params![job, since.as_millisecond()], |row| {
            let changes = json(row, "changes")?;
            Ok(json(row, "writer")?.map(|writer| (writer, changes)))
        });
        Ok(rows?.into_iter().flatten().collect())
    }

    pub(crate) fn holder_of(&self, target: StopTarget) -> Result<Option<HolderId>> {
        Ok(match target {
            StopTarget::Job(job) => self.job(job)?.holder,
            StopTarget::Batch(batch) => self.batch(batch)?.holder,
        })
    }

    pub(crate) fn has_jobs(&self, holder: HolderId) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM jobs WHERE holder = ?", [holder], |_| Ok(()))?.is_some())
    }

    pub(crate) fn request_stop(&self, holder: HolderId, target: StopTarget) -> Result<()> {
        let (job, batch) = match target {
            StopTarget::Job(job) => (Some(job), None),
            StopTarget::Batch(batch) => (None, Some(batch)),
        };
        self.execute("INSERT INTO stops VALUES (?, ?, ?)", params![holder, job, batch]).map(drop)
    }

    /// The jobs and batches that `holder` has been asked to stop.
    pub(crate) fn take_stops(&self, holder: HolderId) -> Result<Vec<StopTarget>> {
        let sql = "DELETE FROM stops WHERE holder = ? RETURNING job, batch";
        self.rows(sql, [holder], |row| match row.get("job")? {
            Some(job) => Ok(StopTarget::Job(job)),
            None => Ok(StopTarget::Batch(row.get("batch")?)),
        })
    }
}
