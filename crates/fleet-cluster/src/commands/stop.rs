//! `fleet-cluster stop`.

use anyhow::Result;
use fleet_cli::{
    Effect, Targets,
    exit::{Exit, usage},
};

use crate::{
    cluster::{Cluster, Earlier},
    submit::Record,
};

/// Stop batches or jobs, and wait until their agents have ended
///
/// The command of a stopped batch continues it.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        self.targets.stop(async |id| stop(cluster, id).await.map(Effect::from)).await
    }
}

async fn stop(cluster: &Cluster, id: &str) -> Result<bool> {
    if let Some(batch) = Record::find(cluster, Some(id)).await?.pop() {
        return batch.stop(cluster).await;
    }
    let unknown = || usage(format!("there is no batch or job {id}; see `fleet-cluster status`"));
    stop_job(cluster, id).await?.ok_or_else(unknown)
}

/// Says whether the job was running, if there is such a job.
pub(super) async fn stop_job(cluster: &Cluster, job: &str) -> Result<Option<bool>> {
    let Some((execution, state)) = cluster.find_job(job).await? else { return Ok(None) };
    cluster.stop(&[execution]).await?;
    Ok(Some(matches!(state, Earlier::Open { .. })))
}
