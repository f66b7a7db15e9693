//! One activity task, from the poll that brings it to its answer.
//!
//! The SDK's own activity worker does not serve here: its polling cannot follow quota, and it does
//! not tell whether a heartbeat arrived until the server has already given the task to another.

use std::time::Duration;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use temporalio_client::{
    ActivityIdentifier, AsyncActivityHandle, Client, NamespacedClient, errors::AsyncActivityError,
    tonic::Request,
};
use temporalio_common::{
    error::ApplicationFailure,
    protos::temporal::api::{
        taskqueue::v1::TaskQueue,
        workflowservice::v1::{PollActivityTaskQueueRequest, PollActivityTaskQueueResponse},
    },
};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Cluster, decode};
use crate::protocol::LOST_AFTER;

/// Short, so that a poll does not long outlive the room that it was begun for.
const POLL_TIMEOUT: Duration = Duration::from_secs(12);
/// Half the server's patience, which leaves the other half for an agent to be stopped in.
const CUT_OFF_AFTER: Duration = Duration::from_secs(LOST_AFTER.as_secs() / 2);

/// A task that this process holds.
pub(crate) struct Delivery {
    handle: AsyncActivityHandle<Client>,
    task: PollActivityTaskQueueResponse,
    received: Instant,
}

/// Why the work on a task has to end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Revoked {
    Cancelled,
    /// The server is out of reach, or no longer knows of the task.
    CutOff,
}

impl Cluster {
    /// Waits some seconds for a task.
    pub(crate) async fn poll(&self, queue: &str) -> Result<Option<Delivery>> {
        let mut request = Request::new(PollActivityTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(TaskQueue { name: queue.to_owned(), ..TaskQueue::default() }),
            identity: self.client.identity(),
            ..PollActivityTaskQueueRequest::default()
        });
        request.set_timeout(POLL_TIMEOUT);
        let mut service = self.client.connection().workflow_service();
        let task = service.poll_activity_task_queue(request).await?.into_inner();
        Ok((!task.task_token.is_empty()).then(|| {
            let token = ActivityIdentifier::from_task_token(task.task_token.clone().into());
            let handle = self.client.get_async_activity_handle(token);
            Delivery { handle, task, received: Instant::now() }
        }))
    }
}

impl Delivery {
    pub(crate) fn input<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        decode(self.task.input.as_ref())
    }

    /// The last heartbeat of an earlier holder, which was lost.
    pub(crate) fn last_heard<T: DeserializeOwned>(&self) -> Option<T> {
        decode(self.task.heartbeat_details.as_ref()).ok()
    }

    /// Sends each value of `next` as a heartbeat, for as long as the task is surely ours.
    pub(crate) async fn keep_alive<T, F>(&self, next: impl Fn() -> F) -> Revoked
    where
        T: Serialize + Send + Sync + 'static,
        F: Future<Output = T>,
    {
        self.keep_alive_for(CUT_OFF_AFTER, next).await
    }

    /// The same, until no heartbeat has arrived for as long as `patience`.
    pub(crate) async fn keep_alive_for<T, F>(
        &self,
        patience: Duration,
        next: impl Fn() -> F,
    ) -> Revoked
    where
        T: Serialize + Send + Sync + 'static,
        F: Future<Output = T>,
    {
        let mut deadline = self.received + patience;
        loop {
            let details = next().await;
            let sent = Instant::now();
            match timeout_at(deadline, self.handle.heartbeat(Some(details), Default::default()))
                .await
            {
                Ok(Ok(reply)) if reply.cancel_requested => return Revoked::Cancelled,
                Ok(Ok(_)) => deadline = sent + patience,
                Ok(Err(AsyncActivityError::NotFound(_))) | Err(_) => return Revoked::CutOff,
                Ok(Err(error)) => {
                    tracing::info!("a heartbeat failed: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Gives the task's result. That is of no use once the server has stopped waiting for it.
    pub(crate) async fn complete(
        &self,
        result: impl Serialize + Send + Sync + 'static,
    ) -> Result<()> {
        Ok(timeout(LOST_AFTER, self.handle.complete(Some(result), Default::default())).await??)
    }

    /// Fails the task for good.
    pub(crate) async fn reject(&self, reason: String) -> Result<()> {
        let failure = ApplicationFailure::non_retryable(reason);
        Ok(timeout(LOST_AFTER, self.handle.fail(failure, None::<()>, Default::default())).await??)
    }
}
