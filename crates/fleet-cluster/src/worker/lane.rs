//! Takes jobs from one lane whenever this machine's scheduler would start one.

use std::{
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use fleet::{Error, FailureKind, Job, Request, internal::Awake};
use fleet_cli::advice::for_command_line;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Worker, attempt};
use crate::{
    cluster::Delivery,
    protocol::{Lane, Standing, VERSION, version_name},
};

/// How long a poll has a free slot to itself. After that the lane is taken to be empty.
const HEAD_START: Duration = Duration::from_millis(250);
/// How often to look for room that no job of ours has made: a reset, or another process's slot.
const RECHECK: Duration = Duration::from_millis(500);
/// The scheduler waits for a catalog that is on its way, and a delivery cannot wait for ever.
const ROUTING_PATIENCE: Duration = Duration::from_secs(5);
/// A job that meets a poll as it is dropped counts as lost, so a busy poll is let finish.
const LAST_CALL: Duration = Duration::from_millis(500);

pub(super) async fn serve(
    worker: Arc<Worker>,
    id: String,
    lane: Result<Lane, String>,
    closed: CancellationToken,
) {
    let lane = match lane {
        Ok(lane) if !lane.admits(&worker.name) => return,
        Ok(lane) if lane.version.as_deref() == Some(VERSION) => lane,
        Ok(lane) => {
            let other = version_name(lane.version.as_deref());
            let reason = format!("it runs fleet-cluster {VERSION}, and the submitter {other}");
            return announce(&worker, &id, Standing::Unfit(reason), &closed);
        }
        Err(reason) => return announce(&worker, &id, Standing::Unfit(reason), &closed),
    };
    let server =
        Server { worker, id, lane, since: Timestamp::now(), closed, awake: Mutex::default() };
    while !server.closed.is_cancelled() {
        let job_ended = server.worker.job_ended.notified();
        if !server.take_one().await {
            let _ = server.closed.run_until_cancelled(timeout(RECHECK, job_ended)).await;
        }
    }
}

struct Server {
    worker: Arc<Worker>,
    id: String,
    lane: Lane,
    /// When this worker first saw the lane.
    since: Timestamp,
    closed: CancellationToken,
    awake: Mutex<Option<Awake>>,
}

impl Server {
    /// Polls once if there is room, and says whether there was.
    async fn take_one(&self) -> bool {
        let next_turn = || self.worker.turn.clone().lock_owned();
        let turn = next_turn().await;
        if !self.has_room().await {
            return false;
        }
        let mut poll = pin!(self.poll());
        let (delivery, turn) = match timeout(HEAD_START, &mut poll).await {
            Ok(None) => return true,
            Ok(Some(delivery)) => (delivery, Some(turn)),
            Err(_) => {
                drop(turn);
                let Some(delivery) = poll.await else { return true };
                let turn = next_turn().await;
                (delivery, self.has_room().await.then_some(turn))
            }
        };
        // A lane is closed to halt its jobs or to take back their permissions, and the news of that
        // may not have come yet.
        let posted = timeout(ROUTING_PATIENCE, self.worker.cluster.is_posted(&self.id)).await;
        let is_open = matches!(posted, Ok(Ok(true)));
        let turn = turn.filter(|_| is_open);
        self.worker.tasks.spawn(attempt::answer(self.worker.clone(), delivery, turn));
        if !is_open {
            sleep(RECHECK).await;
        }
        true
    }

    async fn poll(&self) -> Option<Delivery> {
        let last_call = async {
            // A lane that is closed may open again at once, so only a worker that leaves hurries.
            let _ = self.worker.presence.subscribe().wait_for(|presence| presence.draining).await;
            sleep(LAST_CALL).await;
        };
        let polled = tokio::select! {
            polled = self.worker.cluster.poll(&self.id) => polled,
            () = last_call => return None,
        };
        if let Err(error) = &polled {
            tracing::info!("cannot poll {}: {error:#}", self.id);
            sleep(RECHECK).await;
        }
        polled.ok().flatten()
    }

    /// Whether a job of this lane would start at once. Submitters are told why not.
    async fn has_room(&self) -> bool {
        let Worker { fleet, policy, .. } = &*self.worker;
        let job = Job::default().options(self.lane.needs.clone());
        let route = async {
            let request = policy.confine(job, &self.lane.conditions, Request::new)?;
            fleet::internal::route_queued(fleet, request, self.since).await
        };
        let Ok(route) = timeout(ROUTING_PATIENCE, route).await else { return false };
        let has_slot = route.as_ref().is_ok_and(|route| route.account.is_some());
        let standing = match route.map(|route| route.error) {
            Ok(None) => Standing::Able,
            Ok(Some(failure)) if failure.kind == FailureKind::Invalid => {
                Standing::Unfit(failure.message)
            }
            Ok(Some(failure)) | Err(Error::Unavailable(failure)) => Standing::Blocked(failure),
            Err(Error::NotFound(reason)) => Standing::LacksAccounts(reason.to_string()),
            Err(error) if error.is_refusal() => Standing::Unfit(error.worded(for_command_line)),
            Err(error) => Standing::Blocked(FailureKind::Unavailable.because(error.to_string())),
        };
        self.stay_awake_for(&standing);
        announce(&self.worker, &self.id, standing, &self.closed);
        has_slot && !self.closed.is_cancelled()
    }

    /// Keeps the machine awake while the lane waits for a reset. The fleet does so while a job runs.
    fn stay_awake_for(&self, standing: &Standing) {
        let is_waiting =
            matches!(standing, Standing::Blocked(failure) if failure.retry_at.is_some());
        let awake = if is_waiting { fleet::internal::stay_awake(&self.worker.fleet) } else { None };
        *self.awake.lock().unwrap_or_else(PoisonError::into_inner) = awake;
    }
}

fn announce(worker: &Worker, lane: &str, standing: Standing, closed: &CancellationToken) {
    worker.presence.send_if_modified(|presence| {
        !closed.is_cancelled()
            && presence.lanes.insert(lane.to_owned(), standing.clone()) != Some(standing)
    });
}
