//! Starting, finding and cancelling the workflows of jobs.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use fleet::Status;
use fleet_cli::output;
use futures_util::{StreamExt, TryStreamExt, stream};
use temporalio_client::{
    Priority, WorkflowCancelOptions, WorkflowExecutionStatus, WorkflowHandle,
    WorkflowIdReusePolicy, WorkflowStartOptions, errors::WorkflowGetResultError, tonic::Code,
};
use temporalio_common::{MemoValues, protos::temporal::api::enums::v1::PendingActivityState};

use super::{CALLS_AT_ONCE, Cluster, Kind, if_found, started, unhurried};
use crate::{
    protocol::{Leg, Order, OrderSummary, Receipt},
    workflows::{JobWorkflow, STATUS_MEMO},
};

const SUMMARY_MEMO: &str = "gist";

/// What the server has under a job's id.
pub(crate) enum Earlier {
    Open { summary: Option<Box<OrderSummary>>, is_running: bool, is_stopping: bool },
    Ended,
}

impl Cluster {
    /// Starts a job, unless its id is taken, and says whether it did. An id whose job has ended
    /// counts as taken, unless this is to run it `again`.
    pub(crate) async fn start_job(&self, order: &Order, again: bool) -> Result<bool> {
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
        started(self.client.start_workflow(JobWorkflow::run, order.clone(), options.build()).await)
    }

    pub(crate) async fn find_job(&self, job: &str) -> Result<Option<Earlier>> {
        Ok(self.describe(&self.id(Kind::Job, job)).await?.map(|found| match found.status() {
            WorkflowExecutionStatus::Running => Earlier::Open {
                summary: found.memo().get(SUMMARY_MEMO).ok().flatten().map(Box::new),
                is_running: (found.raw().pending_activities.iter())
                    .any(|activity| activity.state() == PendingActivityState::Started),
                is_stopping: (found.raw().workflow_extended_info.as_ref())
                    .is_some_and(|info| info.cancel_requested),
            },
            _ => Earlier::Ended,
        }))
    }

    /// Whether a worker has the job now.
    pub(crate) async fn is_running(&self, job: &str) -> Result<bool> {
        Ok(matches!(self.find_job(job).await?, Some(Earlier::Open { is_running: true, .. })))
    }

    /// Stops jobs, waits for that, and warns of any agent that was not seen to end.
    pub(crate) async fn stop(&self, jobs: &[String]) -> Result<()> {
        self.cancel(jobs).await?;
        for job in jobs {
            let last = self.receipt(job).await?.and_then(|mut receipt| receipt.trail.legs.pop());
            if let Some(Leg { local, summary: None }) = last {
                output::warn(format!(
                    "{} was lost while it ran {job}; if it is only suspended, its agent goes on until it wakes",
                    local.worker
                ));
            }
        }
        Ok(())
    }

    /// Waits for a job to end. It has no receipt if its workflow was ended by other means.
    pub(crate) async fn receipt(&self, job: &str) -> Result<Option<Receipt>> {
        loop {
            match self.job(job).get_result(Default::default()).await {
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

    /// Asks for jobs to be stopped, and does not wait for that.
    pub(crate) async fn cancel(&self, jobs: &[String]) -> Result<()> {
        let cancel = async |job: &String| {
            let options = WorkflowCancelOptions::builder().rpc_options(unhurried()).build();
            if_found(self.job(job).cancel(options).await).map(drop)
        };
        stream::iter(jobs).map(cancel).buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// The jobs of a batch that have not ended.
    pub(crate) async fn open_jobs(&self, batch: &str) -> Result<Vec<String>> {
        let listed = self.list(Kind::Job, &format!("{batch}-"), true);
        listed.map_ok(|found| job_in(found.id())).try_collect().await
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

    fn job(&self, job: &str) -> WorkflowHandle<temporalio_client::Client, JobWorkflow> {
        self.client.get_workflow_handle(self.id(Kind::Job, job))
    }
}

fn job_in(id: &str) -> String {
    id.rsplit('/').next().unwrap_or(id).to_owned()
}
