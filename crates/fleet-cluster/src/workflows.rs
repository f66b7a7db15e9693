//! The code that Temporal replays. It must be deterministic, so it decides and does no I/O.

use std::time::Duration;

use fleet::{Failure, FailureKind, Request, internal::text};
use jiff::Timestamp;
use temporalio_common::{ActivityDefinition, RetryPolicy};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, MemoValue, WorkflowContext,
    WorkflowResult,
};

use crate::protocol::{LOST_AFTER, Order, PackPiece, PackRequest, Receipt, Verdict};

/// The memo in which a job that has ended gives its status, so that a listing can count them.
pub(crate) const STATUS_MEMO: &str = "status";
/// An activity must have a limit. The real ones are the job's own timeout, and heartbeats.
const UNLIMITED: Duration = Duration::from_hours(24 * 365);

/// One worker's go at a job.
struct RunJob;

impl ActivityDefinition for RunJob {
    type Input = Order;
    type Output = Verdict;

    fn name(&self) -> &str {
        "run-job"
    }
}

/// A worker's being there, with its [`Presence`](crate::protocol::Presence) in the heartbeats.
struct Attend;

impl ActivityDefinition for Attend {
    type Input = ();
    type Output = ();

    fn name(&self) -> &str {
        "attend"
    }
}

/// A worker's answer to a [`PackRequest`], or why it has none.
struct Pack;

impl ActivityDefinition for Pack {
    type Input = PackRequest;
    type Output = Result<PackPiece, String>;

    fn name(&self) -> &str {
        "pack"
    }
}

/// Offers a job to the workers until one of them ends it.
#[workflow]
#[derive(Default)]
pub(crate) struct JobWorkflow;

#[workflow_methods]
impl JobWorkflow {
    #[run(name = "fleet-job")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        order: Order,
    ) -> WorkflowResult<Receipt> {
        let receipt = offer(ctx, order).await?;
        ctx.upsert_memo([(STATUS_MEMO, Some(MemoValue::new(receipt.placed.outcome.status)))])?;
        Ok(receipt)
    }
}

async fn offer(ctx: &WorkflowContext<JobWorkflow>, mut order: Order) -> WorkflowResult<Receipt> {
    let mut hand_backs = 0;
    let failure = loop {
        match ctx.execute_activity(RunJob, order.clone(), attempt_options(&order)).await {
            Ok(Verdict::Ended(receipt)) => return Ok(*receipt),
            Ok(Verdict::HandedBack(trail)) => order.trail = *trail,
            Err(error) => {
                let last_heard = error.as_timeout().map(|lost| lost.last_heartbeat_details());
                order.trail = last_heard.and_then(Result::ok).flatten().unwrap_or(order.trail);
                break explain(&error, &order);
            }
        }
        hand_backs += 1;
        if let Some(pause) = pause_after(hand_backs) {
            ctx.timer(pause).await;
        }
        if ctx.cancellation_token().is_cancelled() {
            break Failure::stopped();
        }
        // Each offer puts another copy of the prompt in the history, which has a limit.
        if ctx.continue_as_new_suggested() {
            match ctx.continue_as_new(order, Default::default())? {}
        }
    };
    let failure =
        if ctx.cancellation_token().is_cancelled() { Failure::stopped() } else { failure };
    let now = ctx.workflow_time().and_then(|now| Timestamp::try_from(now).ok());
    Ok(order.without_answer(failure, now.unwrap_or_default()))
}

fn tries(order: &Order) -> u32 {
    order.retries.unwrap_or(Request::DEFAULT_RETRIES).saturating_add(1)
}

fn attempt_options(order: &Order) -> ActivityOptions {
    ActivityOptions::with_start_to_close_timeout(UNLIMITED)
        .task_queue(order.lane.clone())
        .heartbeat_timeout(LOST_AFTER)
        .retry_policy(RetryPolicy::builder().maximum_attempts(tries(order)).build())
        // A stopped job has not ended until its agent has.
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .build()
}

/// A job that is handed back again and again must not spin.
fn pause_after(hand_backs: u32) -> Option<Duration> {
    hand_backs.checked_sub(4).map(|excess| Duration::from_secs(1 << excess.min(6)))
}

fn explain(error: &ActivityExecutionError, order: &Order) -> Failure {
    match error.cause() {
        _ if error.as_timeout().is_some() => {
            let times = text::count(tries(order) as usize, "time");
            let cause = format!("the job's worker was lost {times}");
            FailureKind::Crash.because(cause).advise("`--retry-failed` runs it again")
        }
        Some(cause) => FailureKind::Invalid.because(&cause.failure().message),
        None => FailureKind::Invalid.because(error.to_string()),
    }
}

/// Keeps its memo on view until it is closed. Batches and lanes are made known this way.
#[workflow]
#[derive(Default)]
pub(crate) struct NoticeWorkflow;

#[workflow_methods]
impl NoticeWorkflow {
    #[run(name = "fleet-notice")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        ctx.cancelled().await;
        Ok(())
    }
}

/// Runs for as long as a worker is heard from.
#[workflow]
#[derive(Default)]
pub(crate) struct PresenceWorkflow;

#[workflow_methods]
impl PresenceWorkflow {
    #[run(name = "fleet-worker")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        let options = ActivityOptions::with_start_to_close_timeout(UNLIMITED)
            .task_queue(ctx.workflow_id())
            .schedule_to_start_timeout(LOST_AFTER)
            .heartbeat_timeout(LOST_AFTER)
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build());
        Ok(ctx.execute_activity(Attend, (), options.build()).await?)
    }
}

/// Puts one request for a pack to a worker.
#[workflow]
#[derive(Default)]
pub(crate) struct PackWorkflow;

#[workflow_methods]
impl PackWorkflow {
    #[run(name = "fleet-pack")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        request: PackRequest,
    ) -> WorkflowResult<Result<PackPiece, String>> {
        let options = ActivityOptions::with_start_to_close_timeout(UNLIMITED)
            .task_queue(request.counter.clone())
            .schedule_to_start_timeout(LOST_AFTER * 2)
            .heartbeat_timeout(LOST_AFTER)
            .retry_policy(RetryPolicy::builder().maximum_attempts(2).build());
        let answer = ctx.execute_activity(Pack, request, options.build()).await;
        Ok(answer.unwrap_or_else(|_| Err("it did not answer".to_owned())))
    }
}
