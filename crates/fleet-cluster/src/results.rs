//! What the server has of a batch's jobs, for a command that is not its submitter.

use anyhow::Result;
use fleet::{
    Job,
    internal::{Commits, Import, ImportedRow, ImportedTurn},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    cluster::{CALLS_AT_ONCE, Cluster, Earlier},
    protocol::{LocalJob, Receipt},
    submit::{
        Record,
        roll::{self, Entry},
    },
};

/// One row of a batch.
pub(crate) struct Row {
    pub(crate) job: String,
    pub(crate) task: Job,
    /// It is `None` if the job has not been sent.
    pub(crate) state: Option<Earlier>,
    /// The job, if it has ended, and then any follow-up that counts for it. Each has its prompt.
    turns: Vec<(String, Receipt)>,
}

/// A batch's rows as they stand, in the file's order.
pub(crate) async fn rows(cluster: &Cluster, batch: &str) -> Result<Vec<Row>> {
    let entries = stream::iter(roll::read(cluster, batch).await?);
    entries.map(|entry| Row::read(cluster, entry)).buffered(CALLS_AT_ONCE).try_collect().await
}

/// The batch, as a fleet takes it in.
pub(crate) fn import_of(record: &Record, rows: Vec<ImportedRow>) -> Import {
    let (batch, name, since) = (record.batch.clone(), record.name.clone(), record.since);
    Import { batch, name, since, folder: None, options: Default::default(), rows }
}

impl Row {
    async fn read(cluster: &Cluster, Entry(job, line): Entry) -> Result<Self> {
        let Some((execution, state)) = cluster.find_job(&job).await? else {
            let task = Job::new(line.map_or(job.clone(), |line| format!("line {line}")));
            return Ok(Self { job, task, state: None, turns: Vec::new() });
        };
        let (task, mut turns) = (cluster.order(&execution).await?.task, Vec::new());
        if let Earlier::Ended = state
            && let Some(mut first) = cluster.receipt(&execution).await?
            // As on one machine, a job that was stopped before it began has no outcome.
            && !first.placed.never_began()
        {
            first.placed.outcome.line = line;
            let later = follow_up(cluster, &first).await?;
            turns.push((task.prompt.clone(), first));
            turns.extend(later);
        }
        Ok(Self { job, task, state: Some(state), turns })
    }

    pub(crate) fn has_ended(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Its latest commits, and the job on a worker that has them.
    pub(crate) fn work(&self) -> Option<(&LocalJob, &Commits)> {
        self.turns.iter().rev().find_map(|(_, receipt)| {
            let leg = receipt.trail.legs.last()?;
            Some((&leg.local, leg.summary.as_ref()?.trace.commits.as_ref()?))
        })
    }

    /// The row as a fleet takes it in, with what it used and without its commits.
    pub(crate) fn into_import(self) -> ImportedRow {
        let turns = self.turns.into_iter().map(|(prompt, receipt)| ImportedTurn {
            prompt,
            charges: receipt.trail.charges(),
            outcome: receipt.placed.outcome,
        });
        ImportedRow { job: self.job, task: self.task, turns: turns.collect(), commits: None }
    }
}

/// The latest turn after `first` that has ended, and that a model took in.
async fn follow_up(cluster: &Cluster, first: &Receipt) -> Result<Option<(String, Receipt)>> {
    let first = &first.placed.outcome;
    for job in cluster.follow_ups(&first.job).await? {
        let Some((execution, Earlier::Ended)) = cluster.find_job(&job).await? else { continue };
        let Some(turn) = cluster.receipt(&execution).await? else { continue };
        // The row may have been run again since.
        if turn.was_heard() && turn.placed.outcome.finished_at > first.finished_at {
            return Ok(Some((cluster.order(&execution).await?.task.prompt, turn)));
        }
    }
    Ok(None)
}
