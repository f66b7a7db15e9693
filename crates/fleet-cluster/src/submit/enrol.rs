//! Puts a submission's jobs on the server, beside what earlier ones of the same batch left there.

use std::collections::HashSet;

use anyhow::Result;
use fleet::{Failure, FailureKind, Options, Status};
use fleet_cli::output;
use fleet_core::batch::{Fate, Rerun};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::Submission;
use crate::{
    cluster::{Earlier, Kind},
    protocol::{Lane, MAX_PAYLOAD, Order, Placed, Receipt, narrows, payload_size},
};

/// How many jobs are sent at once. More would keep a small server too busy to begin the first.
const ENROLLING: usize = 2;

/// The jobs in order, each once it is on the server, or with its outcome if it need not be.
pub(crate) type Sent<'a> = mpsc::UnboundedReceiver<(&'a Order, Option<Placed>)>;

impl Submission<'_> {
    /// Takes the place of the batch's earlier submissions. Their jobs that are not among these are
    /// withdrawn, except those that are running within today's permissions, which it returns.
    pub(crate) async fn supersede(&self) -> Result<Vec<String>> {
        let cluster = self.cluster;
        // These go first, or jobs would start in them while those ahead are being replaced.
        for notice in cluster.notices(Kind::Lane, &format!("{}/", self.batch), true).await? {
            if self.is_narrower_than(&notice.value::<Lane>()?.needs) {
                cluster.close(&notice.id).await?;
            }
        }
        let ours: HashSet<_> = self.jobs().collect();
        let mut running = Vec::new();
        for job in cluster.open_jobs(&self.batch).await? {
            if ours.contains(job.as_str()) {
                continue;
            }
            match cluster.find_job(&job).await? {
                Some(Earlier::Open { is_running: true, summary: Some(summary), .. })
                    if !self.is_narrower_than(&summary.needs) =>
                {
                    output::warn(format!(
                        "{job} is not in this file, and is left to finish; `fleet-cluster stop {job}` ends it"
                    ));
                    running.push(job);
                }
                _ => cluster.cancel(&[job]).await?,
            }
        }
        Ok(running)
    }

    /// Whether `old` permits more than any of these jobs has.
    fn is_narrower_than(&self, old: &Options) -> bool {
        self.lanes.values().all(|lane| narrows(old, &lane.needs))
    }

    /// The sending of the jobs, which says whether it got to the last, and the news of it.
    pub(crate) fn send(&self) -> (impl Future<Output = Result<bool>>, Sent<'_>) {
        let (tell, sent) = mpsc::unbounded_channel();
        let enrolled = stream::iter(&self.orders).map(async |order| {
            let known = self.enrol(order).await?;
            if known.is_none() {
                self.pending.borrow_mut().add(order);
            }
            Ok((order, known))
        });
        let sending = enrolled.buffered(ENROLLING).try_for_each(move |job| {
            // Nobody follows the jobs of a batch that is detached.
            let _ = tell.send(job);
            std::future::ready(Ok(()))
        });
        (sending.map_ok(|()| !self.is_halted()), sent)
    }

    /// Sees to it that a job is on the server, or else gives the outcome that it has.
    async fn enrol(&self, order: &Order) -> Result<Option<Placed>> {
        if self.is_halted() {
            return Ok(Some(order.without_answer(Failure::stopped(), Timestamp::now()).placed));
        }
        let size = payload_size(order);
        if size > MAX_PAYLOAD {
            let cause = format!("the job is {size} bytes, and Temporal carries {MAX_PAYLOAD}");
            let advice = "Put the text in a file on the workers, and name that in the prompt";
            let failure = FailureKind::Invalid.because(cause).advise(advice);
            return Ok(Some(order.without_answer(failure, Timestamp::now()).placed));
        }
        if self.cluster.start_job(order, false).await? {
            return Ok(None);
        }
        if let Some(earlier @ Earlier::Open { .. }) = self.cluster.find_job(&order.job).await? {
            if goes_on(&earlier, order) {
                return Ok(None);
            }
            self.cluster.cancel(std::slice::from_ref(&order.job)).await?;
        }
        let trail = match self.cluster.receipt(&order.job).await? {
            Some(Receipt { placed, options, mut trail, .. })
                if placed.outcome.status == Status::Stopped =>
            {
                trail.is_narrowed |= narrows(&options, &order.task.options);
                trail
            }
            Some(Receipt { mut placed, .. }) if self.stands(&placed, order) => {
                placed.outcome.carried_over = true;
                return Ok(Some(placed));
            }
            _ => order.trail.clone(),
        };
        self.cluster.start_job(&Order { trail, ..order.clone() }, true).await.map(|_| None)
    }

    /// Whether an earlier outcome is kept, and the job not run again.
    fn stands(&self, Placed { outcome, .. }: &Placed, order: &Order) -> bool {
        let rerun = if self.terms.retry_failed { Rerun::RetryFailed } else { Rerun::Continue };
        rerun.fate(outcome.into(), order.task.options.access.unwrap_or_default()) == Fate::Kept
    }
}

/// Whether a job that is on the server is left as it is, and not replaced by `order`.
fn goes_on(earlier: &Earlier, order: &Order) -> bool {
    let Earlier::Open { summary: Some(summary), is_running, is_stopping: false } = earlier else {
        return false;
    };
    let job = &order.job;
    if summary.matches(order) {
        true
    } else if !is_running {
        false
    } else if narrows(&summary.needs, &order.task.options) {
        output::warn(format!("{job} is stopped, to go on with its narrower permissions"));
        false
    } else {
        output::note(format!("{job} is running, and keeps the options that it began with"));
        true
    }
}
