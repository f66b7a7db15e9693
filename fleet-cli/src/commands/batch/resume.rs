//! `fleet resume BATCH`, and what `fleet batch` stores for it.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use fleet::{
    Budget, Fleet, Options,
    internal::{BatchActivity, CommandLine, Given, activity},
    vendors::Host,
};

use super::{Args, BatchInput, BatchOutput};
use crate::{
    commands::run::Invocation,
    context::Context,
    exit::{Exit, usage},
    options::{Persistence, parse_count},
    output,
};

/// The flags of `resume` that only a batch takes. Each replaces what the batch was given.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For a batch")]
pub(crate) struct Resumption {
    /// Also run again the jobs that are not ok
    #[arg(long)]
    retry_failed: bool,
    /// Write outcomes here; `-` is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many jobs run at once
    #[arg(short, long, value_name = "N", value_parser = parse_count)]
    jobs: Option<NonZeroUsize>,
    /// Start no more jobs once this many have failed
    #[arg(long, value_name = "N", value_parser = parse_count)]
    halt: Option<NonZeroUsize>,
    /// Start no more jobs once the batch has spent this
    #[arg(long, value_name = "AMOUNT")]
    batch_budget: Option<Budget>,
    /// When it is wanted, like 08:00 or 8h, or none
    #[arg(long, value_name = "TIME")]
    by: Option<fleet::By>,
    /// When it ends, merge its work into this branch
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// When it ends, run this with the report's JSON on its stdin; '' for nothing
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
}

impl Resumption {
    pub(crate) fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Runs the stored batch as its own command would, but for these flags and those of `how`.
    pub(in crate::commands) async fn run(
        self,
        context: &Context,
        fleet: &Fleet,
        name: &str,
        how: &Invocation,
    ) -> Result<Exit> {
        let batch = fleet.stored_batch(name).await?;
        let has_changes = self.is_given()
            || Options::from(how.job.clone()) != Options::default()
            || how.persistence.wait.is_some()
            || how.persistence.retries.is_some();
        if how.detach && has_changes && activity(fleet, name).await? != BatchActivity::Idle {
            return Err(usage(format!(
                "batch {name} is already running, and keeps the flags that it has; try again after `fleet wait {name}`"
            )));
        }
        let given = Given::from(&batch);
        let line = given.command_line.unwrap_or_default();
        let notify = match self.notify {
            Some(command) => Some(command).filter(|command| !command.is_empty()),
            None => line.notify_command(&Host::default()).map_err(|lack| {
                usage(format!(
                    "the batch's --notify has {lack}; give --notify again, or '' for none"
                ))
            })?,
        };
        if let (None, Some(file)) = (&self.output, &line.output) {
            output::note(format!("the outcomes go to {file}, as before; `-o -` prints them"));
        }
        let output = self.output.or(line.output.clone().map(PathBuf::from));
        let args = Args {
            input: BatchInput::named(given.file.unwrap_or_default(), &line.inputs),
            output: BatchOutput::new(output, given.ordered),
            jobs: self.jobs.or(given.at_once.and_then(NonZeroUsize::new)),
            retry_failed: self.retry_failed,
            halt: self.halt,
            by: self.by,
            batch_budget: self.batch_budget,
            into: self.into.or(given.into),
            notify,
            detach: how.detach,
            json: how.json,
            persistence: Persistence {
                wait: how.persistence.wait.or(given.wait),
                retries: how.persistence.retries.or(given.retries),
            },
            job: how.job.clone(),
            earlier: Some(line),
            ..Args::default()
        };
        args.execute(context, fleet, args.configure(batch)).await
    }
}

impl Args {
    /// What a later `resume` needs to know of this command.
    pub(super) fn command_line(&self) -> CommandLine {
        let absolute = |path| std::path::absolute(path).ok();
        let mut line = self.earlier.clone().unwrap_or_else(|| CommandLine {
            words: typed_words(),
            folder: absolute(".".as_ref()).unwrap_or_default().display().to_string(),
            inputs: self.input.files(),
            ..CommandLine::default()
        });
        line.notify.clone_from(&self.notify);
        match self.output.path().and_then(absolute) {
            // A stream, as in `-o /dev/fd/3`, ends with this process.
            Some(path) if path.starts_with("/dev") || path.exists() && !path.is_file() => {}
            Some(path) => line.output = Some(path.display().to_string()),
            None => {}
        }
        line
    }
}

/// This process's command line. It lacks the command of `--notify`, since a webhook's address is a
/// secret that nothing marks as one.
fn typed_words() -> Vec<String> {
    let mut words = vec!["fleet".to_owned()];
    for word in std::env::args_os().skip(1) {
        let word = word.to_string_lossy();
        if words.last().is_some_and(|last| last == "--notify") {
            words.push("…".to_owned());
        } else if word.starts_with("--notify=") {
            words.push("--notify=…".to_owned());
        } else if word != "--detached" {
            words.push(word.into_owned());
        }
    }
    words
}
