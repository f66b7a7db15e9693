//! Starting, finding and cancelling the workflows of jobs.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail};
use fleet::Status;
use fleet_cli::output;
use futures_util::{StreamExt, TryStreamExt, stream};
use temporalio_client::{
    Client, NamespacedClient, Priority, WorkflowCancelOptions, WorkflowExecutionInfo,
    WorkflowExecutionStatus, WorkflowHandle, WorkflowIdReusePolicy, WorkflowStartOptions,
    errors::WorkflowGetResultError, tonic::Code,
};
use temporalio_common::{
    MemoValues,
    protos::temporal::api::{
        enums::v1::PendingActivityState, history::v1::history_event::Attributes,
    },
};

use super::{CALLS_AT_ONCE, Cluster, Kind, decode, if_found, started, unhurried};
use crate::{
    protocol::{Leg, Order, OrderSummary, Receipt},
    workflows::{JobWorkflow, STATUS_MEMO},
};

const SUMMARY_MEMO: &str = "gist";

/// One time that a job was put on the server. A job that is stopped and sent anew has another.
///
/// Jobs are cancelled and awaited only through this. By its id alone, a call that was meant for one
/// execution could reach the next.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Execution {
    pub(crate) job: String,
    /// Temporal's id for its first run, which later runs keep when the workflow continues as new.
    first_run: String,
}

/// How an execution stands.
pub(crate) enum Earlier {
    Open { summary: Option<Box<OrderSummary>>, is_running: bool, is_stopping: bool },
    Ended,
}

impl Cluster {
    /// Starts a job, unless its id is taken. An id whose job has ended counts as taken, unless this
    /// is to run it `again`.
    pub(crate) async fn start_job(&self, order: &Order, again: bool) -> Result<Option<Execution>> {
        let reuse = match again {
            true => WorkflowIdReusePolicy::AllowDuplicate,
            false => WorkflowIdReusePolicy::RejectDuplicate,
        };
        let mut memo = MemoValues::new();
        memo.insert(SUMMARY_MEMO, OrderSummary::of(order));
        // Temporal has five levels, of which 1 goes first and 3 is the default.
        let level = 3 - order.task.options.priority.unwrap_or_default().clamp(-2, 2);
        let options = WorkflowStartOptions::new(&self.queue, self.id(Kind::Job, &order.job))
            .id_reuse_policy(reuse)
            .priority(Priority::builder().priority_key(level.unsigned_abs()).build())
            .rpc_options(unhurried())
            .memo(memo);
        let start = self.client.start_workflow(JobWorkflow::run, order.clone(), options.build());
        Ok(started(start.await)?.map(|handle| Execution {
            job: order.job.clone(),
            first_run: handle.run_id().unwrap_or_default().to_owned(),
        }))
    }

    /// A job's latest execution.
    pub(crate) async fn find_job(&self, job: &str) -> Result<Option<(Execution, Earlier)>> {
        let Some(found) = self.describe(&self.id(Kind::Job, job)).await? else { return Ok(None) };
        let info = found.raw().workflow_execution_info.as_ref();
        let first_run = info.map(|info| info.first_run_id.as_str()).filter(|id| !id.is_empty());
        let first_run = first_run.unwrap_or(found.run_id()).to_owned();
        let state = match found.status() {
            WorkflowExecutionStatus::Running => Earlier::Open {
                summary: found.memo().get(SUMMARY_MEMO).ok().flatten().map(Box::new),
                is_running: (found.raw().pending_activities.iter())
                    .any(|activity| activity.state() == PendingActivityState::Started),
                is_stopping: (found.raw().workflow_extended_info.as_ref())
                    .is_some_and(|info| info.cancel_requested),
            },
            _ => Earlier::Ended,
        };
        Ok(Some((Execution { job: job.to_owned(), first_run }, state)))
    }

    /// How an execution stands. It is `None` once another has taken its place.
    pub(crate) async fn state_of(&self, execution: &Execution) -> Result<Option<Earlier>> {
        let found = self.find_job(&execution.job).await?;
        Ok(found.filter(|(latest, _)| latest == execution).map(|(_, state)| state))
    }

    /// Stops executions, waits for that, and warns of any agent that was not seen to end.
    pub(crate) async fn stop(&self, executions: &[Execution]) -> Result<()> {
        self.cancel(executions).await?;
        for execution in executions {
            let receipt = self.receipt(execution).await?;
            let last = receipt.and_then(|mut receipt| receipt.trail.legs.pop());
            if let Some(Leg { local, summary: None }) = last {
                output::warn(format!(
                    "{} was lost while it ran {}; if it is only suspended, its agent goes on until it wakes",
                    local.worker, execution.job
                ));
            }
        }
        Ok(())
    }

    /// Waits for an execution to end. It has no receipt if its workflow was ended by other means.
    pub(crate) async fn receipt(&self, execution: &Execution) -> Result<Option<Receipt>> {
        loop {
            match self.handle(execution).get_result(Default::default()).await {
                Ok(receipt) => return Ok(Some(receipt)),
                Err(error) if error.is_workflow_outcome() => return Ok(None),
                // A connection that died in silence. The client retries every other kind itself.
                Err(WorkflowGetResultError::Rpc(status))
                    if matches!(status.code(), Code::Cancelled | Code::DeadlineExceeded) =>
                {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The order that an execution began with.
    pub(crate) async fn order(&self, execution: &Execution) -> Result<Order> {
        let first = self.handle(execution).fetch_history(Default::default()).try_next().await?;
        match first.and_then(|event| event.attributes) {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) => {
                Ok(decode(start.input.as_ref())?)
            }
            _ => bail!("the server has lost the start of {}", execution.job),
        }
    }

    /// The latest jobs of the conversation that began with `root`, newest first.
    pub(crate) async fn follow_ups(&self, root: &str) -> Result<Vec<String>> {
        let notice = self.notice(&self.id(Kind::Thread, root)).await?;
        notice.map_or(Ok(Vec::new()), |notice| notice.value())
    }

    /// Asks for executions to be stopped, and does not wait for that.
    pub(crate) async fn cancel(&self, executions: &[Execution]) -> Result<()> {
        let cancel = async |execution: &Execution| {
            let options = WorkflowCancelOptions::builder().rpc_options(unhurried()).build();
            if_found(self.handle(execution).cancel(options).await).map(drop)
        };
        stream::iter(executions).map(cancel).buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// The executions of a batch's jobs that have not ended, among the jobs that are `wanted`.
    pub(crate) async fn open_jobs(
        &self,
        batch: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(Execution, Earlier)>> {
        let listed = self.list(Kind::Job, &format!("{batch}-"), true);
        let mut jobs: Vec<String> = listed.map_ok(|found| job_in(found.id())).try_collect().await?;
        jobs.retain(|job| wanted(job));
        self.open_among(&jobs).await
    }

    /// The executions of those `jobs` that have not ended. Unlike a listing, this is never behind.
    pub(crate) async fn open_among(&self, jobs: &[String]) -> Result<Vec<(Execution, Earlier)>> {
        let found = stream::iter(jobs).map(|job| self.find_job(job)).buffered(CALLS_AT_ONCE);
        let found: Vec<_> = found.try_collect().await?;
        let is_open = |(_, state): &(Execution, Earlier)| matches!(state, Earlier::Open { .. });
        Ok(found.into_iter().flatten().filter(is_open).collect())
    }

    /// Every job of a batch, with its status if it has ended.
    pub(crate) async fn statuses(&self, batch: &str) -> Result<HashMap<String, Option<Status>>> {
        let mut runs: Vec<_> = (self.list(Kind::Job, &format!("{batch}-"), false))
            .map_ok(|run| {
                let status = run.memo().get(STATUS_MEMO).ok().flatten();
                let status = run.close_time().map(|_| status.unwrap_or(Status::Stopped));
                (run.start_time(), job_in(run.id()), status)
            })
            .try_collect()
            .await?;
        // A job's latest run is the one that stays in the map.
        runs.sort();
        Ok(runs.into_iter().map(|(_, job, status)| (job, status)).collect())
    }

    fn handle(&self, execution: &Execution) -> WorkflowHandle<Client, JobWorkflow> {
        let info = WorkflowExecutionInfo::builder()
            .namespace(self.client.namespace())
            .workflow_id(self.id(Kind::Job, &execution.job))
            .run_id(&execution.first_run)
            .first_execution_run_id(&execution.first_run);
        WorkflowHandle::new(self.client.clone(), info.build())
    }
}

fn job_in(id: &str) -> String {
    id.rsplit('/').next().unwrap_or(id).to_owned()
}
