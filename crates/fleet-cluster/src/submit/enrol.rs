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
    cluster::{Earlier, Execution, Kind},
    protocol::{Lane, MAX_PAYLOAD, Order, Placed, Receipt, narrows, payload_size},
};

/// How many jobs are sent at once. More would keep a small server too busy to begin the first.
const ENROLLING: usize = 2;

/// The jobs in order, each once it is on the server or need not be.
pub(crate) type Sent<'a> = mpsc::UnboundedReceiver<(&'a Order, Enrolled)>;

/// Where a job's outcome comes from.
pub(crate) enum Enrolled {
    Known(Box<Placed>),
    Awaited(Awaited),
}

/// The execution that stands for one of a submission's jobs.
#[derive(Clone)]
pub(crate) struct Awaited {
    pub(super) execution: Execution,
    /// It is not if an earlier submission's goes on, with the options that it began with.
    pub(super) is_in_own_lane: bool,
}

impl Enrolled {
    fn unanswered(order: &Order, failure: Failure) -> Self {
        Self::Known(Box::new(order.without_answer(failure, Timestamp::now()).placed))
    }

    fn started(execution: Execution) -> Self {
        Self::Awaited(Awaited { execution, is_in_own_lane: true })
    }
}

impl Submission<'_> {
    /// Takes the place of the batch's earlier submissions. Their jobs that are not among these are
    /// withdrawn, except those that are running within today's permissions, which it returns.
    pub(crate) async fn supersede(&self) -> Result<Vec<Execution>> {
        let cluster = self.cluster;
        // These go first, or jobs would start in them while those ahead are being replaced.
        for notice in cluster.notices(Kind::Lane, &format!("{}/", self.batch), true).await? {
            if self.is_narrower_than(&notice.value::<Lane>()?.needs) {
                cluster.close(&notice.id).await?;
            }
        }
        let ours: HashSet<_> = self.jobs().collect();
        let (mut running, mut withdrawn) = (Vec::new(), Vec::new());
        for (execution, state) in cluster.open_jobs(&self.batch, |job| !ours.contains(job)).await? {
            match state {
                Earlier::Open { is_running: true, summary: Some(summary), .. }
                    if !self.is_narrower_than(&summary.needs) =>
                {
                    let job = &execution.job;
                    output::warn(format!(
                        "{job} is not in this file, and is left to finish; `fleet-cluster stop {job}` ends it"
                    ));
                    running.push(execution);
                }
                _ => withdrawn.push(execution),
            }
        }
        cluster.cancel(&withdrawn).await?;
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
            let enrolled = self.enrol(order).await?;
            if let Enrolled::Awaited(awaited) = &enrolled {
                self.pending.borrow_mut().add(order, awaited.clone());
            }
            Ok((order, enrolled))
        });
        let sending = enrolled.buffered(ENROLLING).try_for_each(move |job| {
            // Nobody follows the jobs of a batch that is detached.
            let _ = tell.send(job);
            std::future::ready(Ok(()))
        });
        (sending.map_ok(|()| !self.is_halted()), sent)
    }

    /// Sees to it that a job is on the server, or else gives the outcome that it has.
    async fn enrol(&self, order: &Order) -> Result<Enrolled> {
        if self.is_halted() {
            return Ok(Enrolled::unanswered(order, Failure::stopped()));
        }
        let size = payload_size(order);
        if size > MAX_PAYLOAD {
            let cause = format!("the job is {size} bytes, and Temporal carries {MAX_PAYLOAD}");
            let advice = "Put the text in a file on the workers, and name that in the prompt";
            let failure = FailureKind::Invalid.because(cause).advise(advice);
            return Ok(Enrolled::unanswered(order, failure));
        }
        if self.sent_before.contains(&order.job)
            && self.cluster.find_job(&order.job).await?.is_none()
        {
            let cause = "the server has forgotten how this job ended, and whether it ran";
            let failure =
                FailureKind::Invalid.because(cause).advise("--retry-failed sends it again");
            let mut placed = order.without_answer(failure, Timestamp::now()).placed;
            // It is no failure of this run's, and so must not halt it.
            placed.outcome.carried_over = true;
            return Ok(Enrolled::Known(Box::new(placed)));
        }
        loop {
            if let Some(execution) = self.cluster.start_job(order, false).await? {
                return Ok(Enrolled::started(execution));
            }
            if let Some(enrolled) = self.succeed(order).await? {
                return Ok(enrolled);
            }
        }
    }

    /// Keeps or replaces a job's latest execution. It is `None` if another submitter gets in first,
    /// whose execution must then be judged in its turn.
    async fn succeed(&self, order: &Order) -> Result<Option<Enrolled>> {
        let cluster = self.cluster;
        let Some((execution, state)) = cluster.find_job(&order.job).await? else { return Ok(None) };
        if let Earlier::Open { summary, .. } = &state {
            if goes_on(&state, order) {
                let is_in_own_lane = summary.as_ref().is_some_and(|it| it.lane == order.lane);
                return Ok(Some(Enrolled::Awaited(Awaited { execution, is_in_own_lane })));
            }
            cluster.cancel(std::slice::from_ref(&execution)).await?;
        }
        let trail = match cluster.receipt(&execution).await? {
            Some(Receipt { placed, options, mut trail, .. })
                if placed.outcome.status == Status::Stopped =>
            {
                trail.is_narrowed |= narrows(&options, &order.task.options);
                trail
            }
            Some(Receipt { mut placed, .. }) if self.stands(&placed, order) => {
                placed.outcome.carried_over = true;
                return Ok(Some(Enrolled::Known(Box::new(placed))));
            }
            _ => order.trail.clone(),
        };
        // The server would start it even if a successor had come and gone during the wait.
        if cluster.state_of(&execution).await?.is_none() {
            return Ok(None);
        }
        let successor = Order { trail, ..order.clone() };
        Ok(cluster.start_job(&successor, true).await?.map(Enrolled::started))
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
