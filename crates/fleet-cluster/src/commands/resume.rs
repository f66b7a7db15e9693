//! `fleet-cluster resume`.

use anyhow::{Context, Result};
use fleet::{Batch, FailureKind, Job, Status};
use fleet_cli::{
    exit::{Exit, usage},
    options::{JobFlags, Persistence},
    output::{self, Stdout},
    platform::Interrupts,
};

use crate::{
    cluster::{Cluster, Earlier},
    protocol::{Lane, NO_ACCOUNT, Placed, Receipt, Trail},
    submit::{Submission, Terms, new_id},
};

/// What tells the one job of a resume from the others of its batch, of which there are none.
const ONLY_JOB: &str = "1";

/// Send another message in a job's conversation
///
/// It goes to the worker and account that hold the conversation. If that worker is gone, or with
/// --prefer, it is handed over to another, with a record of what was said and done.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The `job` of an outcome
    job: String,
    /// The message; `-` reads it from stdin
    message: String,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    persistence: Persistence,
    #[command(flatten)]
    options: JobFlags,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        let (earlier, message) = (self.earlier(cluster).await?, self.message()?);
        let (id, mut interrupts) = (new_id('r'), Interrupts::listen()?);
        let conversation = async {
            tokio::select! {
                placed = self.send(cluster, &id, earlier, message) => self.show(&placed?),
                signal = interrupts.next() => tokio::select! {
                    stopped = stop(cluster, &id) => stopped.map(|()| signal),
                    _ = interrupts.next() => Ok(signal),
                },
            }
        };
        cluster.hosting(conversation).await
    }

    async fn earlier(&self, cluster: &Cluster) -> Result<Receipt> {
        let job = &self.job;
        let receipt = match cluster.find_job(job).await? {
            Some(Earlier::Open { .. }) => return Err(usage(format!("job {job} has not ended"))),
            Some(Earlier::Ended) => cluster.receipt(job).await?,
            None => None,
        };
        receipt.filter(|receipt| !receipt.trail.legs.is_empty()).ok_or_else(|| {
            usage(format!("no worker has run a job {job}; give the `job` of an outcome"))
        })
    }

    fn message(&self) -> Result<Job> {
        let text = match self.message.as_str() {
            "-" => fleet_cli::read_stdin()?,
            text => text.to_owned(),
        };
        let batch = Batch::new([text]).options(self.options.clone().into());
        Ok(batch.export(".".as_ref())?.jobs.remove(0).1)
    }

    async fn send(
        &self,
        cluster: &Cluster,
        id: &str,
        earlier: Receipt,
        mut job: Job,
    ) -> Result<Placed> {
        let Receipt { placed, mut options, trail } = earlier;
        let stays = job.options.prefer.is_none();
        // These belong to one answer, and not to the conversation.
        (options.schema, options.budget) = (None, None);
        job.options = job.options.or(&options);
        let follows = trail.legs.last().map(|leg| leg.local.clone());
        let holder = follows.as_ref().map(|local| local.worker.clone()).filter(|_| stays);
        let trail = Trail { follows, stays, history: trail.history, ..Trail::default() };

        if let Some(holder) = holder {
            let mut at_home = Lane { worker: Some(holder.clone()), ..Lane::of(&job.options) };
            at_home.needs.prefer = placed.outcome.account.map(|account| vec![account]);
            let submission = self.submission(cluster, id, at_home, &job, &trail);
            match submission.refusal().await? {
                // Another machine has the holder's name, or its config has changed.
                Some(reasons) if reasons.contains(NO_ACCOUNT) => {}
                Some(reasons) => return Err(usage(reasons)),
                None => {
                    let placed = outcome_of(&submission).await?;
                    let kind = placed.outcome.error.as_ref().map(|failure| failure.kind);
                    if (placed.outcome.status, kind)
                        != (Status::Waiting, Some(FailureKind::Unavailable))
                    {
                        return Ok(placed);
                    }
                }
            }
            output::note(format!("{holder} is not available, so the conversation is handed over"));
        }
        let submission = self.submission(cluster, id, Lane::of(&job.options), &job, &trail);
        submission.check().await?;
        outcome_of(&submission).await
    }

    fn submission<'a>(
        &self,
        cluster: &'a Cluster,
        id: &str,
        lane: Lane,
        job: &Job,
        trail: &Trail,
    ) -> Submission<'a> {
        let Persistence { wait, retries } = self.persistence;
        let terms = Terms { wait: wait.unwrap_or_default(), retries, ..Terms::default() };
        let mut submission = Submission::new(cluster, id, terms);
        submission.add(ONLY_JOB, job.clone(), lane, trail.clone());
        submission
    }

    fn show(&self, placed: &Placed) -> Result<Exit> {
        let (outcome, mut stdout) = (&placed.outcome, Stdout::default());
        if self.json {
            return stdout.json(placed).map(|()| Exit::of_outcome(outcome));
        }
        stdout.answer(outcome)?;
        outcome.notes.iter().for_each(output::note);
        if let Some(worker) = &placed.worker {
            let branch = outcome.branch.as_ref().map(|branch| format!(", in the branch {branch}"));
            output::note(format!("job {} on {worker}{}", outcome.job, branch.unwrap_or_default()));
        }
        outcome.error.iter().for_each(|failure| output::error(&failure.message));
        Ok(Exit::of_outcome(outcome))
    }
}

async fn outcome_of(submission: &Submission<'_>) -> Result<Placed> {
    let mut outcome = None;
    let keep = |placed| {
        outcome = Some(placed);
        Ok(())
    };
    submission.follow(submission.enrol().await?, keep).await?;
    submission.close_lanes().await?;
    outcome.context("the job gave no outcome")
}

async fn stop(cluster: &Cluster, id: &str) -> Result<()> {
    super::stop::stop_job(cluster, &format!("{id}-{ONLY_JOB}")).await?;
    cluster.close_lanes(id).await
}
