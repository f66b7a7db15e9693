//! Withdraws a submission's jobs when their lane is closed, or has waited for long enough.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use anyhow::Result;
use fleet::{Failure, Status, internal::time::after};
use fleet_cli::output;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Outlook, Submission, enrol::Awaited};
use crate::{
    cluster::Kind,
    protocol::{Lane, Order, Presence},
};

pub(super) const PAUSE: Duration = Duration::from_secs(1);
/// The workers are looked at once in so many pauses, since that takes a listing and a call for each.
const PAUSES_PER_LOOK: usize = 3;
/// How long the server may take to answer before the user is told.
const SILENCE: Duration = Duration::from_secs(10);

/// A submitter's notice that it will wait for a lane.
#[derive(Serialize, Deserialize)]
struct Wait {
    lane: String,
    until: Timestamp,
}

/// The jobs whose outcomes have yet to come.
#[derive(Default)]
pub(super) struct Pending {
    by_lane: HashMap<String, HashMap<String, Awaited>>,
    /// Why each lane that was given up on could not be served.
    obstacles: HashMap<String, Failure>,
    left: HashMap<String, CancellationToken>,
    /// Whether another process stopped a job, which it may have done to send it anew.
    any_taken: bool,
}

impl Pending {
    pub(super) fn add(&mut self, order: &Order, awaited: Awaited) {
        self.by_lane.entry(order.lane.clone()).or_default().insert(order.job.clone(), awaited);
    }

    /// Strikes off a job, and says why it was withdrawn if that was for want of a worker.
    pub(super) fn end(&mut self, order: &Order, status: Status) -> Option<Failure> {
        self.by_lane.get_mut(&order.lane).map(|jobs| jobs.remove(&order.job));
        let obstacle = self.obstacles.get(&order.lane).cloned();
        self.any_taken |= status == Status::Stopped && obstacle.is_none();
        obstacle
    }

    /// Is cancelled when a lane's jobs are left to a submitter that waits longer.
    pub(super) fn left(&mut self, lane: &str) -> CancellationToken {
        self.left.entry(lane.to_owned()).or_default().clone()
    }

    /// Whether another submitter may still need the lanes.
    pub(super) fn may_go_on(&self) -> bool {
        self.any_taken || self.left.values().any(CancellationToken::is_cancelled)
    }

    fn forget(&mut self, lane: &str, jobs: &[Awaited]) {
        if let Some(pending) = self.by_lane.get_mut(lane) {
            jobs.iter().for_each(|job| _ = pending.remove(&job.execution.job));
        }
    }

    fn of_lane(&self, lane: &str) -> Vec<Awaited> {
        self.by_lane.get(lane).into_iter().flat_map(HashMap::values).cloned().collect()
    }

    fn has_any_in(&self, lane: &str) -> bool {
        self.by_lane.get(lane).is_some_and(|jobs| !jobs.is_empty())
    }
}

pub(super) struct Watch<'a> {
    submission: &'a Submission<'a>,
    stuck_since: HashMap<&'a str, Timestamp>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(submission: &'a Submission) -> Self {
        Self { submission, stuck_since: HashMap::new() }
    }

    pub(super) async fn run(mut self) -> Infallible {
        let mut is_silent = false;
        let mut pauses = 0;
        loop {
            sleep(PAUSE).await;
            // It comes first, so that a halt does not wait on a listing, which may be slow or refused.
            if let Err(error) = self.leave_closed().await {
                tracing::info!("cannot look at the lanes: {error:#}");
            }
            pauses += 1;
            if pauses % PAUSES_PER_LOOK != 1 {
                continue;
            }
            let roster = timeout(SILENCE, self.submission.cluster.roster()).await;
            if roster.is_err() && !is_silent {
                output::warn("the server is not answering; waiting for it");
            }
            is_silent = roster.is_err();
            if let Err(error) = async { self.review(&roster??).await }.await {
                tracing::info!("cannot look at the workers: {error:#}");
            }
        }
    }

    async fn review(&mut self, roster: &[Presence]) -> Result<()> {
        let Submission { lanes, pending, .. } = self.submission;
        for (id, lane) in lanes {
            if !pending.borrow().has_any_in(id) {
                continue;
            }
            if let Some(obstacle) = self.lost_cause(id, lane, roster).await? {
                self.give_up(id, obstacle, roster).await?;
            }
        }
        Ok(())
    }

    /// Ends the wait for a lane. Its jobs stay on the server if another submitter has more time.
    async fn give_up(&self, id: &str, obstacle: Failure, roster: &[Presence]) -> Result<()> {
        let Submission { cluster, batch, pending, .. } = self.submission;
        let notices = cluster.notices(Kind::Wait, &format!("{batch}/"), true).await?;
        let mut waits = notices.iter().filter_map(|notice| notice.value::<Wait>().ok());
        let is_awaited = waits.any(|wait| wait.lane == id && may_end_by(&obstacle, wait.until));
        pending.borrow_mut().obstacles.insert(id.to_owned(), obstacle);
        if !is_awaited {
            // A job that began with other options runs in another lane, and is not held up.
            let mut jobs = pending.borrow().of_lane(id);
            jobs.retain(|job| {
                !roster.iter().any(|worker| worker.running.contains_key(&job.execution.job))
            });
            return self.withdraw(id, &jobs).await;
        }
        output::note("the waiting jobs stay on the server, for a submitter with a longer wait");
        let mut pending = pending.borrow_mut();
        pending.left(id).cancel();
        pending.by_lane.remove(id);
        Ok(())
    }

    /// Withdraws the jobs of each lane that has been closed.
    async fn leave_closed(&self) -> Result<()> {
        let Submission { cluster, lanes, pending, .. } = self.submission;
        for id in lanes.keys() {
            if !pending.borrow().has_any_in(id) {
                continue;
            }
            let is_halted = self.submission.is_halted();
            if !is_halted && timeout(SILENCE, cluster.is_posted(id)).await?? {
                continue;
            }
            let jobs = pending.borrow().of_lane(id);
            let (ours, others): (Vec<_>, Vec<_>) =
                jobs.into_iter().partition(|job| is_halted || job.is_in_own_lane);
            pending.borrow_mut().forget(id, &others);
            self.withdraw(id, &ours).await?;
        }
        Ok(())
    }

    async fn withdraw(&self, id: &str, jobs: &[Awaited]) -> Result<()> {
        let executions = Vec::from_iter(jobs.iter().map(|job| job.execution.clone()));
        self.submission.cluster.cancel(&executions).await?;
        self.submission.pending.borrow_mut().forget(id, jobs);
        Ok(())
    }

    /// What holds up a lane, if that will outlast the wait.
    async fn lost_cause(
        &mut self,
        id: &'a str,
        lane: &Lane,
        roster: &[Presence],
    ) -> Result<Option<Failure>> {
        let outlook = Outlook::of(id, lane, roster);
        let holder_is_gone = lane.worker.is_some() && outlook == Outlook::Unattended;
        let Some(obstacle) = outlook.obstacle() else {
            self.stuck_since.remove(id);
            return Ok(None);
        };
        let (now, is_news) = (Timestamp::now(), !self.stuck_since.contains_key(id));
        let deadline =
            after(*self.stuck_since.entry(id).or_insert(now), self.submission.terms.wait);
        if holder_is_gone || !may_end_by(&obstacle, deadline) {
            return Ok(Some(obstacle));
        }
        if is_news {
            let Submission { cluster, batch, .. } = self.submission;
            let notice = cluster.id(Kind::Wait, &format!("{batch}/{}", uuid::Uuid::new_v4()));
            cluster.post(&notice, &Wait { lane: id.to_owned(), until: deadline }).await?;
            output::note(format!("waiting: {obstacle}"));
        }
        Ok(None)
    }
}

fn may_end_by(obstacle: &Failure, deadline: Timestamp) -> bool {
    let now = Timestamp::now();
    !obstacle.kind.needs_person() && obstacle.retry_at.unwrap_or(now).max(now) < deadline
}
