//! Putting jobs on the server, and following them to their outcomes.

mod outlook;
mod record;
mod watch;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use anyhow::Result;
use fleet::{Failure, FailureKind, Job, Status};
use fleet_cli::{exit::usage, output};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;
use outlook::Outlook;
pub(crate) use record::{Record, new_id};
use watch::{Pending, Watch};

use crate::{
    cluster::{Cluster, Earlier, Kind},
    protocol::{Lane, MAX_PAYLOAD, Order, Placed, Receipt, Trail, narrows, payload_size},
};

/// How many jobs are sent at once. More would keep a small server too busy to begin the first.
const ENROLLING: usize = 2;
/// How many jobs are waited on at once. Each is a long poll, which a server has a limit on.
const AWAITED: usize = 128;
const VERDICT_PAUSE: Duration = Duration::from_millis(100);

/// How a submission treats its jobs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) wait: Duration,
    pub(crate) retries: Option<u32>,
    pub(crate) retry_failed: bool,
    pub(crate) ordered: bool,
}

/// Jobs that are sent together.
pub(crate) struct Submission<'a> {
    cluster: &'a Cluster,
    batch: String,
    terms: Terms,
    lanes: BTreeMap<String, Lane>,
    orders: Vec<Order>,
    is_withdrawn: Cell<bool>,
}

impl<'a> Submission<'a> {
    pub(crate) fn new(cluster: &'a Cluster, batch: &str, terms: Terms) -> Self {
        let (lanes, orders, is_withdrawn) = Default::default();
        Self { cluster, batch: batch.to_owned(), terms, lanes, orders, is_withdrawn }
    }

    /// Has [`follow`](Self::follow) stop the jobs that have not ended.
    pub(crate) fn withdraw(&self) {
        self.is_withdrawn.set(true);
    }

    /// Adds a job, which `name` tells from the others in the batch.
    pub(crate) fn add(&mut self, name: &str, task: Job, lane: Lane, trail: Trail) {
        let digest = blake3::hash(serde_json::to_string(&lane).unwrap_or_default().as_bytes());
        let id = self.cluster.id(Kind::Lane, &format!("{}/{}", self.batch, &digest.to_hex()[..16]));
        let (job, retries) = (format!("{}-{name}", self.batch), self.terms.retries);
        self.orders.push(Order { job, task, lane: id.clone(), retries, trail });
        self.lanes.insert(id, lane);
    }

    /// The ids of the jobs, in the order in which they were added.
    pub(crate) fn jobs(&self) -> impl Iterator<Item = &str> {
        self.orders.iter().map(|order| order.job.as_str())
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

    /// Opens the lanes, and refuses the whole submission if the workers all refuse one of them.
    pub(crate) async fn check(&self) -> Result<()> {
        self.refusal().await?.map_or(Ok(()), |reasons| Err(usage(reasons)))
    }

    /// Opens the lanes, unless the workers all refuse one. Those that were open are left alone,
    /// because jobs that were sent earlier are in them.
    pub(crate) async fn refusal(&self) -> Result<Option<String>> {
        let mut added = Vec::new();
        for (id, lane) in &self.lanes {
            if !self.cluster.notice(id).await?.is_some_and(|notice| notice.is_open) {
                added.push((id, lane));
            }
        }
        self.open_lanes().await?;
        let mut unsettled = added.clone();
        while !unsettled.is_empty() {
            tokio::time::sleep(VERDICT_PAUSE).await;
            let roster = self.cluster.roster().await?;
            for (id, lane) in std::mem::take(&mut unsettled) {
                match Outlook::of(id, lane, &roster) {
                    Outlook::Undecided => unsettled.push((id, lane)),
                    Outlook::Refused(reasons) => {
                        try_join_all(added.iter().map(|(id, _)| self.cluster.close(id))).await?;
                        return Ok(Some(reasons));
                    }
                    Outlook::Served | Outlook::Blocked(_) | Outlook::Unattended => {}
                }
            }
        }
        Ok(None)
    }

    /// Stops the batch's jobs that are not among these, because its file has changed.
    pub(crate) async fn stop_others(&self) -> Result<()> {
        let ours: HashSet<_> = self.orders.iter().map(|order| &order.job).collect();
        let mut others = self.cluster.open_jobs(&self.batch).await?;
        others.retain(|job| !ours.contains(job));
        self.cluster.cancel(&others).await
    }

    /// Sees to it that each job is on the server, and gives the outcomes of those that need not be.
    pub(crate) async fn enrol(&self) -> Result<Vec<Option<Placed>>> {
        let enrolled = stream::iter(&self.orders).map(|order| self.enrol_one(order));
        enrolled.buffered(ENROLLING).try_collect().await
    }

    async fn enrol_one(&self, order: &Order) -> Result<Option<Placed>> {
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
            Some(Receipt { placed, options, mut trail })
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
        let Some(failure) = &outcome.error else { return true };
        let has_more_access = order.task.options.access > Some(outcome.access);
        !(self.terms.retry_failed || failure.kind == FailureKind::Blocked && has_more_access)
    }

    /// Gives each job's outcome, taking those that are `known` from [`enrol`](Self::enrol).
    pub(crate) async fn follow(
        &self,
        known: Vec<Option<Placed>>,
        mut give: impl FnMut(Placed) -> Result<()>,
    ) -> Result<()> {
        let jobs = Vec::from_iter(self.orders.iter().zip(known));
        let awaited = jobs.iter().filter(|(_, known)| known.is_none());
        let pending = RefCell::new(Pending::of(awaited.map(|(order, _)| *order)));
        let outcomes = stream::iter(jobs).map(|(order, known)| async {
            match known {
                Some(placed) => Ok(placed),
                None => self.outcome(order, &pending).await,
            }
        });
        let outcomes = match self.terms.ordered {
            true => outcomes.buffered(AWAITED).left_stream(),
            false => outcomes.buffer_unordered(AWAITED).right_stream(),
        };
        tokio::select! {
            given = outcomes.try_for_each(|placed| std::future::ready(give(placed))) => given?,
            never = Watch::new(self, &pending).run() => match never {},
        }
        if pending.borrow().may_go_on() && !self.is_withdrawn.get() {
            return Ok(());
        }
        self.cluster.close_all(Kind::Wait, &self.batch).await?;
        self.close_lanes().await
    }

    async fn outcome(&self, order: &Order, pending: &RefCell<Pending>) -> Result<Placed> {
        let (cluster, job) = (self.cluster, &order.job);
        let left = pending.borrow_mut().left(&order.lane);
        let receipt = match left.run_until_cancelled(cluster.receipt(job)).await {
            Some(receipt) => receipt?,
            None => match cluster.find_job(job).await? {
                Some(Earlier::Ended) => cluster.receipt(job).await?,
                _ => None,
            },
        };
        let receipt =
            receipt.unwrap_or_else(|| order.without_answer(Failure::stopped(), Timestamp::now()));
        let mut placed = receipt.placed;
        let obstacle = pending.borrow_mut().end(order, placed.outcome.status);
        if placed.outcome.status == Status::Stopped && obstacle.is_some() {
            (placed.outcome.status, placed.outcome.error) = (Status::Waiting, obstacle);
        }
        Ok(placed)
    }
}

/// Whether a job that is on the server is left as it is, and not replaced by `order`.
fn goes_on(earlier: &Earlier, order: &Order) -> bool {
    let Earlier::Open { gist: Some(gist), is_running, is_stopping: false } = earlier else {
        return false;
    };
    let job = &order.job;
    if gist.matches(order) {
        true
    } else if !is_running {
        false
    } else if narrows(&gist.needs, &order.task.options) {
        output::warn(format!("{job} is stopped, to go on with its narrower permissions"));
        false
    } else {
        output::note(format!("{job} is running, and keeps the options that it began with"));
        true
    }
}
