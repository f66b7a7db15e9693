//! `fleet-cluster status`.

use std::collections::BTreeMap;

use anyhow::Result;
use fleet::Status;
use fleet_cli::{
    exit::Exit,
    output::{self, Stdout, one_line},
};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::Cluster,
    protocol::{Offer, Presence, Room, Standing, version_name},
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
    #[serde(flatten)]
    offer: Offer,
    quota: Vec<Room>,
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
        let records = match &self.batch {
            Some(name) => vec![Record::named(cluster, name).await?],
            None => Record::find(cluster, None).await?,
        };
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
            let header = ["WORKER", "VERSION", "RUNNING", "STATE"];
            output::table(&header, self.workers.iter().map(WorkerRow::cells))?;
            stdout.line("")?;
            let roots = self.workers.iter().flat_map(WorkerRow::root_cells);
            output::table(&["WORKER", "ACCESS", "ROOT"], roots)?;
            stdout.line("")?;
            let quota = self.workers.iter().flat_map(WorkerRow::quota_cells);
            output::table(&["WORKER", "ACCOUNT", "QUOTA", "USED"], quota)?;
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
        let (name, offer, quota) =
            (worker.name.clone(), worker.offer.clone(), worker.quota.clone());
        Self { name, state, reason, running, offer, quota }
    }

    fn cells(&self) -> Vec<String> {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let state = one_line(&format!("{}{reason}", self.state));
        let version = one_line(version_name(self.offer.version.as_deref()));
        vec![one_line(&self.name), version, self.running.len().to_string(), state]
    }

    fn root_cells(&self) -> impl Iterator<Item = Vec<String>> {
        let access = self.offer.access.unwrap_or_default().to_string();
        let cells = move |root: &String| vec![one_line(&self.name), access.clone(), one_line(root)];
        self.offer.roots.iter().map(cells)
    }

    fn quota_cells(&self) -> impl Iterator<Item = Vec<String>> {
        self.quota.iter().map(|Room { account, state, windows, read_at, .. }| {
            let used = windows.iter().map(|it| format!("{} {:.0}%", it.label, it.used_percent));
            let read = read_at.map(|at| format!("read {}", output::ago(at)));
            let used = Vec::from_iter(used.chain(read)).join(", ");
            [&self.name, account, state, &used].map(|cell| one_line(cell)).to_vec()
        })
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
