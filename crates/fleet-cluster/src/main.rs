//! The `fleet-cluster` command: fleet's batches across machines, on Temporal.
//!
//! Each job is a [workflow](workflows::JobWorkflow) whose activity is one worker's go at it. Jobs
//! with the same needs share a [lane](protocol::Lane), which is a task queue. A worker polls a lane
//! only while its own scheduler would start such a job, so the work goes where there is room.
//! All shared state is on the server: workers and submitters can come and go.

mod cluster;
mod commands;
mod protocol;
mod results;
mod submit;
mod worker;
mod workflows;

use std::process::ExitCode;

use anyhow::Result;
use clap::{
    Parser,
    error::{ContextKind, ErrorKind},
};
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
  fleet-cluster fetch nightly              Bring its branches here, for `fleet merge`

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
        if self.context.serves_metrics() && !matches!(self.command, Command::Worker(_)) {
            return Err(usage("only a worker has metrics; give `--metrics-addr` to that"));
        }
        self.context.observe()?;
        self.command.run(&Cluster::connect(self.queue).await?).await
    }
}

/// The flag or command that `error` is about, if `fleet` has it.
fn only_fleets(error: &clap::Error) -> Option<String> {
    let fleet = fleet_cli::command();
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let name = error.get(ContextKind::InvalidSubcommand)?.to_string();
            fleet.find_subcommand(&name).map(|_| name)
        }
        ErrorKind::UnknownArgument => {
            let flag = error.get(ContextKind::InvalidArg)?.to_string();
            let command = std::env::args_os().find_map(|word| fleet.find_subcommand(word))?;
            let is_it = |known: &clap::Arg| {
                known.get_long().is_some_and(|long| flag == format!("--{long}"))
                    || known.get_short().is_some_and(|short| flag == format!("-{short}"))
            };
            command.get_arguments().any(is_it).then_some(flag)
        }
        _ => None,
    }
}

fn main() -> ExitCode {
    fleet::confine::init();
    exit::run(async {
        match Cli::try_parse() {
            Ok(cli) => cli.run().await,
            Err(error) => match only_fleets(&error) {
                Some(name) => {
                    Err(usage(format!("a cluster does not support `{name}`; `fleet` does")))
                }
                None => error.exit(),
            },
        }
    })
}
