//! `fleet wait`.

use anyhow::{Result, bail};
use fleet::{Event, Fleet, JobState};

use crate::{
    exit::Exit,
    interrupts::Interrupts,
    output::{Live, OutcomeWriter, Stdout},
};

/// Wait for a job or a batch, print its result, and exit as it did
#[derive(clap::Args)]
#[command(after_help = "Examples:
  job=$(fleet run --detach \"Audit the dependencies\")
  fleet wait $job
  fleet wait nightly > results.jsonl")]
pub(crate) struct Args {
    /// A job's id, a batch's id or name, or the start of an id
    id: String,
    /// Print a job's outcome as JSON; a batch's always are
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        if fleet::internal::is_batch(fleet, &self.id).await? {
            let mut run = fleet.wait_batch(&self.id).await?;
            let writer = OutcomeWriter::open(None, &[])?;
            let exit =
                super::batch::follow(fleet, &mut run, Some(writer), &mut Interrupts::listen()?)
                    .await?;
            if !matches!(exit, Exit::Ok | Exit::Failed) {
                return Ok(exit);
            }
            let merged = super::merge::exit_of_own(fleet, &run.info().id).await?;
            return Ok(if exit == Exit::Ok { merged } else { exit });
        }
        for_job(fleet, &self.id, self.json).await
    }
}

pub(super) async fn for_job(fleet: &Fleet, job: &str, json: bool) -> Result<Exit> {
    if let Some(cause) = fleet.show(job).await?.waiting {
        crate::output::note(format!("waiting: {cause}"));
    }
    let Some(outcome) = fleet.wait(job).await? else {
        if fleet.show(job).await?.summary.state == JobState::NotStarted {
            bail!(
                "the job has not started, and no process has it; `fleet resume {job}` continues it"
            );
        }
        bail!(
            "the process that had the job ended before it did; `fleet resume {}` continues it",
            job
        );
    };
    let exit = Exit::of_outcome(&outcome);
    if json {
        Stdout::default().json(&outcome)?
    } else {
        Live::new(true).show(&Event::Done { outcome: Box::new(outcome) })?
    }
    Ok(exit)
}
