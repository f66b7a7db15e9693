//! This worker's go at one job.

use std::{pin::pin, sync::Arc};

use fleet::{
    Error, Event, Failure, FailureKind, Job, JobDetail, Outcome, Request, Result, Status,
    internal::text,
};
use fleet_cli::{advice, output};
use jiff::Timestamp;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::{BEAT, Worker, journal::Journal};
use crate::{
    cluster::{Delivery, Kind, Revoked},
    protocol::{LocalJob, MAX_PAYLOAD, Order, Receipt, Verdict, payload_size},
};

/// How much is kept of an answer that is too long. JSON can make it six times the size.
const EXCERPT_BYTES: usize = 50_000;

/// The claim on a free slot, which is given up once the job has that slot.
type Turn = OwnedMutexGuard<()>;

/// Runs a delivered job and reports on it. With no turn there is no room, and it is handed back.
pub(super) async fn answer(worker: Arc<Worker>, delivery: Delivery, turn: Option<Turn>) {
    let mut order: Order = match delivery.input() {
        Ok(order) => order,
        Err(error) => {
            let reason = format!("{} cannot read the job: {error}", worker.name);
            output::warn(&reason);
            return drop(delivery.reject(reason).await);
        }
    };
    order.trail = delivery.last_heard().unwrap_or(order.trail);
    let job = order.job.clone();
    worker.amend(|presence| drop(presence.running.insert(job.clone(), order.lane.clone())));
    let verdict = match turn {
        Some(turn) => Attempt::new(&worker, &order).judge(&delivery, turn).await,
        None => Verdict::HandedBack(Box::new(order.trail)),
    };
    // Before the server has the result, after which the job's successor may come here.
    worker.amend(|presence| drop(presence.running.remove(&job)));
    worker.job_ended.notify_waiters();
    output::progress(match &verdict {
        Verdict::Ended(receipt) => format!("{} {job}", receipt.placed.outcome.status),
        Verdict::HandedBack(_) => format!("handed back {job}"),
    });
    if let Err(error) = delivery.complete(verdict).await {
        output::warn(format!("the server did not take the result of {job}: {error:#}"));
    }
}

struct Attempt<'a> {
    worker: &'a Worker,
    order: &'a Order,
    journal: Mutex<Journal>,
    stop: CancellationToken,
}

impl<'a> Attempt<'a> {
    fn new(worker: &'a Worker, order: &'a Order) -> Self {
        let journal = Mutex::new(Journal::new(order.clone()));
        Self { worker, order, journal, stop: worker.abort.child_token() }
    }

    async fn judge(self, delivery: &Delivery, turn: Turn) -> Verdict {
        let (result, revoked) = self.run_while_held(delivery, turn).await;
        let interrupted = self.stop.is_cancelled() && revoked != Some(Revoked::Cancelled);
        let (name, order) = (&self.worker.name, self.journal.into_inner().into_order());
        let hand_back = |order: Order| Verdict::HandedBack(Box::new(order.trail));
        let receipt = match result {
            Ok(outcome) if outcome.status == Status::Stopped && interrupted => {
                return hand_back(order);
            }
            Ok(outcome) if outcome.error.as_ref().is_some_and(is_local) => return hand_back(order),
            Ok(outcome) => fit(order.receipt(outcome)),
            Err(error) if error.is_refusal() => {
                let reason = error.worded(advice::for_command_line);
                let failure = FailureKind::Invalid.because(format!("{name}: {reason}"));
                let mut receipt = order.without_answer(failure, Timestamp::now());
                receipt.placed.worker.get_or_insert_with(|| name.clone());
                receipt
            }
            Err(error) => {
                output::warn(format!("cannot run {}: {error}", order.job));
                return hand_back(order);
            }
        };
        Verdict::Ended(Box::new(receipt))
    }

    /// Runs the job, and stops it as soon as it may be given to another worker.
    async fn run_while_held(
        &self,
        delivery: &Delivery,
        turn: Turn,
    ) -> (Result<Outcome>, Option<Revoked>) {
        let progress = || async {
            tokio::time::sleep(BEAT).await;
            self.journal.lock().await.trail()
        };
        let mut run = pin!(self.run(turn));
        let revoked = tokio::select! {
            result = &mut run => return (result, None),
            revoked = delivery.keep_alive(progress) => revoked,
        };
        if revoked == Revoked::CutOff {
            output::warn(format!("cut off from the server, so {} is stopped", self.order.job));
        }
        self.stop.cancel();
        (run.await, Some(revoked))
    }

    async fn run(&self, turn: Turn) -> Result<Outcome> {
        let trail = &self.order.trail;
        let last = if trail.is_narrowed { None } else { trail.legs.last() };
        let begun = self.own(last.map(|leg| &leg.local)).await;
        let outcome = match begun.as_ref().and_then(|begun| begun.outcome.clone()).filter(is_final)
        {
            // It ended here while the server was out of reach, and is not paid for twice.
            Some(outcome) => outcome,
            None => {
                let request = self.request(begun).await?;
                let Order { task, conditions, .. } = self.order;
                let head = self.worker.policy.head(&task.options, conditions).await;
                let mut outcome = self.follow(request, turn).await?;
                // A job in a worktree knows its own.
                outcome.base = outcome.base.or(head);
                outcome
            }
        };
        let trace = fleet::internal::trace(&self.worker.fleet, &outcome.job).await;
        if let Err(error) = &trace {
            output::warn(format!("cannot tell what {} has left: {error}", self.order.job));
        }
        self.journal.lock().await.end(&outcome, trace.unwrap_or_default());
        Ok(outcome)
    }

    async fn follow(&self, request: Request, turn: Turn) -> Result<Outcome> {
        let mut run = self.worker.fleet.start(request).await?;
        drop(turn);
        let local = LocalJob { worker: self.worker.name.clone(), job: run.job().to_owned() };
        self.journal.lock().await.begin(local);
        let mut stopping = false;
        loop {
            tokio::select! {
                () = self.stop.cancelled(), if !stopping => {
                    stopping = true;
                    run.stop();
                }
                event = run.next() => match event.ok_or(Error::Closed)?? {
                    Event::Done { outcome } => return Ok(*outcome),
                    event => self.journal.lock().await.record(event),
                },
            }
        }
    }

    /// Goes on in a conversation that this machine has, or else hands over to a new one.
    async fn request(&self, begun: Option<JobDetail>) -> Result<Request> {
        let (Order { task, conditions, trail, .. }, policy) = (self.order, &self.worker.policy);
        let mut options = task.options.clone();
        let follows = if trail.under_way { None } else { self.own(trail.follows.as_ref()).await };
        let (earlier, prompt) = match (begun, follows) {
            (Some(begun), _) => (Some(begun), String::new()),
            (None, Some(follows)) => (Some(follows), task.prompt.clone()),
            (None, None) => (None, self.hand_over()),
        };
        if earlier.is_some() && trail.stays {
            // Naming accounts would move the conversation.
            options.prefer = None;
        }

        let id = self.worker.cluster.id(Kind::Job, &self.order.job);
        let mut job = Job::new(prompt).id(id).options(options);
        job.input = task.input.clone();
        let request = policy.confine(job, conditions, |job| match earlier {
            Some(earlier) => Request::resume(earlier.summary.job, job),
            None => Request::new(job),
        })?;
        // Waiting for a reset is the cluster's business: another machine may have room now.
        let request = request.wait(std::time::Duration::ZERO);
        Ok(match self.order.retries {
            Some(retries) => request.retries(retries),
            None => request,
        })
    }

    fn hand_over(&self) -> String {
        let Order { task, trail, .. } = self.order;
        let mut prompt = trail.history.hand_over(&task.prompt, std::iter::empty());
        if prompt != task.prompt && task.options.access > Some(fleet::Access::Read) {
            prompt += "\n\nThat agent worked in another copy: its changes are not in this folder.";
        }
        prompt
    }

    /// A job that this machine ran for the cluster, and is not running.
    async fn own(&self, local: Option<&LocalJob>) -> Option<JobDetail> {
        let local = local.filter(|local| local.worker == self.worker.name)?;
        let detail = self.worker.clusters_job(&local.job).await;
        detail.filter(|detail| !detail.summary.state.is_active())
    }
}

/// Whether a failure is this machine's trouble, so that another may do better.
fn is_local(failure: &Failure) -> bool {
    match failure.kind {
        FailureKind::Throttle | FailureKind::Unavailable => failure.retry_at.is_some(),
        kind => kind == FailureKind::Quota || kind.needs_person(),
    }
}

fn is_final(outcome: &Outcome) -> bool {
    outcome.status != Status::Stopped && !outcome.error.as_ref().is_some_and(is_local)
}

/// Cuts an outcome that the server would refuse, and says where the whole of it is.
fn fit(mut receipt: Receipt) -> Receipt {
    let size = payload_size(&receipt.placed);
    if payload_size(&receipt) <= MAX_PAYLOAD || size <= EXCERPT_BYTES {
        return receipt;
    }
    let placed = &mut receipt.placed;
    let (worker, job) =
        placed.worker.as_deref().zip(placed.worker_job.as_deref()).unwrap_or_default();
    let cause = format!(
        "the outcome is {size} bytes, which with its history is more than Temporal carries"
    );
    let advice = format!("This is its start; `fleet show {job}` on {worker} has all of it");
    let outcome = &mut placed.outcome;
    outcome.text = text::clip(&outcome.text, EXCERPT_BYTES);
    outcome.data = None;
    outcome.changed = None;
    let failure = FailureKind::Invalid.because(cause).advise(advice);
    if outcome.is_ok() {
        outcome.status = Status::Incomplete;
        outcome.error = Some(failure);
    } else {
        outcome.notes.push(failure.message);
    }
    receipt
}
