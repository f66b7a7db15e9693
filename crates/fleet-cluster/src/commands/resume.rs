//! `fleet-cluster resume`.

use anyhow::{Context, Result};
use fleet::{Batch, FailureKind, Job, Status, internal::Export};
use fleet_cli::{
    exit::{Exit, usage},
    interrupts::Interrupts,
    options::{JobFlags, Persistence},
    output::{self, Stdout},
};

use crate::{
    cluster::{Cluster, Earlier, Kind},
    protocol::{Lane, Placed, Receipt, Trail},
    submit::{Submission, Terms, aliases_among, job_id, lower_access, new_id},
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
        let (named, message) = (self.named(cluster).await?, self.message()?);
        let (id, mut interrupts) = (new_id('r'), Interrupts::listen()?);
        let conversation = async {
            tokio::select! {
                placed = self.reply(cluster, &id, named, message) => show(&placed?, self.json),
                signal = interrupts.next() => tokio::select! {
                    stopped = stop(cluster, &id) => stopped.map(|()| signal),
                    _ = interrupts.next() => Ok(signal),
                },
            }
        };
        cluster.hosting(conversation).await
    }

    async fn named(&self, cluster: &Cluster) -> Result<Receipt> {
        let job = &self.job;
        let receipt = match cluster.find_job(job).await? {
            Some((_, Earlier::Open { .. })) => {
                return Err(usage(format!("job {job} has not ended")));
            }
            Some((execution, Earlier::Ended)) => cluster.receipt(&execution).await?,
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
        Ok(Export::of(&batch, ".".as_ref())?.jobs.remove(0).1)
    }

    async fn reply(&self, cluster: &Cluster, id: &str, named: Receipt, job: Job) -> Result<Placed> {
        let earlier = join_thread(cluster, named, &job_id(id, ONLY_JOB)).await?;
        let left = earlier.placed.worker.clone().zip(earlier.placed.outcome.branch.clone());
        let mut placed = self.send(cluster, id, earlier, job).await?;
        let has_moved =
            |(worker, _): &(String, _)| placed.worker.as_ref().is_some_and(|now| now != worker);
        if let Some((worker, branch)) = left.filter(has_moved) {
            let note = format!("its earlier changes stay on {worker}, in the branch {branch}");
            placed.outcome.notes.push(note);
        }
        Ok(placed)
    }

    async fn send(
        &self,
        cluster: &Cluster,
        id: &str,
        earlier: Receipt,
        mut job: Job,
    ) -> Result<Placed> {
        let Receipt { placed, options, mut conditions, trail } = earlier;
        let stays = job.options.prefer.is_none();

        if let Some(model) = &job.options.model {
            let aliases = aliases_among(cluster, [model.clone()].into()).await?;
            conditions.model_is_alias = aliases.contains(model);
        }
        job.options = job.options.or(&options.for_follow_up());
        for project in &conditions.projects {
            if let Some(note) = lower_access(&mut job.options, project) {
                output::note(note);
            }
        }
        let anywhere = Lane::of(&job.options, &conditions);
        let follows = trail.legs.last().map(|leg| leg.local.clone());
        let holder = if stays { follows.as_ref().map(|local| local.worker.clone()) } else { None };
        // A report has the first job's own receipt, and of the follow-ups only the latest's.
        let earlier_charges = if trail.follows.is_some() { trail.charges() } else { Vec::new() };
        let Trail { root, history, .. } = trail;
        let trail = Trail { follows, root, stays, history, earlier_charges, ..Trail::default() };
        job.input = placed.outcome.input;

        if let Some(holder) = holder {
            let mut at_home = Lane { worker: Some(holder.clone()), ..anywhere.clone() };
            at_home.needs.prefer =
                placed.outcome.account.map(|account| vec![fleet::internal::exact_name(&account)]);
            let submission = self.submission(cluster, id, at_home, &job, &trail);
            match submission.refusal().await? {
                // Another machine has the holder's name, or its config has changed.
                Some(refusal) if refusal.lacks_accounts => {}
                Some(refusal) => return Err(usage(refusal.reasons)),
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
        let submission = self.submission(cluster, id, anywhere, &job, &trail);
        match submission.refusal().await? {
            Some(refusal) => Err(usage(refusal.reasons)),
            None => outcome_of(&submission).await,
        }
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
}

/// Prints one job's result.
pub(super) fn show(placed: &Placed, json: bool) -> Result<Exit> {
    let (outcome, mut stdout) = (&placed.outcome, Stdout::default());
    if json {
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

/// The latest turn of a job's conversation, wherever that was. It leaves word that `next` follows.
async fn join_thread(cluster: &Cluster, named: Receipt, next: &str) -> Result<Receipt> {
    let root = named.trail.root.clone().unwrap_or_else(|| named.placed.outcome.job.clone());
    let thread = cluster.id(Kind::Thread, &root);
    let mut latest = named;
    for job in cluster.follow_ups(&root).await? {
        let Some((execution, state)) = cluster.find_job(&job).await? else { continue };
        if let Earlier::Open { .. } = state {
            output::note(format!("waiting for {job}, another turn of the same conversation"));
        }
        if let Some(turn) = cluster.receipt(&execution).await?.filter(Receipt::was_heard) {
            latest = turn;
            break;
        }
    }
    // A notice can still be read once it is closed, and is forgotten when its jobs are.
    cluster.post(&thread, &[next, &latest.placed.outcome.job]).await?;
    cluster.close(&thread).await?;
    latest.trail.root = Some(root);
    Ok(latest)
}

async fn outcome_of(submission: &Submission<'_>) -> Result<Placed> {
    let mut outcome = None;
    let keep = |placed| {
        outcome = Some(placed);
        Ok(())
    };
    let (sending, sent) = submission.send();
    tokio::try_join!(sending, submission.follow(sent, keep))?;
    submission.conclude(&[]).await?;
    submission.close_lanes().await?;
    outcome.context("the job gave no outcome")
}

async fn stop(cluster: &Cluster, id: &str) -> Result<()> {
    super::stop::stop_job(cluster, &job_id(id, ONLY_JOB)).await?;
    cluster.close_lanes(id).await
}
