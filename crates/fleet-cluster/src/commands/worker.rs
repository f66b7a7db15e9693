//! `fleet-cluster worker`.

use std::sync::Arc;

use anyhow::Result;
use fleet::{Fleet, vendors::Host};
use fleet_cli::{
    exit::{Exit, usage},
    interrupts::Interrupts,
    output,
};

use crate::{
    cluster::{Cluster, host_name},
    protocol::parse_name,
    worker::{Allowed, Policy, Worker},
};

/// Run the cluster's jobs on this machine, with its own config and logins
///
/// Whoever can submit to the server can run an agent here, within what these flags allow. The first
/// Ctrl-C or SIGTERM lets running jobs finish; the second stops them and hands them back.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet-cluster worker
  fleet-cluster worker --root api=~/src/api --root web=~/src/web --access edit")]
pub(crate) struct Args {
    /// What outcomes call this worker [default: the machine's name]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    #[command(flatten)]
    allowed: Allowed,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        let name = parse_name(&self.name.unwrap_or_else(host_name))
            .map_err(|_| usage("this machine's name will not do for a worker; give a `--name`"))?;
        let host = host_for_agents();
        let builder = Fleet::builder()
            .host(host.clone())
            .advice(fleet_cli::advice::for_command_line)
            .config()?;
        let aliases = fleet::internal::aliases(&builder).map(str::to_owned).collect();
        let fleet = builder.build()?;
        let policy = Policy::new(self.allowed, &fleet, host, aliases).await?;
        let interrupts = Interrupts::listen()?;
        output::note(format!("{name} offers {}", policy.describe()));
        let exit = Worker::new(name, cluster.clone(), fleet.clone(), policy).run(interrupts).await;
        fleet.close().await;
        exit
    }
}

/// This machine, less Temporal's variables: with those, an agent could run jobs on every worker.
fn host_for_agents() -> Host {
    let mut host = Host::default();
    Arc::make_mut(&mut host.env)
        .retain(|name, _| !name.as_encoded_bytes().starts_with(b"TEMPORAL_"));
    host
}
