//! `fleet-cluster stop`.

use anyhow::Result;
use fleet_cli::{
    exit::{Exit, usage},
    output::{self, Stdout},
};
use futures_util::future::join_all;

use crate::{
    cluster::{Cluster, Earlier},
    submit::Record,
};

/// Stop batches or jobs, and wait until their agents have ended
///
/// The command of a stopped batch continues it.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A batch's id or name, or a job's id
    #[arg(required = true)]
    ids: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        // All at once, so that none runs on while another takes its time, or has a mistyped id.
        let results = join_all(self.ids.iter().map(|id| stop(cluster, id))).await;
        for (id, stopped) in self.ids.iter().zip(results) {
            match stopped? {
                stopped if self.json => {
                    Stdout::default().json(&serde_json::json!({"id": id, "stopped": stopped}))?
                }
                stopped => output::note(output::stop_report(id, stopped)),
            }
        }
        Ok(Exit::Ok)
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
    let Some(found) = cluster.find_job(job).await? else { return Ok(None) };
    cluster.cancel(&[job.to_owned()]).await?;
    cluster.receipt(job).await?;
    Ok(Some(matches!(found, Earlier::Open { .. })))
}
