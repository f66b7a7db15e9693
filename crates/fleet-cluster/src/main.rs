//! The `fleet-cluster` command: fleet's batches across machines, on Temporal.
//!
//! Each job is a [workflow](workflows::JobWorkflow) whose activity is one worker's go at it. Jobs
//! with the same needs share a [lane](protocol::Lane), which is a task queue. A worker polls a lane
//! only while its own scheduler would start such a job, so the work goes where there is room.
//! All shared state is on the server: workers and submitters can come and go.

mod cluster;
mod commands;
mod protocol;
mod submit;
mod worker;
mod workflows;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use fleet_cli::{
    context::Context,
    exit::{self, Exit, usage},
};

use crate::{cluster::Cluster, commands::Command, protocol::parse_name};

const EXAMPLES: &str = "\
Examples:
  fleet-cluster worker --root ~/src/app    On each machine that has logins
  fleet-cluster batch jobs.jsonl           Anywhere; the same command reattaches
  fleet-cluster status                     See the workers and the batches

The server is found through TEMPORAL_ADDRESS, Temporal's other variables, or temporal.toml.";

/// Run fleet's batches across machines, on Temporal
#[derive(Parser)]
#[command(name = "fleet-cluster", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(mut_arg("simulate", |flag| flag.hide(true)))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
    /// Keep apart from other fleets on the same server
    #[arg(long, global = true, value_name = "NAME", default_value = "fleet", value_parser = parse_name)]
    queue: String,
}

impl Cli {
    async fn run(self) -> Result<Exit> {
        if self.context.simulate {
            return Err(usage("a cluster's jobs are real; try `fleet batch --simulate`"));
        }
        self.context.observe()?;
        self.command.run(&Cluster::connect(self.queue).await?).await
    }
}

fn main() -> ExitCode {
    fleet::confine::init();
    exit::run(Cli::parse().run())
}
