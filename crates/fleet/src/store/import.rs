//! Batches that other fleets have run, stored as if they had run here.

use std::collections::HashSet;

use fleet_core::{Cost, CostSource, FailureKind, Options, Outcome, Usage};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{AttemptDetail, Json, LedgerRow, NewAttempt, Record, Store, specs::StoredOptions};
use crate::{
    Result,
    ids::{BatchId, JobId, SpecId},
    setup::Spent,
    spec::Spec,
};

/// What one attempt used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// The account that made it.
    pub account: String,
    model: Option<String>,
    started_at: Timestamp,
    duration_ms: u64,
    error: Option<FailureKind>,
    usage: Option<Usage>,
    usd: Option<f64>,
    billed: bool,
}

impl From<LedgerRow> for Charge {
    fn from(row: LedgerRow) -> Self {
        let LedgerRow {
            account, model, started_at, duration_ms, error, usage, usd, billed, ..
        } = row;
        Self { account, model, started_at, duration_ms, error, usage, usd, billed }
    }
}

pub(crate) struct ForeignBatch {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) since: Timestamp,
    pub(crate) folder: Option<String>,
    pub(crate) options: Options,
    pub(crate) rows: Vec<ForeignRow>,
}

pub(crate) struct ForeignRow {
    pub(crate) id: String,
    pub(crate) label: Option<String>,
    /// As JSON.
    pub(crate) input: Option<String>,
    pub(crate) spec: Spec,
    /// Its own job, and then any follow-up. It is empty if the row stays as it is stored.
    pub(crate) jobs: Vec<ForeignJob>,
}

pub(crate) struct ForeignJob {
    pub(crate) id: String,
    pub(crate) prompt: String,
    pub(crate) record: Record,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) charges: Vec<Charge>,
}

impl Store {
    /// The job that has exactly this id.
    pub(crate) fn job_with_id(&self, id: &str) -> Result<Option<JobId>> {
        self.row("SELECT seq FROM jobs WHERE id = ?", [id], |row| row.get(0))
    }

    /// Stores a batch, in place of what an earlier import of it stored.
    pub(crate) fn import(&self, batch: ForeignBatch, now: Timestamp) -> Result<()> {
        let ForeignBatch { id, name, since, folder, options, rows } = batch;
        let sql = "INSERT INTO batches (id, key, name, created_at, folder, options)
                   VALUES (?1, 'imported ' || ?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (id) DO UPDATE SET folder = ?4, options = ?5, finished_at = NULL";
        let options = Json(StoredOptions::from(options));
        self.execute(sql, params![id, name, since.as_millisecond(), folder, options])?;
        let batch =
            self.find("SELECT seq, id FROM batches WHERE id = ?", "batch", &id).map(BatchId)?;

        let mut gone: HashSet<JobId> = self.batch_jobs(batch)?.into_iter().collect();
        let mut lineup = Vec::new();
        for row in rows {
            let seq = self.import_row(batch, row, since)?;
            gone.remove(&seq);
            lineup.push(seq);
        }
        gone.into_iter().try_for_each(|seq| self.detach_job(seq))?;
        self.save_lineup(batch, &lineup, &fleet_core::batch::Graph::without_edges(lineup.len()))?;
        self.let_go_of_batch(batch, None)?;
        self.finish_batch(batch, now)
    }

    fn import_row(&self, batch: BatchId, row: ForeignRow, since: Timestamp) -> Result<JobId> {
        let ForeignRow { id, label, input, spec, jobs } = row;
        let spec = self.intern_spec(spec)?;
        let earlier = self.job_with_id(&id)?;
        if let Some(root) = earlier {
            if jobs.is_empty() {
                let sql = "UPDATE jobs SET batch = ?, spec = ? WHERE seq = ?";
                return self.execute(sql, params![batch, spec, root]).map(|_| root);
            }
            self.delete_jobs(&Vec::from_iter(self.thread(root)?.iter().map(|job| job.seq)))?;
        }
        let root = self.next_job_id()?;
        let shared = Shared { batch, root, spec, label, input, since };
        jobs.into_iter().try_for_each(|job| self.import_job(&shared, job))?;
        Ok(root)
    }

    fn import_job(&self, shared: &Shared, job: ForeignJob) -> Result<()> {
        let ForeignJob { id, prompt, record, outcome, charges } = job;
        let seq = self.next_job_id()?;
        let digest = blake3::hash(id.as_bytes());
        let (batch, root) =
            if seq == shared.root { (Some(shared.batch), None) } else { (None, Some(shared.root)) };
        let Shared { spec, label, input, .. } = shared;
        let digest = &digest.as_bytes()[..16];
        let since = shared.since.as_millisecond();
        self.execute(
            "INSERT INTO jobs (seq, id, batch, digest, root, spec, label, state, account, created_at, prompt, input)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?)",
            params![seq, id, batch, digest, root, spec, label, record.life.account(), since, prompt, input],
        )?;
        let Some(outcome) = outcome else { return Ok(()) };
        self.finish_job(seq, &record, &outcome)?;
        if let Some(root) = root {
            self.succeed(root, seq)?;
        }
        for (number, charge) in (1..).zip(charges) {
            let Charge { account, model, started_at, duration_ms, error, usage, usd, billed } =
                charge;
            let reason = "it ran on another machine".to_owned();
            let detail = AttemptDetail { account, model, reason, started_at, duration_ms, error };
            let cost = usd.map(|usd| Cost { usd, source: CostSource::Reported, billed });
            let weighted = usage.map_or(0.0, |usage| usage.weighted(None));
            self.insert_attempt(&NewAttempt {
                effort: None,
                is_review: false,
                job: seq,
                number,
                batch,
                ended_at: outcome.finished_at,
                detail: &detail,
                spent: Spent { usage, cost, weighted, unpriced: 0.0 },
            })?;
        }
        Ok(())
    }
}

/// What the jobs of one row have in common.
struct Shared {
    batch: BatchId,
    root: JobId,
    spec: SpecId,
    label: Option<String>,
    input: Option<String>,
    since: Timestamp,
}
