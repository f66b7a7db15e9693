//! The ledger of attempts and leases: where each ran, why, and what it used.

use fleet_core::{Cost, CostSource, FailureKind, Usage};
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::Serialize;

use super::{Store, batches::GIVEN_NAME, time};
use crate::{
    Result,
    ids::{BatchId, JobId},
    setup::Spent,
};

pub(crate) struct NewAttempt<'a> {
    pub(crate) job: JobId,
    pub(crate) number: usize,
    pub(crate) batch: Option<BatchId>,
    pub(crate) ended_at: Timestamp,
    pub(crate) detail: &'a AttemptDetail,
    pub(crate) spent: Spent,
    pub(crate) effort: Option<&'a str>,
    pub(crate) is_review: bool,
}

/// An attempt on an account whose windows have been read.
pub(crate) struct GaugedAttempt {
    pub(crate) group: Vec<Option<String>>,
    pub(crate) account: String,
    pub(crate) started_at: Timestamp,
    pub(crate) ended_at: Timestamp,
    pub(crate) weighted: f64,
    pub(crate) usd: Option<f64>,
    /// Whether it did the last of the work on a job that is `ok`.
    pub(crate) passed: bool,
}

/// One attempt at a job, as it is kept.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AttemptDetail {
    /// The account.
    pub account: String,
    /// The model, where it is known.
    pub model: Option<String>,
    /// Why the job went to that account.
    pub reason: String,
    /// When it began.
    pub started_at: Timestamp,
    /// How long it ran.
    pub duration_ms: u64,
    /// How it failed, if it did.
    pub error: Option<FailureKind>,
}

/// What to group usage by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UsageGroup {
    /// The account's name.
    Account,
    /// The model's id.
    Model,
    /// The effort that was asked for.
    Effort,
    /// The batch's id.
    Batch,
    /// The local date on which the attempt ended.
    Day,
}

impl UsageGroup {
    /// The column to group by, and the expression that shows its value.
    fn columns(&self) -> (&'static str, &'static str) {
        match self {
            Self::Account => ("account", "account"),
            Self::Model => ("model", "model"),
            Self::Effort => ("effort", "effort"),
            Self::Batch => ("batch", "(SELECT id FROM batches WHERE seq = batch)"),
            Self::Day => ("day", "day"),
        }
    }
}

/// The totals of a group of attempts, failed ones included. A lease counts as one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UsageRow {
    /// The group's value for each [`UsageGroup`] that was asked for.
    #[serde(skip)]
    pub group: Vec<Option<String>>,
    /// The name of the group's batch, if it is grouped by batch and that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_name: Option<String>,
    /// How many attempts there were.
    pub attempts: u64,
    /// How many of them failed.
    pub failed: u64,
    /// The tokens of those that reported any.
    pub usage: Option<Usage>,
    /// Money billed, as far as it is known.
    pub billed_usd: Option<f64>,
    /// The list price of work that a plan covered, as far as it is known.
    pub covered_usd: Option<f64>,
    /// How many attempts have no known cost.
    pub unpriced: u64,
}

fn count(row: &Row, column: &str) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned))
}

impl Store {
    pub(crate) fn insert_attempt(&self, attempt: &NewAttempt) -> Result<()> {
        let NewAttempt { job, number, batch, ended_at, detail, spent, effort, is_review } = attempt;
        // Capped, so that no figure a vendor reports can overflow a sum.
        let tokens = |part: fn(Usage) -> u64| {
            spent.usage.map(|usage| part(usage).min(1 << 40).cast_signed())
        };
        self.execute(
            // SQLite gives the local day without listing every time zone, which slows a short run.
            "INSERT OR REPLACE INTO attempts
             VALUES (?, ?, ?, ?, ?, ?, ?, date(?, 'unixepoch', 'localtime'), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                job,
                *number as i64,
                batch,
                detail.account,
                detail.model,
                detail.reason,
                detail.started_at.as_millisecond(),
                ended_at.as_second(),
                detail.duration_ms.cast_signed(),
                detail.error.map(FailureKind::as_str),
                tokens(|usage| usage.input),
                tokens(|usage| usage.output),
                tokens(|usage| usage.cache_read),
                tokens(|usage| usage.cache_write),
                spent.weighted,
                spent.usd(),
                spent.cost.is_some_and(|cost| cost.billed),
                effort,
                is_review,
            ],
        )
        .map(drop)
    }

    /// Counts a lease that has ended as one more attempt.
    pub(crate) fn insert_lease(
        &self,
        detail: &AttemptDetail,
        spent: Spent,
        ended_at: Timestamp,
    ) -> Result<()> {
        let job = JobId::LEASES;
        let sql = "SELECT max(number) AS last FROM attempts WHERE job = ?";
        let last = self.row(sql, [job], |row| count(row, "last"))?.flatten().unwrap_or_default();
        let number = last as usize + 1;
        self.insert_attempt(&NewAttempt {
            job,
            number,
            batch: None,
            ended_at,
            detail,
            spent,
            effort: None,
            is_review: false,
        })
    }

    pub(crate) fn delete_leases(&self, ended_by: Timestamp) -> Result<()> {
        let sql = "DELETE FROM attempts WHERE job = ? AND started_at + duration_ms <= ?";
        self.execute(sql, params![JobId::LEASES, ended_by.as_millisecond()]).map(drop)
    }

    pub(crate) fn attempts(&self, job: JobId) -> Result<Vec<AttemptDetail>> {
        self.rows("SELECT * FROM attempts WHERE job = ? ORDER BY number", [job], |row| {
            Ok(AttemptDetail {
                account: row.get("account")?,
                model: row.get("model")?,
                reason: row.get("reason")?,
                started_at: time(row, "started_at")?.unwrap_or_default(),
                duration_ms: count(row, "duration_ms")?.unwrap_or_default(),
                error: row.get::<_, Option<String>>("error")?.and_then(|kind| kind.parse().ok()),
            })
        })
    }

    /// What earlier runs of a batch have spent of its budget.
    pub(crate) fn batch_spent(&self, batch: BatchId) -> Result<Spent> {
        // An attempt during which fleet was killed is not in the ledger, but is in its job's record.
        let sql = "WITH ledger AS (
                       SELECT job, total(weighted) AS weighted, total(usd) AS usd,
                           total(weighted) FILTER (WHERE usd IS NULL) AS unpriced
                       FROM attempts WHERE batch = ?1 GROUP BY job),
                   records AS (
                       SELECT seq, record ->> '$.spent.weighted', record ->> '$.spent.cost.usd',
                           record ->> '$.spent.unpriced'
                       FROM jobs WHERE batch = ?1 OR seq IN (SELECT job FROM ledger))
                   SELECT total(weighted), total(usd), total(unpriced) FROM (
                       SELECT max(weighted) AS weighted, max(usd) AS usd, max(unpriced) AS unpriced
                       FROM (SELECT * FROM ledger UNION ALL SELECT * FROM records) GROUP BY job)";
        let spent = self.row(sql, [batch], |row| {
            let cost = Cost { usd: row.get(1)?, source: CostSource::Estimated, billed: false };
            Ok(Spent {
                usage: None,
                cost: Some(cost),
                weighted: row.get(0)?,
                unpriced: row.get(2)?,
            })
        });
        Ok(spent?.unwrap_or_default())
    }

    /// The attempts begun since a time on accounts that have readings, in the order in which they began.
    pub(crate) fn gauged_attempts(
        &self,
        by: &[UsageGroup],
        since: Timestamp,
    ) -> Result<Vec<GaugedAttempt>> {
        let groups = String::from_iter(by.iter().map(|group| format!(", {}", group.columns().1)));
        let sql = format!(
            "SELECT account, started_at, started_at + duration_ms, weighted, usd,
                 NOT is_review AND EXISTS (SELECT 1 FROM jobs WHERE seq = own.job AND state = 'ok')
                 AND NOT EXISTS (SELECT 1 FROM attempts AS later
                                 WHERE job = own.job AND number > own.number AND NOT is_review)
                 {groups}
             FROM attempts AS own
             WHERE started_at >= ? AND account IN (SELECT account FROM readings) ORDER BY started_at"
        );
        self.rows(&sql, [since.as_millisecond()], |row| {
            let time = |place| {
                row.get(place).map(|ms| Timestamp::from_millisecond(ms).unwrap_or_default())
            };
            Ok(GaugedAttempt {
                account: row.get(0)?,
                started_at: time(1)?,
                ended_at: time(2)?,
                weighted: row.get(3)?,
                usd: row.get(4)?,
                passed: row.get(5)?,
                group: (6..6 + by.len()).map(|place| row.get(place)).collect::<Result<_, _>>()?,
            })
        })
    }

    pub(crate) fn usage(&self, by: &[UsageGroup], since: Timestamp) -> Result<Vec<UsageRow>> {
        let (keys, shown): (Vec<_>, Vec<_>) =
            by.iter().map(UsageGroup::columns).chain([("NULL", "NULL")]).unzip();
        let by_batch = by.contains(&UsageGroup::Batch);
        let sql = format!(
"SELECT {}, (SELECT {GIVEN_NAME} FROM batches WHERE {by_batch} AND seq = batch) AS batch_name,
             count(*) AS attempts, count(error) AS failed, sum(input) AS input,
             sum(output) AS output, sum(cache_read) AS cache_read, sum(cache_write) AS cache_write,
             sum(usd) FILTER (WHERE billed) AS billed_usd,
             sum(usd) FILTER (WHERE NOT billed) AS covered_usd, count(*) - count(usd) AS unpriced
             FROM attempts WHERE started_at >= ? GROUP BY {}",
            shown.join(", "),
            keys.join(", "),
        );
        self.rows(&sql, [since.as_millisecond()], |row| {
            let total = |column| count(row, column).map(Option::unwrap_or_default);
            let usage = Usage {
                input: total("input")?,
                output: total("output")?,
                cache_read: total("cache_read")?,
                cache_write: total("cache_write")?,
            };
            Ok(UsageRow {
                group: (0..by.len()).map(|index| row.get(index)).collect::<Result<_, _>>()?,
                batch_name: row.get("batch_name")?,
                attempts: total("attempts")?,
                failed: total("failed")?,
                usage: count(row, "input")?.map(|_| usage),
                billed_usd: row.get("billed_usd")?,
                covered_usd: row.get("covered_usd")?,
                unpriced: total("unpriced")?,
            })
        })
    }
}
