//! A run of a batch, as the server remembers it. Its notice is open until the run is finished.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fleet::{Status, internal::Export};
use fleet_cli::exit::usage;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Origin,
    roll::{self, Entry},
};
use crate::cluster::{Cluster, Kind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The id of the run, which starts the id of each of its jobs.
    pub(crate) batch: String,
    pub(crate) name: String,
    pub(crate) since: Timestamp,
    /// How many jobs it began with, of which the server may not have been sent all.
    #[serde(default)]
    pub(crate) jobs: usize,
    #[serde(default)]
    pub(crate) origin: Origin,
    /// The `--cwd` that it was given, or an empty path. fleet 0.1 did not record that.
    cwd: Option<PathBuf>,
    /// The id of its notice, which every run of the same batch shares.
    notice: String,
    #[serde(skip)]
    pub(crate) is_finished: bool,
}

/// An id that starts with `letter`.
pub(crate) fn new_id(letter: char) -> String {
    format!("{letter}{:08x}", uuid::Uuid::new_v4().as_fields().0)
}

impl Record {
    /// A new run, which the server does not know of yet.
    pub(crate) fn new(cluster: &Cluster, export: &Export, origin: Origin, cwd: PathBuf) -> Self {
        let notice = cluster.id(Kind::Batch, &blake3::hash(export.key.as_bytes()).to_hex()[..32]);
        let (batch, name) = (new_id('b'), export.name.clone());
        Self {
            batch,
            name,
            since: Timestamp::now(),
            jobs: export.jobs.len(),
            origin,
            cwd: Some(cwd),
            notice,
            is_finished: false,
        }
    }

    /// Whether its jobs work in other folders than those of an `earlier` run with the same name.
    pub(crate) fn is_apart_from(&self, earlier: &Self) -> bool {
        self.origin.is_apart_from(&earlier.origin)
            || earlier.cwd.is_some() && earlier.cwd != self.cwd
    }

    /// The latest run of the same batch.
    pub(crate) async fn latest(&self, cluster: &Cluster) -> Result<Option<Self>> {
        let notice = cluster.notice(&self.notice).await?;
        notice
            .map(|notice| Ok(Self { is_finished: !notice.is_open, ..notice.value()? }))
            .transpose()
    }

    /// The unfinished runs of all batches, or with a `name` or id, the newest run that has it.
    pub(crate) async fn find(cluster: &Cluster, name: Option<&str>) -> Result<Vec<Self>> {
        let notices = cluster.notices(Kind::Batch, "", name.is_none()).await?;
        let mut records: Vec<Self> = (notices.iter())
            .filter_map(|notice| {
                Some(Self { is_finished: !notice.is_open, ..notice.value().ok()? })
            })
            .collect();
        records.sort_by_key(|record| (record.since, !record.is_finished));
        let Some(name) = name else { return Ok(records) };
        let newest =
            records.into_iter().rfind(|record| record.batch == name || record.name == name);
        Ok(Vec::from_iter(newest))
    }

    /// The newest run that has this name or id.
    pub(crate) async fn named(cluster: &Cluster, name: &str) -> Result<Self> {
        let found = Self::find(cluster, Some(name)).await?.pop();
        found.ok_or_else(|| usage(format!("there is no batch {name}; see `fleet-cluster status`")))
    }

    /// Makes this the batch's current run, and returns whichever is: another process may be first.
    pub(crate) async fn open(&self, cluster: &Cluster) -> Result<Self> {
        cluster.post(&self.notice, self).await?;
        self.latest(cluster).await?.context("the server has lost the batch; run the command again")
    }

    /// Has the same command begin a new run.
    pub(crate) async fn finish(&self, cluster: &Cluster) -> Result<()> {
        cluster.close_lanes(&self.batch).await?;
        // It can still be read, until the server forgets the jobs too.
        cluster.close_all(Kind::Roll, &self.batch).await?;
        match cluster.notice(&self.notice).await? {
            Some(notice) if notice.value::<Self>()?.batch == self.batch => {
                cluster.take_down(&notice).await
            }
            _ => Ok(()),
        }
    }

    /// Stops the run's jobs, and waits until their agents have ended. Says whether there were any.
    pub(crate) async fn stop(&self, cluster: &Cluster) -> Result<bool> {
        // The lanes go first, or each stopped job would make room for a queued one.
        cluster.close_lanes(&self.batch).await?;
        let mut statuses = cluster.statuses(&self.batch).await?;
        // Listings lag, so the jobs that were sent last may be only on the roll. Not every run has one.
        for Entry(job, _) in roll::read(cluster, &self.batch).await.unwrap_or_default() {
            statuses.entry(job).or_default();
        }
        statuses.retain(|_, status| *status != Some(Status::Ok));
        let open = cluster.open_among(&Vec::from_iter(statuses.into_keys())).await?;
        let executions = Vec::from_iter(open.into_iter().map(|(execution, _)| execution));
        cluster.stop(&executions).await.map(|()| !executions.is_empty())
    }
}
