//! A batch's row, and what an earlier run of it left behind.

use std::collections::{HashMap, HashSet};

use fleet_core::{Budget, Options, batch::Past};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Holders, Json, Store, edges::Kin, json, specs::StoredOptions, time};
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

/// A job as an earlier run of its batch left it.
#[derive(Clone, Default)]
pub(crate) struct EarlierJob {
    /// It is `None` if the job was cut from the list before it began.
    pub(crate) seq: Option<JobId>,
    pub(crate) has_begun: bool,
    pub(crate) is_cut: bool,
    pub(crate) kin: Kin,
    /// How it ended, if that was for good.
    pub(crate) past: Option<Past>,
    /// The digest of the check that it had, if it ended with an answer that a check can judge.
    pub(crate) checked_by: Option<u64>,
}

impl EarlierJob {
    /// The same job, as if it had not ended.
    pub(crate) fn unsettled(&self) -> Self {
        Self { past: None, ..self.clone() }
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

    /// The keys of [`earlier_jobs`](Self::earlier_jobs), with nothing of how each job stands. It
    /// reads no record or outcome.
    pub(crate) fn earlier_keys(&self, batch: BatchId) -> Result<HashMap<JobKey, EarlierJob>> {
        let sql = "SELECT digest, spec FROM jobs WHERE batch = ?";
        let rows: Vec<([u8; 16], SpecId)> =
            self.rows(sql, [batch], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut folders = HashMap::new();
        for spec in rows.iter().map(|(_, spec)| *spec).collect::<HashSet<_>>() {
            folders.insert(spec, JobKey::of_folder(self.spec(spec)?.cwd()));
        }
        let mut keys: Vec<JobKey> =
            self.rows("SELECT key FROM cut_jobs WHERE batch = ?", [batch], |row| {
                Ok(JobKey(u128::from_le_bytes(row.get(0)?)))
            })?;
        keys.extend(rows.into_iter().map(|(digest, spec)| folders[&spec].with(digest)));
        Ok(keys.into_iter().map(|key| (key, EarlierJob::default())).collect())
    }

    /// A run's jobs, those that were cut from its list included.
    pub(crate) fn earlier_jobs(&self, batch: BatchId) -> Result<HashMap<JobKey, EarlierJob>> {
        // A follow-up that has ended for good counts for its row.
        let rows = "WITH known (key, job, is_cut) AS (
                        SELECT digest, seq, false FROM jobs WHERE batch = ?1
                        UNION ALL SELECT key, job, true FROM cut_jobs WHERE batch = ?1),
                    rows AS NOT MATERIALIZED (
                        SELECT key, job, is_cut, own.spec, own.record IS NOT NULL AS has_begun,
                            own.parents, own.account,
                            coalesce(own.record ->> '$.changed[0]', own.record ->> '$.branch',
                                later.record ->> '$.changed[0]') IS NOT NULL AS has_changed,
                            coalesce(later.spec, own.spec) AS last_spec,
                            coalesce(later.settled, own.settled) AS settled,
                            coalesce(later.state, own.state) AS state,
                            coalesce(later.outcome, own.outcome) AS outcome
                        FROM known LEFT JOIN jobs AS own ON own.seq = job
                        LEFT JOIN jobs AS later ON later.seq = own.succeeded_by AND later.settled)";
        let sql = format!("{rows} SELECT spec FROM rows UNION SELECT last_spec FROM rows");
        let mut specs = HashMap::new();
        for id in self
            .rows::<Option<SpecId>, Vec<_>>(&sql, [batch], |row| row.get(0))?
            .into_iter()
            .flatten()
        {
            let spec = self.spec(id)?;
            specs.insert(id, (JobKey::of_folder(spec.cwd()), spec.access(), spec.check_digest()));
        }
        let sql = format!(
            "{rows} SELECT key, job, is_cut, has_begun, spec, last_spec, settled, state = 'ok', has_changed,
                 iif(state = 'ok', true, outcome ->> '$.error.kind' IS 'check'), parents, account, state
             FROM rows"
        );
        self.rows(&sql, [batch], |row| {
            let mut key = JobKey(u128::from_le_bytes(row.get(0)?));
            let mut job = EarlierJob {
                seq: row.get(1)?,
                is_cut: row.get(2)?,
                has_begun: row.get(3)?,
                kin: Kin::of(row)?,
                past: None,
                checked_by: None,
            };
            let spec = |column| row.get::<_, Option<SpecId>>(column).map(|id| specs.get(&id?));
            let (Some(&(folder, access, _)), Some(&(.., check))) = (spec(4)?, spec(5)?) else {
                return Ok((key, job));
            };
            if !job.is_cut {
                key = folder.with(row.get(0)?);
            }
            if row.get(6)? {
                job.past =
                    Some(Past { is_ok: row.get(7)?, access, has_changed_files: row.get(8)? });
                job.checked_by = row.get::<_, bool>(9)?.then_some(check);
            }
            Ok((key, job))
        })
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
