//! A batch's row.

use fleet_core::{Budget, Hint, Options, text};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Holders, Json, Store, json, specs::StoredOptions, time};
use crate::{
    Error, Result,
    error::refuse,
    ids::{BatchId, HolderId, JobId, JobKey, SpecId},
    workspace::Pins,
};

/// One run of a batch.
#[derive(Clone, Debug)]
pub(crate) struct BatchRow {
    pub(crate) seq: BatchId,
    pub(crate) id: String,
    pub(crate) key: String,
    /// The name that it was given.
    pub(crate) name: Option<String>,
    pub(crate) holder: Option<HolderId>,
    /// The fleet that has run all its jobs, and is about to record it as finished.
    pub(crate) closer: Option<HolderId>,
    pub(crate) created_at: Timestamp,
    pub(crate) finished_at: Option<Timestamp>,
    pub(crate) folder: Option<String>,
    /// What it was last given for all its jobs.
    pub(crate) options: Options,
    pub(crate) template: Option<String>,
    pub(crate) budget: Option<Budget>,
    pub(crate) pins: Pins,
    /// Whether any job has been cut from its list.
    pub(crate) has_cuts: bool,
}

impl BatchRow {
    /// Whether a living fleet is running it.
    pub(crate) fn is_being_run(&self, holders: &Holders) -> bool {
        self.holder.is_some_and(|holder| holders.is_alive(holder))
    }
}

/// The name that a row of `batches` was given. Where it has none, that column holds its file's.
pub(super) const GIVEN_NAME: &str = "iif(key GLOB '2 name *' OR key GLOB 'name *', name, NULL)";

fn select_batches(rest: &str) -> String {
    format!(
        "SELECT *, {GIVEN_NAME} AS given, EXISTS (SELECT 1 FROM cut_jobs WHERE batch = seq) AS has_cuts
         FROM batches {rest}"
    )
}

/// A batch's rows whose outcome is not final.
const WORK_LEFT: &str = "SELECT 1 FROM jobs WHERE batch = ?1 AND NOT settled
    AND NOT EXISTS (SELECT 1 FROM jobs AS later WHERE seq = jobs.succeeded_by AND settled)";

fn batch_row(row: &Row) -> rusqlite::Result<BatchRow> {
    Ok(BatchRow {
        seq: row.get("seq")?,
        id: row.get("id")?,
        key: row.get("key")?,
        name: row.get("given")?,
        holder: row.get("holder")?,
        closer: row.get("closer")?,
        created_at: time(row, "created_at")?.unwrap_or_default(),
        finished_at: time(row, "finished_at")?,
        folder: row.get("folder")?,
        options: json::<StoredOptions>(row, "options")?.unwrap_or_default().into(),
        template: row.get("template")?,
        budget: json(row, "budget")?,
        pins: json(row, "pins")?.unwrap_or_default(),
        has_cuts: row.get("has_cuts")?,
    })
}

impl Store {
    /// The id of every batch that was run here starts with this, and no job's does.
    pub(crate) const BATCH_PREFIX: &str = "b-";

    /// The runs that have either key, latest first: the `latest` few, and all that have work left.
    pub(crate) fn runs(&self, keys: [&str; 2], latest: u32) -> Result<Vec<BatchRow>> {
        let sql = select_batches(
            "WHERE key IN (?1, ?2) AND (finished_at IS NULL OR has_cuts OR seq IN (
                 SELECT seq FROM batches WHERE key IN (?1, ?2) ORDER BY seq DESC LIMIT ?3))
             ORDER BY seq DESC",
        );
        self.rows(&sql, params![keys[0], keys[1], latest], batch_row)
    }

    /// Stores what a run is known by, and what it has been given.
    pub(crate) fn describe_batch(&self, run: &BatchRow) -> Result<()> {
        let sql = "UPDATE batches SET key = ?, folder = ?, options = ?, template = ?, budget = ? WHERE seq = ?";
        let options = Json(StoredOptions::from(run.options.clone()));
        let values =
            params![run.key, run.folder, options, run.template, run.budget.map(Json), run.seq];
        self.execute(sql, values).map(drop)
    }

    pub(crate) fn pin_batch(&self, seq: BatchId, pins: &Pins) -> Result<()> {
        self.execute("UPDATE batches SET pins = ? WHERE seq = ?", params![Json(pins), seq])
            .map(drop)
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
        let row = self.row(&select_batches("WHERE seq = ?"), [seq], batch_row)?;
        row.ok_or_else(|| Error::NotFound("the batch has been pruned".into()))
    }

    /// The latest run of this name in each folder that has one.
    fn runs_named(&self, name: &str) -> Result<Vec<BatchRow>> {
        let sql = select_batches(
            "WHERE seq IN (
                 SELECT max(seq) FROM batches WHERE name = ? AND name != '' GROUP BY folder)",
        );
        self.rows(&sql, [name], batch_row)
    }

    /// Whether `name` can only mean a batch.
    pub(crate) fn is_batch(&self, name: &str) -> Result<bool> {
        if name.starts_with(Self::BATCH_PREFIX) || !self.runs_named(name)?.is_empty() {
            return Ok(true);
        }
        // An imported batch keeps the id that it came with.
        Ok(self.row("SELECT 1 FROM batches WHERE id = ?", [name], |_| Ok(()))?.is_some())
    }

    /// As [`is_batch`](Self::is_batch), but it is an error if `name` is no job's either.
    pub(crate) fn names_a_batch(&self, name: &str) -> Result<bool> {
        let is_batch = self.is_batch(name)?;
        if !is_batch && matches!(self.find_job(name), Err(Error::NotFound(_))) {
            let shown = text::clip(name, 40);
            refuse!(NotFound(Hint::ListJobs(None)), "there is no job or batch `{shown}`");
        }
        Ok(is_batch)
    }

    /// The latest run of this name, or the one whose id starts so.
    pub(crate) fn find_batch(&self, name_or_prefix: &str) -> Result<BatchId> {
        match &self.runs_named(name_or_prefix)?[..] {
            [] => {}
            [only] => return Ok(only.seq),
            several => return nearest(name_or_prefix, several),
        }
        let sql = "SELECT seq, id FROM batches WHERE id >= ?1 AND id < ?1 || '~' LIMIT 4";
        self.find(sql, "batch", name_or_prefix).map(BatchId)
    }

    /// Gives up a run, so that it can be pruned and is never continued.
    pub(crate) fn supersede(&self, seq: BatchId, now: Timestamp) -> Result<()> {
        self.execute(
            "DELETE FROM jobs WHERE account IS NULL AND NOT settled AND batch = ?",
            [seq],
        )?;
        self.execute("DELETE FROM cut_jobs WHERE batch = ?", [seq])?;
        self.execute("DELETE FROM definitions WHERE batch = ?", [seq])?;
        self.execute("DELETE FROM definition_parts WHERE batch = ?", [seq])?;
        self.let_go_of_batch(seq, None)?;
        let sql = "UPDATE batches SET finished_at = ? WHERE seq = ? AND finished_at IS NULL";
        self.execute(sql, params![now.as_millisecond(), seq]).map(drop)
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
    pub(crate) fn hold_batch(&self, seq: BatchId, holder: HolderId) -> Result<()> {
        self.execute(
"UPDATE batches SET holder = ?, closer = NULL, finished_at = NULL, obstacle = NULL, counts = NULL WHERE seq = ?",
            params![holder, seq],
        )
        .map(drop)
    }

    /// Marks a batch as finished, if all its outcomes are final.
    pub(crate) fn finish_batch(&self, seq: BatchId, now: Timestamp) -> Result<()> {
        let sql = format!(
            "UPDATE batches SET finished_at = ?2 WHERE seq = ?1 AND NOT EXISTS ({WORK_LEFT})"
        );
        self.execute(&sql, params![seq, now.as_millisecond()]).map(drop)
    }

    /// Notes that `closer` is about to finish a batch, if all its outcomes are final.
    pub(crate) fn begin_closing(&self, seq: BatchId, closer: HolderId) -> Result<()> {
        let sql =
            format!("UPDATE batches SET closer = ?2 WHERE seq = ?1 AND NOT EXISTS ({WORK_LEFT})");
        self.execute(&sql, params![seq, closer]).map(drop)
    }

    pub(crate) fn end_closing(&self, seq: BatchId, closer: HolderId) -> Result<()> {
        let sql = "UPDATE batches SET closer = NULL WHERE seq = ? AND closer = ?";
        self.execute(sql, params![seq, closer]).map(drop)
    }

    pub(crate) fn has_work_left(&self, seq: BatchId) -> Result<bool> {
        Ok(self.row(WORK_LEFT, [seq], |_| Ok(()))?.is_some())
    }

    /// Each distinct spec among a batch's jobs and their follow-ups.
    pub(crate) fn batch_specs(&self, batch: BatchId) -> Result<Vec<SpecId>> {
        let sql = "SELECT spec FROM jobs WHERE batch = ?1
                   UNION SELECT spec FROM jobs WHERE root IN (SELECT seq FROM jobs WHERE batch = ?1)";
        self.rows(sql, [batch], |row| row.get(0))
    }

    /// Takes a job out of its batch. What it did is kept.
    pub(crate) fn detach_job(&self, seq: JobId) -> Result<()> {
        self.execute("UPDATE jobs SET batch = NULL, holder = NULL WHERE seq = ?", [seq]).map(drop)
    }

    /// Notes that a run's list no longer has the job `key`, which is stored as `job` if it began.
    pub(crate) fn cut_job(&self, batch: BatchId, key: JobKey, job: Option<JobId>) -> Result<()> {
        let values = params![batch, key.0.to_le_bytes(), job];
        self.execute("INSERT OR REPLACE INTO cut_jobs VALUES (?, ?, ?)", values).map(drop)
    }

    /// Undoes [`cut_job`](Self::cut_job) and [`detach_job`](Self::detach_job).
    pub(crate) fn restore_job(
        &self,
        batch: BatchId,
        key: JobKey,
        job: Option<JobId>,
    ) -> Result<()> {
        let values = params![batch, key.0.to_le_bytes()];
        self.execute("DELETE FROM cut_jobs WHERE batch = ? AND key = ?", values)?;
        self.execute("UPDATE jobs SET batch = ? WHERE seq = ?", params![batch, job]).map(drop)
    }

    /// Whether a run has jobs that were stopped with it, and wait for it to be continued.
    pub(crate) fn was_stopped(&self, batch: BatchId) -> Result<bool> {
        let sql = "SELECT 1 FROM jobs WHERE batch = ? AND state = 'stopped' AND NOT settled";
        Ok(self.row(sql, [batch], |_| Ok(()))?.is_some())
    }

    pub(crate) fn batch_jobs(&self, batch: BatchId) -> Result<Vec<JobId>> {
        self.rows("SELECT seq FROM jobs WHERE batch = ? ORDER BY seq", [batch], |row| row.get(0))
    }
}

/// Of the `runs` that have one name in different folders, the one that this process is in.
fn nearest(name: &str, runs: &[BatchRow]) -> Result<BatchId> {
    let here = dunce::canonicalize(".").unwrap_or_default();
    let around =
        runs.iter().filter(|run| run.folder.as_ref().is_some_and(|it| here.starts_with(it)));
    if let Some(run) = around.max_by_key(|run| &run.folder) {
        return Ok(run.seq);
    }
    let describe = |run: &BatchRow| {
        format!("{} in {}", run.id, run.folder.as_deref().unwrap_or("an unknown folder"))
    };
    let choices = Vec::from_iter(runs.iter().map(describe)).join(" or ");
    refuse!(Ambiguous, "`{name}` could be {choices}; give the id")
}
