//! Withdraws a submission's jobs when their lane is closed, or has waited for long enough.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use anyhow::Result;
use fleet::{Failure, time::after};
use fleet_cli::output;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::{Outlook, Submission};
use crate::protocol::{Lane, Order, Presence};

const PAUSE: Duration = Duration::from_secs(1);
/// How long the server may take to answer before the user is told.
const SILENCE: Duration = Duration::from_secs(10);

/// The jobs whose outcomes have yet to come.
#[derive(Default)]
pub(super) struct Pending {
    by_lane: HashMap<String, HashSet<String>>,
    /// Why each lane that was given up on could not be served.
    obstacles: HashMap<String, Failure>,
}

impl Pending {
    pub(super) fn of<'a>(orders: impl Iterator<Item = &'a Order>) -> Self {
        let mut pending = Self::default();
        for order in orders {
            pending.by_lane.entry(order.lane.clone()).or_default().insert(order.job.clone());
        }
        pending
    }

    /// Strikes off a job, and says why it was withdrawn if that was for want of a worker.
    pub(super) fn end(&mut self, order: &Order) -> Option<Failure> {
        self.by_lane.get_mut(&order.lane).map(|jobs| jobs.remove(&order.job));
        self.obstacles.get(&order.lane).cloned()
    }

    fn has_any_in(&self, lane: &str) -> bool {
        self.by_lane.get(lane).is_some_and(|jobs| !jobs.is_empty())
    }
}

pub(super) struct Watch<'a> {
    submission: &'a Submission<'a>,
    pending: &'a RefCell<Pending>,
    stuck_since: HashMap<&'a str, Timestamp>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(submission: &'a Submission, pending: &'a RefCell<Pending>) -> Self {
        Self { submission, pending, stuck_since: HashMap::new() }
    }

    pub(super) async fn run(mut self) -> Infallible {
        let mut is_silent = false;
        loop {
            sleep(PAUSE).await;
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
        let Submission { cluster, lanes, is_withdrawn, .. } = self.submission;
        if is_withdrawn.get() {
            self.submission.close_lanes().await?;
        }
        for (id, lane) in lanes {
            if !self.pending.borrow().has_any_in(id) {
                continue;
            }
            if cluster.notice(id).await?.is_some_and(|notice| notice.is_open) {
                let Some(obstacle) = self.lost_cause(id, lane, roster) else { continue };
                self.pending.borrow_mut().obstacles.insert(id.clone(), obstacle);
            }
            let jobs = Vec::from_iter(self.pending.borrow().by_lane[id].iter().cloned());
            cluster.cancel(&jobs).await?;
            self.pending.borrow_mut().by_lane.remove(id);
        }
        Ok(())
    }

    /// What holds up a lane, if that will outlast the wait.
    fn lost_cause(&mut self, id: &'a str, lane: &Lane, roster: &[Presence]) -> Option<Failure> {
        let outlook = Outlook::of(id, lane, roster);
        let holder_is_gone = lane.worker.is_some() && outlook == Outlook::Unattended;
        let Some(obstacle) = outlook.obstacle() else {
            self.stuck_since.remove(id);
            return None;
        };
        let (now, is_news) = (Timestamp::now(), !self.stuck_since.contains_key(id));
        let deadline =
            after(*self.stuck_since.entry(id).or_insert(now), self.submission.terms.wait);
        let ends_in_time = obstacle.retry_at.unwrap_or(now).max(now) < deadline;
        if holder_is_gone || obstacle.kind.needs_person() || !ends_in_time {
            return Some(obstacle);
        }
        if is_news {
            output::note(format!("waiting: {obstacle}"));
        }
        None
    }
}
