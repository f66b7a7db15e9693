//! A file for each command.

mod batch;
mod fetch;
mod report;
mod resume;
mod status;
mod stop;
mod wait;
mod worker;

use anyhow::Result;
use fleet_cli::exit::Exit;

use crate::cluster::Cluster;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Worker(worker::Args),
    Batch(batch::Args),
    Resume(resume::Args),
    Wait(wait::Args),
    Report(report::Args),
    Fetch(fetch::Args),
    Status(status::Args),
    Stop(stop::Args),
}

impl Command {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        // These work whatever runs, so that a cluster of mixed versions can be seen and stopped.
        if !matches!(self, Self::Status(_) | Self::Stop(_) | Self::Report(_)) {
            cluster.check_versions().await?;
        }
        match self {
            Self::Worker(args) => cluster.hosting(args.run(cluster)).await,
            Self::Batch(args) => args.run(cluster).await,
            Self::Resume(args) => args.run(cluster).await,
            Self::Wait(args) => cluster.hosting(args.run(cluster)).await,
            Self::Report(args) => args.run(cluster).await,
            Self::Fetch(args) => cluster.hosting(args.run(cluster)).await,
            Self::Status(args) => args.run(cluster).await,
            Self::Stop(args) => cluster.hosting(args.run(cluster)).await,
        }
    }
}
