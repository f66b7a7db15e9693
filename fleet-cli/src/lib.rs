//! The `fleet` command: arguments in, rendering out.
//!
//! stdout carries only the result. Progress and notes go to stderr. This is a library so that other
//! front ends can take the same arguments and print the same outcomes; it has no stable API.

pub mod advice;
mod commands;
pub mod context;
pub mod exit;
pub mod interrupts;
pub mod options;
pub mod output;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;

use std::process::ExitCode;

use clap::Parser;
use commands::Command;
pub use commands::{
    batch::{BatchInput, BatchOutput},
    report::ReportForm,
    run::read_stdin,
    stop::{Effect, Targets},
};
use context::Context;

const EXAMPLES: &str = "\
Examples:
  fleet init                              Find the vendor CLIs
  fleet run \"Summarise this repository\"   Run one job on the best account
  fleet batch jobs.jsonl -o results.csv   Run many, or continue them
  fleet batch jobs.jsonl --simulate       Try that on made-up accounts
  fleet report nightly                    See what became of a batch
  fleet quota                             See what each account has left
  fleet top                               Watch quota and running jobs";

/// Run coding-agent jobs on whichever account has quota
#[derive(Parser)]
#[command(name = "fleet", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

impl Cli {
    /// A well-formed `fleet run`. Scripts call it often, so it is read without building every command.
    fn plain_run() -> Option<Self> {
        #[derive(Parser)]
        struct Run {
            #[command(flatten)]
            args: commands::run::Args,
            #[command(flatten)]
            context: Context,
        }

        let mut words = std::env::args_os().skip(1).peekable();
        if words.peek()? != "run" {
            return None;
        }
        let Run { args, context } = Run::try_parse_from(words).ok()?;
        Some(Self { command: Command::Run(args), context })
    }
}

/// Its commands and their flags.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    fleet::confine::init();
    platform::withhold_standard_streams();
    let Cli { command, context } = Cli::plain_run().unwrap_or_else(Cli::parse);
    exit::run(async { command.run(&context).await })
}
