//! A file for each command.

mod batch;
mod resume;
mod status;
mod stop;
mod worker;

use anyhow::Result;
use fleet_cli::exit::Exit;

use crate::cluster::Cluster;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Worker(worker::Args),
    Batch(batch::Args),
    Resume(resume::Args),
    Status(status::Args),
    Stop(stop::Args),
}

impl Command {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        match self {
            Self::Worker(args) => cluster.hosting(args.run(cluster)).await,
            Self::Batch(args) => args.run(cluster).await,
            Self::Resume(args) => args.run(cluster).await,
            Self::Status(args) => args.run(cluster).await,
            Self::Stop(args) => cluster.hosting(args.run(cluster)).await,
        }
    }
}
