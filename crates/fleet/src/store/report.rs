//! All of a batch's rows and attempts, each read in one pass.

use std::time::Duration;

use fleet_core::{Failure, FailureKind, Input, Outcome, Status, Step, Usage, time::after};
use jiff::Timestamp;
use rusqlite::Row;

use super::{JobState, Json, Store, overview::PARKED_FOR};
use crate::{
    Result,
    ids::{BatchId, HolderId, JobId},
};

/// A row of a batch.
pub(crate) struct ReportRow {
    pub(crate) seq: JobId,
    pub(crate) id: String,
    pub(crate) label: Option<String>,
    /// Only its start.
    pub(crate) prompt: String,
    pub(crate) input: Input,
    pub(crate) state: JobState,
    pub(crate) holder: Option<HolderId>,
    pub(crate) has_begun: bool,
    /// The outcome of its own job.
    pub(crate) first: Option<Outcome>,
    /// The outcome of the follow-up that counts for it.
    pub(crate) later: Option<Outcome>,
}

impl ReportRow {
    /// The outcome that counts, as [`Store::row_outcome`] chooses it.
    pub(crate) fn standing(&self) -> Option<&Outcome> {
        self.later.as_ref().or(self.first.as_ref())
    }
}

/// An attempt that was made for a batch.
pub(crate) struct LedgerRow {
    pub(crate) job: JobId,
    /// The first job of its conversation.
    pub(crate) root: JobId,
    /// The job's id, if it is a follow-up.
    pub(crate) follow_up: Option<String>,
    pub(crate) account: String,
    pub(crate) model: Option<String>,
    pub(crate) step: Step,
    pub(crate) started_at: Timestamp,
    pub(crate) duration_ms: u64,
    pub(crate) error: Option<FailureKind>,
    pub(crate) usage: Option<Usage>,
    pub(crate) usd: Option<f64>,
    pub(crate) billed: bool,
}

impl LedgerRow {
    pub(crate) fn ended_at(&self) -> Timestamp {
        after(self.started_at, Duration::from_millis(self.duration_ms))
    }
}

// Columns are read by place here, since looking up their names would double the time.

fn report_row(row: &Row) -> rusqlite::Result<ReportRow> {
    let outcome = |place| row.get::<_, Option<Json<Outcome>>>(place);
    Ok(ReportRow {
        seq: row.get(0)?,
        id: row.get(1)?,
        label: row.get(2)?,
        prompt: row.get(3)?,
        input: row.get::<_, Option<Json<Input>>>(4)?.map(|json| json.0).unwrap_or_default(),
        state: JobState::of_row(row.get_ref(5)?.as_str()?, true, row.get(7)?, row.get(10)?),
        holder: row.get(6)?,
        has_begun: row.get(7)?,
        first: outcome(8)?.map(|json| json.0),
        later: outcome(9)?.map(|json| json.0),
    })
}

fn ledger_row(row: &Row) -> rusqlite::Result<LedgerRow> {
    let count = |place| row.get::<_, i64>(place).map(i64::cast_unsigned);
    let word = |place| row.get::<_, Option<String>>(place);
    let mut usage = None;
    if row.get::<_, Option<i64>>(8)?.is_some() {
        usage = Some(Usage {
            input: count(8)?,
            output: count(9)?,
            cache_read: count(10)?,
            cache_write: count(11)?,
        });
    }
    Ok(LedgerRow {
        job: row.get(0)?,
        root: row.get(1)?,
        account: row.get(2)?,
        model: row.get(3)?,
        step: word(4)?.and_then(|step| step.parse().ok()).unwrap_or_default(),
        started_at: Timestamp::from_millisecond(row.get(5)?).unwrap_or_default(),
        duration_ms: count(6)?,
        error: word(7)?.and_then(|kind| kind.parse().ok()),
        usage,
        usd: row.get(12)?,
        billed: row.get(13)?,
        follow_up: row.get(14)?,
    })
}

impl Store {
    /// Runs `read` on the store as it is at one moment, whatever is committed meanwhile.
    pub(crate) fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        self.execute("BEGIN", [])?;
        let found = read();
        self.roll_back();
        found
    }

    pub(crate) fn batch_name(&self, batch: BatchId) -> Result<Option<String>> {
        self.row("SELECT name FROM batches WHERE seq = ? AND name != ''", [batch], |row| row.get(0))
    }

    /// The start of the prompt that began a job's conversation.
    pub(crate) fn prompt_start(&self, job: &str) -> Result<Option<String>> {
        let sql = "SELECT substr(prompt, 1, 200) FROM jobs
                   WHERE seq = (SELECT coalesce(root, seq) FROM jobs WHERE id = ?)";
        self.row(sql, [job], |row| row.get(0))
    }

    /// Hands over a batch's rows one by one, so that their answers are never all in memory.
    pub(crate) fn each_report_row(
        &self,
        batch: BatchId,
        mut take: impl FnMut(ReportRow),
    ) -> Result<()> {
        let sql = format!(
            "SELECT jobs.seq, jobs.id, jobs.label, substr(jobs.prompt, 1, 200), jobs.input,
                       jobs.state, jobs.holder, jobs.account IS NOT NULL,
                       jobs.outcome, later.outcome, {PARKED_FOR} IS NOT NULL
                   FROM json_each(?) AS lineup CROSS JOIN jobs ON jobs.seq = lineup.value
                   LEFT JOIN jobs AS later ON later.seq = jobs.succeeded_by"
        );
        self.rows(&sql, [Json(self.ordered_rows(batch)?)], |row| report_row(row).map(&mut take))
    }

    /// How each row's own job has ended, if it has.
    pub(crate) fn first_endings(
        &self,
        batch: BatchId,
    ) -> Result<Vec<(JobId, Status, Option<Failure>)>> {
        let sql =
            "SELECT seq, outcome -> '$.status', nullif(outcome -> '$.error', 'null') FROM jobs
                   WHERE batch = ? AND outcome IS NOT NULL ORDER BY seq";
        self.rows(sql, [batch], |row| {
            let Json(status) = row.get(1)?;
            let error: Option<Json<Failure>> = row.get(2)?;
            Ok((row.get(0)?, status, error.map(|json| json.0)))
        })
    }

    /// One job's attempts, without what each was for.
    pub(crate) fn job_ledger(&self, job: JobId) -> Result<Vec<LedgerRow>> {
        let sql = "SELECT job, job, account, model, NULL, started_at, duration_ms, error, input,
                       output, cache_read, cache_write, usd, billed, NULL
                   FROM attempts WHERE job = ? ORDER BY number";
        self.rows(sql, [job], ledger_row)
    }

    /// The attempts of a batch's jobs, of those that it once had and of their follow-ups, by job.
    pub(crate) fn batch_ledger(&self, batch: BatchId) -> Result<Vec<LedgerRow>> {
        // A row's first attempt is at its task, which spares reading most jobs at all.
        let sql = "WITH follow_ups AS MATERIALIZED (
                       SELECT seq, root, id FROM jobs WHERE root IS NOT NULL)
                   SELECT job, coalesce(root, job), account, model,
                       iif(number = 1 AND root IS NULL, NULL, (
                           SELECT iif(outcome IS NULL,
                               record ->> format('$.life.attempts[%d].step', number - 1),
                               outcome ->> format('$.attempts[%d].step', number - 1))
                           FROM jobs WHERE seq = job)),
                       started_at, duration_ms, error, input, output, cache_read, cache_write,
                       usd, billed, id
                   FROM attempts LEFT JOIN follow_ups ON seq = job
                   WHERE batch = ?1 OR root IS NOT NULL AND EXISTS (
                       SELECT 1 FROM attempts WHERE job = follow_ups.root AND batch = ?1
                       UNION ALL SELECT 1 FROM jobs WHERE seq = follow_ups.root AND batch = ?1)
                   ORDER BY job, number";
        self.rows(sql, [batch], ledger_row)
    }
}
