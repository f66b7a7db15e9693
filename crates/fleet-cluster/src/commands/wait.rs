//! `fleet-cluster wait`.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use fleet::{Halt, Status};
use fleet_cli::{
    exit::{Exit, usage},
    output::{self, OutcomeWriter, Tally},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    cluster::{Cluster, Execution},
    protocol::Placed,
    submit::{
        AWAITED, Record,
        roll::{self, Entry},
    },
};

/// How long a submitter is given to send a job that is missing, or to send anew one that it stopped.
const GRACE: Duration = Duration::from_secs(3);

/// Wait for a batch or a job, print its outcomes, and exit as it did
///
/// It needs no job file. It only watches: leaving it stops nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  batch=$(fleet-cluster batch jobs.jsonl --detach)
  fleet-cluster wait $batch > results.jsonl")]
pub(crate) struct Args {
    /// A batch's id or name, or a job's id
    id: String,
    /// Print a job's outcome as JSON; a batch's always are
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        let id = &self.id;
        if let Some((execution, _)) = cluster.find_job(id).await? {
            let receipt = cluster.receipt(&execution).await?;
            let placed = receipt.with_context(|| format!("{id} was ended with no outcome"))?.placed;
            return super::resume::show(&placed, self.json);
        }
        let unknown =
            || usage(format!("there is no batch or job {id}; see `fleet-cluster status`"));
        let record = Record::find(cluster, Some(id)).await?.pop().ok_or_else(unknown)?;
        if !record.is_finished && cluster.roster().await?.is_empty() {
            output::note("no worker is connected, so any job that is left waits for one");
        }
        wait_for_batch(cluster, &record).await
    }
}

async fn wait_for_batch(cluster: &Cluster, record: &Record) -> Result<Exit> {
    let entries = roll::read(cluster, &record.batch).await?;
    let (mut writer, mut tally) = (OutcomeWriter::open(None, &[])?, Tally::new(entries.len()));
    tally.set_onlooker_on_cluster();
    let mut give = |placed: &Placed| {
        tally.add(&placed.outcome);
        writer.write(placed)
    };

    // A job that is stopped or missing is looked at again, for as long as any of those changes.
    let (mut unsettled, mut stopped) = (Vec::from_iter(&entries), HashMap::new());
    let (mut is_first, mut any_waits) = (true, false);
    while !unsettled.is_empty() {
        let ends = stream::iter(std::mem::take(&mut unsettled)).map(|entry| end_of(cluster, entry));
        let (mut ends, mut has_changed) = (ends.buffer_unordered(AWAITED), false);
        while let Some((entry, end)) = ends.try_next().await? {
            match end {
                Some((_, Some(placed))) if placed.outcome.status != Status::Stopped => {
                    any_waits |= placed.outcome.status == Status::Waiting;
                    has_changed = true;
                    give(&placed)?;
                    continue;
                }
                Some((execution, placed)) => {
                    let before = stopped.insert(&entry.0, (execution.clone(), placed));
                    has_changed |= before.is_none_or(|(before, _)| before != execution);
                }
                None => {}
            }
            unsettled.push(entry);
        }
        if unsettled.is_empty() || !has_changed && !is_first {
            break;
        }
        is_first = false;
        tokio::time::sleep(GRACE).await;
    }

    let left = unsettled.iter().filter_map(|entry| stopped.get(&entry.0)?.1.as_ref());
    left.filter(|placed| !placed.never_began()).try_for_each(give)?;
    let is_over = unsettled.is_empty() && !any_waits && !record.is_finished;
    if is_over && roll::read(cluster, &record.batch).await? == entries {
        record.finish(cluster).await?;
    }
    let was_stopped = unsettled.iter().any(|entry| stopped.contains_key(&entry.0));
    Ok(tally.finish(was_stopped.then(|| Halt::Stopped.to_string())))
}

type End = Option<(Execution, Option<Placed>)>;

/// Waits for a job's latest execution, if it has any.
async fn end_of<'a>(cluster: &Cluster, entry: &'a Entry) -> Result<(&'a Entry, End)> {
    let Entry(job, line) = entry;
    let Some((execution, _)) = cluster.find_job(job).await? else { return Ok((entry, None)) };
    let mut placed = cluster.receipt(&execution).await?.map(|receipt| receipt.placed);
    if let Some(placed) = &mut placed {
        placed.outcome.line = *line;
    }
    Ok((entry, Some((execution, placed))))
}
