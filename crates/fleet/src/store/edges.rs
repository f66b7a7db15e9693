//! The order of a batch's rows, and which of them come after which.

use std::collections::HashSet;

use fleet_core::batch::Graph;
use rusqlite::params;

use super::{Json, Store, json};
use crate::{
    Result,
    ids::{BatchId, JobId},
};

/// A batch's rows, as its latest run had them.
pub(crate) struct Lineup {
    /// In the file's order. The graph knows a job by its place here.
    pub(crate) jobs: Vec<JobId>,
    pub(crate) graph: Graph,
}

impl Store {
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
