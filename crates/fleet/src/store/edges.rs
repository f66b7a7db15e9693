//! The order of a batch's rows, and which of them come after which.

use std::collections::HashSet;

use fleet_core::{Status, batch::Graph};
use jiff::Timestamp;
use rusqlite::params;

use super::{Json, Store, jobs::pruned, json, time};
use crate::{
    Result,
    ids::{BatchId, JobId},
    workspace::Worktree,
};

/// A batch's rows, as its latest run had them.
pub(crate) struct Lineup {
    /// In the file's order. The graph knows a job by its place here.
    pub(crate) jobs: Vec<JobId>,
    pub(crate) graph: Graph,
}

/// How a stored job stands to those that it comes after.
#[derive(Clone, Copy, Default)]
pub(crate) struct Kin {
    /// A fingerprint of them, which is 0 for none.
    pub(crate) parents: i64,
    /// Whether it has had an attempt, and so has started from their work.
    pub(crate) has_started: bool,
    pub(crate) was_skipped: bool,
}

/// What a row that is `ok` has for the jobs after it.
pub(crate) struct Parent {
    pub(crate) id: String,
    /// Its answer, or the start of a long one.
    pub(crate) text: String,
    pub(crate) branch: Option<String>,
    pub(crate) worktree: Option<Worktree>,
}

impl Store {
    pub(crate) fn parent(&self, seq: JobId) -> Result<Parent> {
        let sql = "SELECT (SELECT label FROM jobs WHERE seq = ?1) AS label, record ->> '$.branch' AS branch,
                       nullif(record -> '$.worktree', 'null') AS worktree,
                       substr(coalesce(nullif(outcome -> '$.data', 'null'), outcome ->> '$.text'), 1, 20000) AS text
                   FROM jobs WHERE seq = ?2";
        let found = self.row(sql, [seq, self.standing_job(seq)?], |row| {
            Ok(Parent {
                id: row.get::<_, Option<String>>("label")?.unwrap_or_default(),
                text: row.get::<_, Option<String>>("text")?.unwrap_or_default(),
                branch: row.get("branch")?,
                worktree: json(row, "worktree")?,
            })
        });
        found?.ok_or_else(pruned)
    }

    /// A row's id and the status that counts for it, if that is final.
    pub(crate) fn row_status(&self, seq: JobId) -> Result<Option<(String, Status)>> {
        let sql = "SELECT coalesce((SELECT label FROM jobs WHERE seq = ?1), ''), state
                   FROM jobs WHERE seq = ?2 AND settled";
        self.row(sql, [seq, self.standing_job(seq)?], |row| {
            Ok((row.get(0)?, row.get_ref(1)?.as_str()?.parse().unwrap_or(Status::Failed)))
        })
    }

    pub(crate) fn set_parents(&self, seq: JobId, fingerprint: i64) -> Result<()> {
        let sql = "UPDATE jobs SET parents = ?1 WHERE seq = ?2 AND coalesce(parents, 0) != ?1";
        self.execute(sql, params![fingerprint, seq]).map(drop)
    }

    pub(crate) fn clear_parents(&self, batch: BatchId) -> Result<()> {
        let sql = "UPDATE jobs SET parents = NULL WHERE batch = ? AND parents IS NOT NULL";
        self.execute(sql, [batch]).map(drop)
    }

    pub(crate) fn has_parents(&self, seq: JobId) -> Result<bool> {
        let sql = "SELECT 1 FROM jobs WHERE seq = ? AND parents != 0";
        Ok(self.row(sql, [seq], |_| Ok(()))?.is_some())
    }

    pub(crate) fn set_skipped_for(&self, seq: JobId, cause: JobId) -> Result<()> {
        self.execute("UPDATE jobs SET skipped_for = ? WHERE seq = ?", [cause, seq]).map(drop)
    }

    pub(crate) fn count_skipped_for(&self, cause: JobId) -> Result<usize> {
        let sql = "SELECT count(*) FROM jobs
                   WHERE skipped_for = ? AND state = 'skipped' AND batch IS NOT NULL";
        Ok(self.row(sql, [cause], |row| row.get::<_, u32>(0))?.unwrap_or_default() as usize)
    }

    /// When a row of `batch` last became `ok` after jobs had been skipped for it, if they still are.
    pub(crate) fn mended_at(&self, batch: BatchId) -> Result<Option<Timestamp>> {
        let sql = "SELECT max(standing.finished_at) AS at
                   FROM (SELECT DISTINCT skipped_for FROM jobs INDEXED BY jobs_skipped
                         WHERE skipped_for IS NOT NULL AND state = 'skipped' AND batch = ?) AS skipped
                   JOIN jobs AS cause ON cause.seq = skipped.skipped_for
                   JOIN jobs AS standing ON standing.seq = coalesce(cause.succeeded_by, cause.seq)
                   WHERE standing.state = 'ok'";
        Ok(self.row(sql, [batch], |row| time(row, "at"))?.flatten())
    }

    pub(crate) fn save_lineup(&self, batch: BatchId, jobs: &[JobId], graph: &Graph) -> Result<()> {
        if jobs.is_sorted() && !graph.has_edges() {
            return self.execute("DELETE FROM lineups WHERE batch = ?", [batch]).map(drop);
        }
        let values = params![batch, Json(jobs), Json(graph)];
        self.execute("INSERT OR REPLACE INTO lineups VALUES (?, ?, ?)", values).map(drop)
    }

    /// It may name jobs that have been deleted since.
    pub(crate) fn lineup(&self, batch: BatchId) -> Result<Lineup> {
        let stored =
            self.row("SELECT jobs, graph FROM lineups WHERE batch = ?", [batch], |row| {
                let jobs: Vec<i64> = json(row, "jobs")?.unwrap_or_default();
                let graph = json(row, "graph")?.unwrap_or_default();
                Ok(Lineup { jobs: jobs.into_iter().map(JobId).collect(), graph })
            })?;
        if let Some(lineup) = stored {
            return Ok(lineup);
        }
        let jobs = self.batch_jobs(batch)?;
        Ok(Lineup { graph: Graph::without_edges(jobs.len()), jobs })
    }

    /// A batch's rows in the file's order, except that each has its parents before it.
    pub(crate) fn ordered_rows(&self, batch: BatchId) -> Result<Vec<JobId>> {
        let Lineup { jobs, graph } = self.lineup(batch)?;
        let present: HashSet<JobId> = self.batch_jobs(batch)?.into_iter().collect();
        let rows = graph.order().into_iter().filter_map(|node| jobs.get(node).copied());
        Ok(rows.filter(|job| present.contains(job)).collect())
    }
}
