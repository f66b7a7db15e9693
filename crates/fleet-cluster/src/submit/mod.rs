//! Putting jobs on the server, and following them to their outcomes.

mod enrol;
mod origin;
mod outlook;
mod progress;
mod record;
pub(crate) mod roll;
mod watch;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    time::Duration,
};

use anyhow::Result;
use enrol::{Enrolled, Sent};
use fleet::{Access, Failure, Job, Status};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;
pub(crate) use origin::{Origin, aliases_among, lower_access};
use outlook::Outlook;
use progress::Progress;
pub(crate) use record::{Record, new_id};
use watch::{Pending, Watch};

use crate::{
    cluster::{Cluster, Earlier, Execution, Kind},
    protocol::{Lane, Order, Placed, Trail},
};

/// How many jobs are waited on at once. Each is a long poll, which a server has a limit on.
pub(crate) const AWAITED: usize = 128;
/// The first wait for the workers' verdicts. It doubles, since each look at them is a listing.
const VERDICT_PAUSE: Duration = Duration::from_millis(100);

/// How a submission treats its jobs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) wait: Duration,
    pub(crate) retries: Option<u32>,
    pub(crate) retry_failed: bool,
    pub(crate) ordered: bool,
    pub(crate) most_failures: Option<NonZeroUsize>,
}

/// The id of the job that `name` tells from the others in its batch.
pub(crate) fn job_id(batch: &str, name: &str) -> String {
    format!("{batch}-{name}")
}

/// Why no worker can serve some jobs.
pub(crate) struct Refusal {
    /// The index of the first of them, unless they are all the jobs.
    pub(crate) job: Option<usize>,
    pub(crate) reasons: String,
    /// Whether the workers have none of the accounts that were asked for.
    pub(crate) lacks_accounts: bool,
}

/// Jobs that are sent together.
pub(crate) struct Submission<'a> {
    cluster: &'a Cluster,
    batch: String,
    terms: Terms,
    lanes: BTreeMap<String, Lane>,
    orders: Vec<Order>,
    /// The jobs that an earlier submission sent. One that the server now lacks has ended long ago.
    pub(crate) sent_before: BTreeSet<String>,
    pending: RefCell<Pending>,
    progress: RefCell<Progress>,
}

impl<'a> Submission<'a> {
    pub(crate) fn new(cluster: &'a Cluster, batch: &str, terms: Terms) -> Self {
        let (lanes, orders, sent_before, pending) = Default::default();
        let progress = Progress::new(terms.most_failures.map(NonZeroUsize::get)).into();
        Self {
            cluster,
            batch: batch.to_owned(),
            terms,
            lanes,
            orders,
            sent_before,
            pending,
            progress,
        }
    }

    fn is_halted(&self) -> bool {
        self.progress.borrow().halt.is_some()
    }

    /// Adds a job, which `name` tells from the others in the batch.
    pub(crate) fn add(&mut self, name: &str, task: Job, lane: Lane, trail: Trail) {
        let digest = blake3::hash(serde_json::to_string(&lane).unwrap_or_default().as_bytes());
        let id = self.cluster.id(Kind::Lane, &format!("{}/{}", self.batch, &digest.to_hex()[..16]));
        let (job, retries) = (job_id(&self.batch, name), self.terms.retries);
        let conditions = lane.conditions.clone();
        self.orders.push(Order { job, task, conditions, lane: id.clone(), retries, trail });
        self.lanes.insert(id, lane);
    }

    /// The ids of the jobs, in the order in which they were added.
    pub(crate) fn jobs(&self) -> impl Iterator<Item = &str> {
        self.orders.iter().map(|order| order.job.as_str())
    }

    /// The most access that any of the jobs has.
    pub(crate) fn most_access(&self) -> Access {
        self.lanes.values().filter_map(|lane| lane.needs.access).max().unwrap_or_default()
    }

    /// Has the workers look at the lanes, and poll those that they can serve.
    pub(crate) async fn open_lanes(&self) -> Result<()> {
        try_join_all(self.lanes.iter().map(|(id, lane)| self.cluster.post(id, lane)))
            .await
            .map(drop)
    }

    pub(crate) async fn close_lanes(&self) -> Result<()> {
        try_join_all(self.lanes.keys().map(|id| self.cluster.close(id))).await.map(drop)
    }

    /// Opens the lanes, unless the workers all refuse one. Those that were open are left alone,
    /// because jobs that were sent earlier are in them.
    pub(crate) async fn refusal(&self) -> Result<Option<Refusal>> {
        let mut added = Vec::new();
        for (id, lane) in &self.lanes {
            if !self.cluster.is_posted(id).await? {
                added.push((id, lane));
            }
        }
        self.open_lanes().await?;
        let mut unsettled = added.clone();
        let mut pause = VERDICT_PAUSE;
        while !unsettled.is_empty() {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(watch::PAUSE);
            let roster = self.cluster.roster().await?;
            for (id, lane) in std::mem::take(&mut unsettled) {
                match Outlook::of(id, lane, &roster) {
                    Outlook::Undecided => {
                        // Another process may have closed it, and then no verdict would come.
                        if !self.cluster.is_posted(id).await? {
                            self.cluster.post(id, lane).await?;
                        }
                        unsettled.push((id, lane));
                    }
                    Outlook::Refused { reasons, lacks_accounts } => {
                        try_join_all(added.iter().map(|(id, _)| self.cluster.close(id))).await?;
                        let job = self.orders.iter().position(|order| order.lane == *id);
                        let job = if self.lanes.len() > 1 { job } else { None };
                        return Ok(Some(Refusal { job, reasons, lacks_accounts }));
                    }
                    Outlook::Served | Outlook::Blocked(_) | Outlook::Unattended => {}
                }
            }
        }
        Ok(None)
    }

    /// Gives the outcome of each job that is `sent`.
    pub(crate) async fn follow(
        &self,
        mut sent: Sent<'_>,
        mut give: impl FnMut(Placed) -> Result<()>,
    ) -> Result<()> {
        let sent = stream::poll_fn(|task| sent.poll_recv(task)).enumerate();
        let outcomes = sent.map(async |(index, (order, enrolled))| {
            let placed = match enrolled {
                Enrolled::Known(placed) => *placed,
                Enrolled::Awaited(awaited) => self.outcome(order, &awaited.execution).await?,
            };
            if self.progress.borrow_mut().add(&placed.outcome) {
                self.close_lanes().await?;
            }
            anyhow::Ok((index, placed))
        });
        // Outcomes wait their turn here, so that a slow job keeps no later failure from counting.
        let (mut early, mut next) = (BTreeMap::new(), 0);
        let mut take = |(index, placed)| {
            if !self.terms.ordered {
                return give(placed);
            }
            early.insert(index, placed);
            while let Some(placed) = early.remove(&next) {
                next += 1;
                give(placed)?;
            }
            Ok(())
        };
        let outcomes = outcomes.buffer_unordered(AWAITED);
        tokio::select! {
            given = outcomes.try_for_each(|ended| std::future::ready(take(ended))) => given,
            never = Watch::new(self).run() => match never {},
        }
    }

    /// Waits for the `dropped` jobs to stop running, and closes what no other submitter needs.
    pub(crate) async fn conclude(&self, dropped: &[Execution]) -> Result<Progress> {
        let cluster = self.cluster;
        for execution in dropped {
            while !self.is_halted()
                && let Some(Earlier::Open { is_running: true, .. }) =
                    cluster.state_of(execution).await?
            {
                tokio::time::sleep(watch::PAUSE).await;
            }
        }
        cluster.cancel(dropped).await?;
        let may_go_on = self.pending.borrow().may_go_on();
        let is_needed = !self.is_halted() && (may_go_on || self.has_been_added_to().await?);
        if !is_needed {
            cluster.close_all(Kind::Wait, &self.batch).await?;
            self.close_lanes().await?;
        }
        let mut progress = self.progress.take();
        progress.work_remains |= is_needed;
        Ok(progress)
    }

    /// Whether the batch still has jobs now that these have ended, which a later submitter has sent.
    async fn has_been_added_to(&self) -> Result<bool> {
        let open = self.cluster.open_jobs(&self.batch, |_| true).await?;
        Ok(open.iter().any(|(_, state)| matches!(state, Earlier::Open { is_stopping: false, .. })))
    }

    async fn outcome(&self, order: &Order, execution: &Execution) -> Result<Placed> {
        let cluster = self.cluster;
        let left = self.pending.borrow_mut().left(&order.lane);
        let receipt = match left.run_until_cancelled(cluster.receipt(execution)).await {
            Some(receipt) => receipt?,
            None => match cluster.state_of(execution).await? {
                Some(Earlier::Open { .. }) => None,
                _ => cluster.receipt(execution).await?,
            },
        };
        let receipt =
            receipt.unwrap_or_else(|| order.without_answer(Failure::stopped(), Timestamp::now()));
        let mut placed = receipt.placed;
        let obstacle = self.pending.borrow_mut().end(order, placed.outcome.status);
        if placed.outcome.status == Status::Stopped && obstacle.is_some() {
            placed.outcome.status = Status::Waiting;
            placed.outcome.error = obstacle;
        }
        Ok(placed)
    }
}
