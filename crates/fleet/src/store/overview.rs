//! How far each batch has got, and what its jobs wait for.
//!
//! A batch's rows are counted when a fleet lets go of it, so that a listing reads only the jobs of
//! those that are being run.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Store, batches::GIVEN_NAME, json, sql_limit, time};
use crate::{
    Result,
    ids::{BatchId, HolderId, JobId, SpecId},
};

/// Why the row `jobs` waits for a reset, or null if it does not. Its holder may have died since.
pub(super) const PARKED_FOR: &str = "iif(jobs.state = 'queued', (
    SELECT cause FROM parked WHERE parked.holder = jobs.holder AND parked.spec = jobs.spec
    AND parked.batch IS jobs.batch), NULL)";

/// A batch's row, as a listing needs it.
pub(crate) struct OverviewRow {
    pub(crate) seq: BatchId,
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) folder: Option<String>,
    pub(crate) holder: Option<HolderId>,
    pub(crate) closer: Option<HolderId>,
    pub(crate) is_paused: bool,
    pub(crate) obstacle: Option<String>,
    pub(crate) command: Vec<String>,
    pub(crate) created_at: Timestamp,
    pub(crate) finished_at: Option<Timestamp>,
    /// It is `None` if they have to be counted.
    pub(crate) counts: Option<Vec<Count>>,
}

/// Some rows of a batch that stand alike.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Count {
    pub(crate) state: String,
    pub(crate) holder: Option<i64>,
    pub(crate) has_begun: bool,
    pub(crate) parked_for: Option<String>,
    /// Whether they passed their latest check, if they have had one that could tell.
    pub(crate) passed: Option<bool>,
    pub(crate) jobs: u32,
}

/// The jobs of one lane, which wait for a reset.
pub(crate) struct Parking<'a> {
    pub(crate) holder: HolderId,
    pub(crate) lane: i64,
    pub(crate) batch: Option<BatchId>,
    pub(crate) cause: &'a str,
}

impl Store {
    /// The batches that the `living` are running, and then the newest of the others.
    pub(crate) fn overview(
        &self,
        living: &[HolderId],
        most: Option<usize>,
    ) -> Result<Vec<OverviewRow>> {
        let sql = format!(
            "SELECT seq, id, {GIVEN_NAME} AS given, iif({GIVEN_NAME} IS NULL, nullif(name, ''), NULL) AS file,
                 folder, holder, closer, paused, obstacle, command, created_at, finished_at, counts
             FROM batches
             ORDER BY coalesce(holder, 0) IN (SELECT value FROM json_each(?)) DESC, seq DESC LIMIT ?"
        );
        self.rows(&sql, params![Json(living), sql_limit(most)], |row| {
            Ok(OverviewRow {
                seq: row.get("seq")?,
                id: row.get("id")?,
                name: row.get("given")?,
                file: row.get("file")?,
                folder: row.get("folder")?,
                holder: row.get("holder")?,
                closer: row.get("closer")?,
                is_paused: row.get("paused")?,
                obstacle: row.get("obstacle")?,
                command: json(row, "command")?.unwrap_or_default(),
                created_at: time(row, "created_at")?.unwrap_or_default(),
                finished_at: time(row, "finished_at")?,
                counts: json(row, "counts")?,
            })
        })
    }

    /// Counts a batch's rows, each as the follow-up that counts for it has left it.
    pub(crate) fn count_rows(&self, batch: BatchId) -> Result<Vec<Count>> {
        // Looking for the word first spares parsing the records of jobs that have no check.
        let sql = format!(
            "SELECT coalesce(later.state, jobs.state), jobs.holder, jobs.account IS NOT NULL, {PARKED_FOR},
                 iif(instr(coalesce(later.record, jobs.record), '\"passed\"'),
                     coalesce(later.record, jobs.record) ->> '$.check.passed', NULL),
                 count(*)
             FROM jobs LEFT JOIN jobs AS later
                 ON later.seq = jobs.succeeded_by AND later.outcome IS NOT NULL
             WHERE jobs.batch = ? GROUP BY 1, 2, 3, 4, 5"
        );
        self.rows(&sql, [batch], |row| {
            Ok(Count {
                state: row.get(0)?,
                holder: row.get(1)?,
                has_begun: row.get(2)?,
                parked_for: row.get(3)?,
                passed: row.get(4)?,
                jobs: row.get(5)?,
            })
        })
    }

    /// Notes that no fleet has a batch any more, and what cut it short if anything did.
    pub(crate) fn let_go_of_batch(&self, batch: BatchId, obstacle: Option<&str>) -> Result<()> {
        let sql = "UPDATE batches SET holder = NULL, obstacle = ?, counts = ? WHERE seq = ?";
        self.execute(sql, params![obstacle, Json(self.count_rows(batch)?), batch]).map(drop)
    }

    /// Brings a batch's stored counts up to date, if it has any.
    pub(super) fn recount(&self, batch: BatchId) -> Result<()> {
        let sql = "SELECT 1 FROM batches WHERE seq = ? AND counts IS NOT NULL";
        if self.row(sql, [batch], |_| Ok(()))?.is_some() {
            let counts = Json(self.count_rows(batch)?);
            self.execute("UPDATE batches SET counts = ? WHERE seq = ?", params![counts, batch])?;
        }
        Ok(())
    }

    /// The same for the batch of a `row` that has changed outside it, if it is in one.
    pub(crate) fn recount_batch_of(&self, row: JobId) -> Result<()> {
        let sql = "SELECT batch FROM jobs WHERE seq = ? AND batch IS NOT NULL";
        match self.row(sql, [row], |row| row.get(0))? {
            Some(batch) => self.recount(batch),
            None => Ok(()),
        }
    }

    pub(crate) fn park(&self, parking: &Parking, spec: SpecId) -> Result<()> {
        let Parking { holder, lane, batch, cause } = parking;
        let values = params![holder, spec, lane, batch, cause];
        self.execute("INSERT OR REPLACE INTO parked VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    pub(crate) fn unpark(&self, holder: HolderId, lane: i64) -> Result<()> {
        let sql = "DELETE FROM parked WHERE holder = ? AND lane = ?";
        self.execute(sql, params![holder, lane]).map(drop)
    }

    pub(crate) fn parked_for(&self, job: JobId) -> Result<Option<String>> {
        let sql = format!("SELECT {PARKED_FOR} FROM jobs WHERE seq = ?");
        Ok(self.row(&sql, [job], |row| row.get(0))?.flatten())
    }
}
