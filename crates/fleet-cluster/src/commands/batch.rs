//! `fleet-cluster batch`.

use std::{collections::HashMap, num::NonZeroUsize};

use anyhow::Result;
use fleet::{
    Access, Batch, Job, Options,
    internal::{Export, text},
};
use fleet_cli::{
    BatchInput, BatchOutput,
    exit::{Exit, usage},
    interrupts::Interrupts,
    options::{JobFlags, Persistence, parse_count},
    output::{self, ClosedPipe, OutcomeWriter, Stdout, Tally},
};

use crate::{
    cluster::Cluster,
    protocol::{Lane, Placed, Trail},
    submit::{
        Origin, Record, Refusal, Submission, Terms,
        roll::{self, Entry},
    },
};

/// Run many jobs on the workers, and print an outcome for each
///
/// The jobs go on if this process ends. The same command reattaches, and runs no job twice. In a
/// repository, they run in this folder of each worker's clone. Elsewhere `--cwd` is a folder in the
/// workers' root. It is ROOT:FOLDER where their roots have names.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet-cluster batch jobs.jsonl > results.jsonl
  fleet-cluster batch files.csv --template 'Review {{ path }}' --cwd api: -o results.csv")]
pub(crate) struct Args {
    #[command(flatten)]
    input: BatchInput,
    #[command(flatten)]
    output: BatchOutput,
    /// Know the batch by this name, and not by its file and folder
    #[arg(long)]
    name: Option<String>,
    /// Run anew, and stop the last run if that is unfinished
    #[arg(long)]
    fresh: bool,
    /// Reopen the last run, and run again the jobs that are not ok
    #[arg(long, conflicts_with = "fresh")]
    retry_failed: bool,
    /// Stop the batch once this many jobs have failed
    #[arg(long, value_name = "N", value_parser = parse_count)]
    halt: Option<NonZeroUsize>,
    /// Print the batch's id once the server has every job; `fleet-cluster wait` takes it
    #[arg(short, long, conflicts_with_all = ["output", "ordered", "halt", "wait"])]
    detach: bool,
    #[command(flatten)]
    persistence: Persistence,
    #[command(flatten)]
    job: JobFlags,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        let mut batch = self.input.read()?.options(self.job.clone().into());
        if let Some(name) = &self.name {
            batch = batch.name(name);
        }
        let export = Export::of(&batch, ".".as_ref())?;
        self.output.protect(&export.inputs)?;
        export.note.iter().for_each(output::note);
        let mut writer = self.output.open(&self.input, &["worker", "worker_job", "base"])?;
        writer.add_inputs(&batch);
        let mut interrupts = Interrupts::listen()?;
        let attached = async {
            tokio::select! {
                exit = self.execute(cluster, &export, &mut writer) => match exit {
                    Err(error) if error.is::<ClosedPipe>() => Ok(Exit::ClosedPipe),
                    exit => exit,
                },
                signal = interrupts.next() => Ok(signal),
            }
        };
        let exit = cluster.hosting(attached).await?;
        if matches!(exit, Exit::Interrupted | Exit::Terminated | Exit::ClosedPipe) {
            output::warn(
                "the jobs that were sent go on: the same command reattaches, and `fleet-cluster stop` ends them",
            );
        }
        Ok(exit)
    }

    async fn execute(
        &self,
        cluster: &Cluster,
        export: &Export,
        writer: &mut OutcomeWriter,
    ) -> Result<Exit> {
        let origin = Origin::here(cluster, &jobs_of(export)).await?;
        let cwd = Options::from(self.job.clone()).cwd.unwrap_or_default();
        let new = Record::new(cluster, export, origin, cwd);
        let (record, checked) = self.choose_run(cluster, &new, export).await?;
        let continues = record.batch != new.batch;
        let mut submission = match checked {
            Some(submission) => submission,
            None => self.submission(cluster, &record, &new.origin, export)?,
        };
        let lines = export.lines.iter().copied().map(Some).chain(std::iter::repeat(None));
        let entries = submission.jobs().zip(lines).map(|(job, line)| Entry(job.to_owned(), line));
        let entries = Vec::from_iter(entries);
        roll::post(cluster, &record.batch, &entries).await?;
        if continues && !self.retry_failed {
            submission.sent_before = roll::sent(cluster, &record.batch).await?;
        }
        submission.open_lanes().await?;
        introduce(&record, &submission, continues);
        let dropped = if continues { submission.supersede().await? } else { Vec::new() };
        let (sending, sent) = submission.send();
        let sending = async {
            if sending.await? {
                roll::post_as_sent(cluster, &record.batch, &entries).await?;
                output::note("the server has every job, so they go on without this process");
            }
            anyhow::Ok(())
        };
        if self.detach {
            sending.await?;
            return Stdout::default().line(&record.batch).map(|()| Exit::Ok);
        }

        writer.begin()?;
        let mut tally = Tally::new(export.jobs.len());
        let lines: HashMap<_, _> = submission.jobs().zip(&export.lines).collect();
        let give = |mut placed: Placed| {
            placed.outcome.line = lines.get(placed.outcome.job.as_str()).map(|line| **line);
            // As on one machine, a job that was stopped before it began has no outcome.
            if !placed.never_began() {
                writer.write(&placed)?;
                tally.add(&placed.outcome);
            }
            Ok(())
        };
        tokio::try_join!(sending, submission.follow(sent, give))?;
        let progress = submission.conclude(&dropped).await?;
        if !progress.work_remains {
            record.finish(cluster).await?;
        }
        Ok(tally.finish(progress.ended_early().map(fleet_cli::advice::on_halt)))
    }

    /// Opens a submission's lanes, unless the workers all refuse one of its jobs.
    async fn check(&self, submission: &Submission<'_>, export: &Export) -> Result<()> {
        let Some(Refusal { job, reasons, .. }) = submission.refusal().await? else { return Ok(()) };
        let line = job.and_then(|job| export.lines.get(job));
        let place = line.map(|line| format!("{}:{line}: ", self.input.label()));
        Err(usage(place.unwrap_or_default() + &reasons))
    }

    /// The run that this command is part of: an earlier one, or else the `new` one. It comes with
    /// the submission that was checked, unless another submitter's run got in first.
    async fn choose_run<'a>(
        &self,
        cluster: &'a Cluster,
        new: &Record,
        export: &Export,
    ) -> Result<(Record, Option<Submission<'a>>)> {
        let unfinished = match new.latest(cluster).await? {
            None if self.retry_failed => {
                return Err(usage("this batch has not been run, so there is nothing to retry"));
            }
            Some(latest) if self.retry_failed || !latest.is_finished && !self.fresh => {
                if self.name.is_some() && new.is_apart_from(&latest) {
                    return Err(usage(format!(
                        "the run {} of this batch is another folder's; give this one another --name, or --fresh",
                        latest.batch
                    )));
                }
                let trial = self.submission(cluster, &latest, &new.origin, export)?;
                self.check(&trial, export).await?;
                let current = latest.open(cluster).await?;
                let checked = (current.batch == latest.batch).then_some(trial);
                return Ok((current, checked));
            }
            latest => latest.filter(|latest| !latest.is_finished),
        };
        let trial = self.submission(cluster, new, &new.origin, export)?;
        self.check(&trial, export).await?;
        if let Some(unfinished) = unfinished {
            unfinished.stop(cluster).await?;
            unfinished.finish(cluster).await?;
        }
        let current = new.open(cluster).await?;
        if current.batch != new.batch {
            trial.close_lanes().await?;
            return Ok((current, None));
        }
        Ok((current, Some(trial)))
    }

    fn submission<'a>(
        &self,
        cluster: &'a Cluster,
        run: &Record,
        origin: &Origin,
        export: &Export,
    ) -> Result<Submission<'a>> {
        let terms = Terms {
            wait: self.persistence.wait.unwrap_or(Batch::DEFAULT_WAIT),
            retries: self.persistence.retries,
            retry_failed: self.retry_failed,
            ordered: self.output.ordered,
            most_failures: self.halt,
        };
        let mut submission = Submission::new(cluster, &run.batch, terms);
        let jobs = origin.attaching_to(&run.origin).apply(&jobs_of(export))?;
        for ((digest, _), (job, conditions)) in export.jobs.iter().zip(jobs) {
            // The low half, which is where jobs that are just alike differ.
            let name = format!("{:016x}", u128::from_le_bytes(*digest) as u64);
            let lane = Lane::of(&job.options, &conditions);
            submission.add(&name, job, lane, Trail::default());
        }
        Ok(submission)
    }
}

fn jobs_of(export: &Export) -> Vec<&Job> {
    export.jobs.iter().map(|(_, job)| job).collect()
}

fn introduce(run: &Record, submission: &Submission, continues: bool) {
    let (jobs, access) = (text::count(submission.jobs().count(), "job"), submission.most_access());
    let mut line = format!("batch {}: {jobs} with {access} access", run.batch);
    if access > Access::Read {
        line += ", each writing in a worktree of its own";
    }
    if continues {
        let since = fleet::internal::time::moment(run.since, &jiff::ZonedDateTime::now());
        line += &format!("; continuing the run begun at {since}");
    }
    output::note(line);
}
