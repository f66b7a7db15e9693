//! A job's row, from its submission to its outcome.

use std::path::Path;

use fleet_core::{Hint, Outcome, lifecycle::JobState, text};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Holders, Json, Record, Store, json};
use crate::{
    Error, Result,
    error::refuse,
    ids::{BatchId, HolderId, JobId, SpecId},
    setup::Spent,
};

#[derive(Default)]
pub(crate) struct NewJob<'a> {
    pub(crate) batch: Option<BatchId>,
    pub(crate) digest: Option<&'a [u8]>,
    pub(crate) root: Option<JobId>,
    pub(crate) spec: SpecId,
    pub(crate) label: Option<&'a str>,
    pub(crate) prompt: &'a str,
    /// As JSON.
    pub(crate) input: Option<&'a str>,
    pub(crate) record: Option<&'a Record>,
}

pub(crate) struct JobRow {
    pub(crate) seq: JobId,
    pub(crate) id: String,
    pub(crate) batch: Option<BatchId>,
    pub(crate) root: Option<JobId>,
    pub(crate) spec: SpecId,
    pub(crate) label: Option<String>,
    pub(crate) holder: Option<HolderId>,
    pub(crate) prompt: String,
    pub(crate) input: crate::Input,
    pub(crate) record: Record,
}

impl JobRow {
    /// Refuses a job that a running fleet has.
    pub(crate) fn check_idle(&self, holders: &Holders) -> Result<()> {
        if self.holder.is_some_and(|holder| holders.is_alive(holder)) {
            refuse!(Busy(Hint::WaitFor(self.id.clone())), "job {} has not ended", self.id);
        }
        Ok(())
    }
}

fn job_row(row: &Row) -> rusqlite::Result<JobRow> {
    Ok(JobRow {
        seq: row.get(0)?,
        id: row.get(1)?,
        batch: row.get(2)?,
        root: row.get(3)?,
        spec: row.get(4)?,
        label: row.get(5)?,
        holder: row.get(6)?,
        prompt: row.get(7)?,
        input: json(row, "input")?.unwrap_or_default(),
        record: json(row, "record")?.unwrap_or_default(),
    })
}

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, batch, root, spec, label, holder, prompt, input, record FROM jobs ",
            $rest
        )
    };
}

impl Store {
    /// The number for the next new job. Those after it follow in order.
    pub(crate) fn next_job_id(&self) -> Result<JobId> {
        let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'";
        let last: Option<JobId> = self.row(sql, [], |row| row.get(0))?;
        Ok(last.unwrap_or_default().next())
    }

    /// Queues a job, and returns its id.
    pub(crate) fn insert_job(
        &self,
        seq: JobId,
        job: &NewJob,
        holder: impl Into<Option<HolderId>>,
        now: Timestamp,
    ) -> Result<String> {
        let id = self.short_id(seq.0);
        let NewJob { batch, digest, root, spec, label, prompt, input, record } = job;
        self.execute(
            "INSERT INTO jobs (seq, id, batch, digest, root, spec, label, state, holder, created_at, prompt, input, record)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?)",
            params![seq, id, batch, digest, root, spec, label, holder.into(), now.as_millisecond(), prompt, input, record.map(Json)],
        )?;
        Ok(id)
    }

    pub(crate) fn job(&self, seq: JobId) -> Result<JobRow> {
        self.row(select_jobs!("WHERE seq = ?"), [seq], job_row)?.ok_or_else(pruned)
    }

    /// The jobs of one conversation, oldest first.
    pub(crate) fn thread(&self, root: JobId) -> Result<Vec<JobRow>> {
        self.rows(select_jobs!("WHERE seq = ?1 OR root = ?1 ORDER BY seq"), [root], job_row)
    }

    /// The job whose id starts with `prefix`.
    pub(crate) fn find_job(&self, prefix: &str) -> Result<JobId> {
        if prefix.is_empty() {
            refuse!("the job's id is empty");
        }
        let found = self.find(
            "SELECT seq, id FROM jobs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 4",
            "job",
            prefix,
        );
        if found.is_err() && self.is_batch(prefix)? && self.find_batch(prefix).is_ok() {
            refuse!(
                NotFound(Hint::ListJobs(Some(prefix.to_owned()))),
                "`{prefix}` is a batch, and not a job"
            );
        }
        found.map(JobId)
    }

    /// The id of the newest job that worked in `folder`, around it or inside it.
    pub(crate) fn newest_job_near(&self, folder: &Path) -> Result<Option<String>> {
        let sql =
            "SELECT id, spec, max(seq) AS newest FROM jobs GROUP BY spec ORDER BY newest DESC";
        let jobs: Vec<(String, SpecId)> =
            self.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        for (id, spec) in jobs {
            let spec = self.spec(spec)?;
            if folder.starts_with(spec.cwd()) || spec.cwd().starts_with(folder) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    pub(super) fn find(&self, sql: &str, what: &str, prefix: &str) -> Result<i64> {
        let shown = text::clip(prefix, 40);
        let found: Vec<(i64, String)> =
            self.rows(sql, [prefix.trim().to_lowercase()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        match &found[..] {
            [(seq, _)] if !prefix.trim().is_empty() => Ok(*seq),
            [] | [_] => {
                let hint = if what == "batch" { Hint::ListBatches } else { Hint::ListJobs(None) };
                refuse!(NotFound(hint), "there is no {what} `{shown}`")
            }
            several => {
                let ids: Vec<&str> = several.iter().map(|(_, id)| id.as_str()).collect();
                refuse!(Ambiguous, "`{shown}` could be {}; give more of the id", ids.join(" or "))
            }
        }
    }

    /// Has `holder` queue a stored job again, under a spec that may have changed.
    pub(crate) fn take_over_job(&self, seq: JobId, spec: SpecId, holder: HolderId) -> Result<()> {
        let sql = "UPDATE jobs SET state = 'queued', settled = 0, spec = ?, holder = ?,
                   finished_at = NULL, outcome = NULL, succeeded_by = NULL WHERE seq = ?";
        self.execute(sql, params![spec, holder, seq]).map(drop)
    }

    /// Stores the progress of a job that is queued or running.
    pub(crate) fn save_job(&self, seq: JobId, record: &Record) -> Result<()> {
        let (state, account) = match &record.life.state {
            JobState::Running(running) => ("running", Some(&running.account)),
            JobState::Checking => ("running", None),
            _ => ("queued", None),
        };
        let sql =
            "UPDATE jobs SET state = ?, account = coalesce(?, account), record = ? WHERE seq = ?";
        self.execute(sql, params![state, account, Json(record), seq]).map(drop)
    }

    /// Stores an outcome, and lets go of the job.
    pub(crate) fn finish_job(&self, seq: JobId, record: &Record, outcome: &Outcome) -> Result<()> {
        let sql = "UPDATE jobs SET state = ?, settled = ?, holder = NULL, finished_at = ?,
                   record = ?, outcome = ? WHERE seq = ?";
        let status = outcome.status.as_str();
        let settled = record.life.state.is_final();
        let finished_at = outcome.finished_at.as_millisecond();
        self.execute(sql, params![status, settled, finished_at, Json(record), Json(outcome), seq])
            .map(drop)
    }

    /// Lets go of a job that was not started, so that it can be continued later.
    pub(crate) fn release_job(&self, seq: JobId) -> Result<()> {
        self.execute("UPDATE jobs SET holder = NULL WHERE seq = ?", [seq]).map(drop)
    }

    pub(crate) fn outcome(&self, seq: JobId) -> Result<Option<Outcome>> {
        Ok(self
            .row("SELECT outcome FROM jobs WHERE seq = ?", [seq], |row| json(row, "outcome"))?
            .flatten())
    }

    /// Has the outcome of a `follow_up` count for the first job of its conversation.
    pub(crate) fn succeed(&self, root: JobId, follow_up: JobId) -> Result<()> {
        self.execute("UPDATE jobs SET succeeded_by = ? WHERE seq = ?", [follow_up, root]).map(drop)
    }

    /// The job whose outcome counts for the row `seq` of a batch: a follow-up, or else that job.
    pub(crate) fn standing_job(&self, seq: JobId) -> Result<JobId> {
        let sql = "SELECT later.seq FROM jobs JOIN jobs AS later ON later.seq = jobs.succeeded_by
                   WHERE jobs.seq = ? AND later.outcome IS NOT NULL";
        Ok(self.row(sql, [seq], |row| row.get(0))?.unwrap_or(seq))
    }

    /// The outcome that counts for the row `seq` of a batch, under that row's id. If it is a
    /// follow-up's, it has the tokens, the cost and the changed files of the whole conversation.
    pub(crate) fn row_outcome(&self, seq: JobId) -> Result<Option<Outcome>> {
        let sql = "SELECT jobs.label, coalesce(later.outcome, jobs.outcome), later.outcome IS NOT NULL
                   FROM jobs LEFT JOIN jobs AS later ON later.seq = jobs.succeeded_by WHERE jobs.seq = ?";
        let found: Option<(Option<String>, Option<Json<Outcome>>, bool)> =
            self.row(sql, [seq], |row| row.try_into())?;
        let Some((id, Some(Json(mut outcome)), is_of_follow_up)) = found else { return Ok(None) };
        outcome.id = id;
        if is_of_follow_up {
            let records = Vec::from_iter(self.thread(seq)?.into_iter().map(|job| job.record));
            let spent = records.iter().fold(Spent::default(), |sum, record| sum + record.spent);
            outcome.usage = spent.usage;
            outcome.cost = spent.cost;
            let changed = records.into_iter().filter_map(|record| record.changed);
            outcome.changed = changed.reduce(|all, more| &all | &more).map(Vec::from_iter);
        }
        Ok(Some(outcome))
    }

    /// Gives a job the input that its row has today, and says whether it had another.
    pub(crate) fn renew_input(&self, seq: JobId, input: Option<&str>) -> Result<bool> {
        let sql = "UPDATE jobs SET input = ?1 WHERE seq = ?2 AND input IS NOT ?1";
        Ok(self.execute(sql, params![input, seq])? > 0)
    }

    pub(crate) fn delete_jobs(&self, jobs: &[JobId]) -> Result<()> {
        let chosen = "(SELECT value FROM json_each(?))";
        for table in ["events", "messages", "attempts", "cut_jobs", "merged_rows"] {
            self.execute(&format!("DELETE FROM {table} WHERE job IN {chosen}"), [Json(jobs)])?;
        }
        self.execute(&format!("DELETE FROM jobs WHERE seq IN {chosen}"), [Json(jobs)]).map(drop)
    }

    /// The jobs that ended before `cutoff` and that nothing unfinished or newer depends on.
    /// Each comes with whether it had a worktree.
    ///
    /// A job that was cut short is unfinished until it, or a later one of its conversation, is `ok`
    /// or given up.
    pub(crate) fn old_jobs(&self, cutoff: Timestamp) -> Result<Vec<(JobId, bool)>> {
        let sql = "SELECT seq, record ->> '$.worktree' IS NOT NULL FROM jobs
                   WHERE (batch IS NULL OR batch IN (SELECT seq FROM batches WHERE finished_at IS NOT NULL))
            AND seq NOT IN (SELECT job FROM cut_jobs JOIN batches ON batch = batches.seq
                            WHERE job IS NOT NULL AND batches.finished_at IS NULL)
            AND coalesce(root, seq) NOT IN (
                       SELECT coalesce(root, seq) FROM jobs AS job
                       WHERE NOT (settled AND finished_at <= ?1)
                       OR state IN ('incomplete', 'stopped') AND record ->> '$.life.state.given_up' IS NULL
                       AND NOT EXISTS (
                           SELECT 1 FROM jobs WHERE root = coalesce(job.root, job.seq) AND seq > job.seq
                           AND (state = 'ok' OR record ->> '$.life.state.given_up' IS NOT NULL)))";
        self.rows(sql, [cutoff.as_millisecond()], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// As [`old_jobs`](Self::old_jobs), finished or not: those in whose conversation and
    /// unfinished batch nothing is running, and nothing has happened since `cutoff`.
    pub(crate) fn idle_jobs(
        &self,
        cutoff: Timestamp,
        holders: &Holders,
    ) -> Result<Vec<(JobId, bool)>> {
        let sql = "WITH recent AS (
                       SELECT coalesce(root, seq) AS thread, batch FROM jobs
                       WHERE coalesce(finished_at, created_at) > ?1
                       OR unixepoch(record ->> '$.started_at') * 1000 > ?1
                       OR holder IN (SELECT value FROM json_each(?2)))
                   SELECT seq, record ->> '$.worktree' IS NOT NULL FROM jobs
                   WHERE coalesce(root, seq) NOT IN (SELECT thread FROM recent)
                   AND coalesce(batch, 0) NOT IN (
                       SELECT seq FROM batches
                       WHERE finished_at IS NULL AND seq IN (SELECT batch FROM recent))";
        let values = params![cutoff.as_millisecond(), Json(holders.living())];
        self.rows(sql, values, |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Those of `jobs` that can be deleted without leaving part of a batch, which would look complete.
    pub(crate) fn whole_batches(&self, jobs: &[JobId]) -> Result<Vec<JobId>> {
        let sql = "WITH going AS (SELECT value FROM json_each(?))
                   SELECT seq FROM jobs WHERE seq IN going AND coalesce(root, seq) NOT IN (
                       SELECT seq FROM jobs WHERE batch IN (SELECT batch FROM jobs WHERE seq NOT IN going))";
        self.rows(sql, [Json(jobs)], |row| row.get(0))
    }

    pub(crate) fn ids_of(&self, jobs: &[JobId]) -> Result<Vec<String>> {
        let sql = "SELECT id FROM jobs WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq";
        self.rows(sql, [Json(jobs)], |row| row.get(0))
    }

    /// A batch's rows, with those that were cut from its list.
    pub(crate) fn rows_ever(&self, batch: BatchId) -> Result<Vec<JobId>> {
        let sql = "SELECT seq FROM jobs WHERE batch = ?1
                   UNION SELECT job FROM cut_jobs WHERE batch = ?1 AND job IS NOT NULL";
        self.rows(sql, [batch], |row| row.get(0))
    }

    /// Deletes what no job refers to any more.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.execute("DELETE FROM specs WHERE seq NOT IN (SELECT spec FROM jobs)", [])?;
        let sql =
            "DELETE FROM batches WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE batch = batches.seq)";
        self.execute(sql, [])?;
        let sql = "DELETE FROM parked WHERE holder NOT IN (SELECT holder FROM jobs WHERE holder IS NOT NULL)";
        self.execute(sql, [])?;
        self.execute("DELETE FROM messages WHERE job NOT IN (SELECT seq FROM jobs)", [])?;
        self.execute("DELETE FROM merges WHERE batch NOT IN (SELECT seq FROM batches)", [])?;
        self.execute("DELETE FROM definitions WHERE batch NOT IN (SELECT seq FROM batches)", [])?;
        let sql = "DELETE FROM definition_parts WHERE batch NOT IN (SELECT seq FROM batches)";
        self.execute(sql, [])?;
        self.execute("DELETE FROM lineups WHERE batch NOT IN (SELECT seq FROM batches)", [])?;
        self.execute("DELETE FROM cut_jobs WHERE batch NOT IN (SELECT seq FROM batches)", [])
            .map(drop)
    }
}

pub(super) fn pruned() -> Error {
    Error::NotFound("the job has been pruned".into())
}
