//! `fleet-cluster status`.

use std::collections::BTreeMap;

use anyhow::Result;
use fleet::Status;
use fleet_cli::{
    exit::{Exit, usage},
    output::{self, Stdout, one_line},
};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::Cluster,
    protocol::{Presence, Standing},
    submit::Record,
};

/// Show the workers, and the progress of the unfinished batches
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this batch, by its id or name, even if it is finished
    batch: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Overview {
    workers: Vec<WorkerRow>,
    batches: Vec<BatchRow>,
}

#[derive(Serialize)]
struct WorkerRow {
    name: String,
    state: &'static str,
    /// Why it takes none of the jobs that are waiting.
    reason: Option<String>,
    running: Vec<String>,
}

#[derive(Serialize)]
struct BatchRow {
    batch: String,
    name: String,
    since: Timestamp,
    finished: bool,
    jobs: usize,
    queued: usize,
    running: usize,
    ended: BTreeMap<Status, usize>,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        let records = Record::find(cluster, self.batch.as_deref()).await?;
        if records.is_empty()
            && let Some(name) = self.batch
        {
            return Err(usage(format!("there is no batch {name}; see `fleet-cluster status`")));
        }
        let roster = cluster.roster().await?;
        let batches = records.into_iter().map(|record| BatchRow::of(cluster, record, &roster));
        let batches = try_join_all(batches).await?;
        let overview = Overview { workers: roster.iter().map(WorkerRow::of).collect(), batches };
        if self.json { Stdout::default().json(&overview) } else { overview.print() }?;
        Ok(Exit::Ok)
    }
}

impl Overview {
    fn print(&self) -> Result<()> {
        let mut stdout = Stdout::default();
        if self.workers.is_empty() {
            stdout.line("No worker is connected.")?;
        } else {
            let header = ["WORKER", "RUNNING", "STATE"];
            output::table(&header, self.workers.iter().map(WorkerRow::cells))?;
        }
        stdout.line("")?;
        if self.batches.is_empty() {
            return stdout.line("No batch is unfinished.");
        }
        let header = ["BATCH", "JOBS", "QUEUED", "RUNNING", "ENDED", "NAME"];
        output::table(&header, self.batches.iter().map(BatchRow::cells))
    }
}

impl WorkerRow {
    fn of(worker: &Presence) -> Self {
        let best = worker.lanes.values().min_by_key(|standing| match standing {
            Standing::Able => 0,
            Standing::Blocked(_) => 1,
            Standing::Unfit(_) | Standing::LacksAccounts(_) => 2,
        });
        let (state, reason) = match best {
            _ if worker.draining => ("draining", None),
            None | Some(Standing::Able) => ("ready", None),
            Some(Standing::Blocked(failure)) => ("blocked", Some(failure.message.clone())),
            Some(Standing::Unfit(reason) | Standing::LacksAccounts(reason)) => {
                ("unfit", Some(reason.clone()))
            }
        };
        let running = worker.running.keys().cloned().collect();
        Self { name: worker.name.clone(), state, reason, running }
    }

    fn cells(&self) -> Vec<String> {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let state = one_line(&format!("{}{reason}", self.state));
        vec![one_line(&self.name), self.running.len().to_string(), state]
    }
}

impl BatchRow {
    async fn of(cluster: &Cluster, record: Record, roster: &[Presence]) -> Result<Self> {
        let statuses = cluster.statuses(&record.batch).await?;
        let (mut queued, mut running, mut ended) = (0, 0, BTreeMap::new());
        for (job, status) in &statuses {
            *match status {
                Some(status) => ended.entry(*status).or_default(),
                None if roster.iter().any(|worker| worker.running.contains_key(job)) => {
                    &mut running
                }
                None => &mut queued,
            } += 1;
        }
        let Record { batch, name, since, jobs, is_finished: finished, .. } = record;
        let jobs = jobs.max(statuses.len());
        Ok(Self { batch, name, since, finished, jobs, queued, running, ended })
    }

    fn cells(&self) -> Vec<String> {
        let ended = self.ended.iter().map(|(status, count)| format!("{count} {status}"));
        let [jobs, queued, running] = [self.jobs, self.queued, self.running].map(|n| n.to_string());
        let ended = Vec::from_iter(ended).join(", ");
        vec![one_line(&self.batch), jobs, queued, running, ended, one_line(&self.name)]
    }
}
