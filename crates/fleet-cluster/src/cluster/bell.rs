//! Tells the workers which lanes to look at, without their asking again and again.
//!
//! Temporal allows few listings, so an idle worker waits on the history of one workflow, the bell.
//! Whoever opens or closes a lane signals the bell with the lane's id. Nothing polls the bell's task
//! queue, so its history is only a log of those signals.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use temporalio_client::{
    Client, UntypedSignal, UntypedWorkflowHandle, WorkflowFetchHistoryOptions,
    WorkflowIdConflictPolicy, WorkflowSignalOptions, WorkflowStartOptions,
};
use temporalio_common::{
    data_converters::{PayloadConverter, RawValue},
    protos::temporal::api::history::v1::history_event::Attributes,
};

use super::{Cluster, Kind, decode, if_found, started, unhurried};
use crate::workflows::NoticeWorkflow;

/// A history has a limit, so each bell gives way to a new one.
const LIFETIME: Duration = Duration::from_mins(10);

impl Cluster {
    /// If `id` is a lane's, has the workers look at it. Should that fail, their next listing finds it.
    pub(super) async fn ring_for(&self, id: &str) {
        if id.starts_with(&self.id(Kind::Lane, ""))
            && let Err(error) = self.ring(id).await
        {
            tracing::info!("cannot tell the workers of {id}: {error:#}");
        }
    }

    /// Gives the id of each lane that has lately been opened or closed, and of each from now on.
    pub(crate) async fn listen(&self, hear: impl Fn(String)) -> Infallible {
        loop {
            if let Err(error) = self.listen_to_one(&hear).await {
                tracing::info!("cannot listen for lanes: {error:#}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn ring(&self, lane: &str) -> Result<()> {
        loop {
            let lane = RawValue::from_value(&lane.to_owned(), &PayloadConverter::default());
            let options = WorkflowSignalOptions::builder().rpc_options(unhurried()).build();
            let sent = self.bell().await?.signal(UntypedSignal::new("lane"), lane, options).await;
            if if_found(sent)?.is_some() {
                return Ok(());
            }
        }
    }

    async fn listen_to_one(&self, hear: &impl Fn(String)) -> Result<()> {
        let options = WorkflowFetchHistoryOptions::builder().wait_new_event(true).build();
        let mut history = self.bell().await?.fetch_history(options);
        while let Some(event) = history.try_next().await? {
            if let Some(Attributes::WorkflowExecutionSignaledEventAttributes(signal)) =
                event.attributes
                && let Ok(lane) = decode(signal.input.as_ref())
            {
                hear(lane);
            }
        }
        Ok(())
    }

    /// The current bell, which is started if there is none.
    async fn bell(&self) -> Result<UntypedWorkflowHandle<Client>> {
        let id = self.id(Kind::Bell, "lanes");
        let options = WorkflowStartOptions::new(&id, &id)
            .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
            .execution_timeout(LIFETIME)
            .rpc_options(unhurried());
        let start = self.client.start_workflow(NoticeWorkflow::run, (), options.build());
        let bell = started(start.await)?.context("the server would not start a workflow")?;
        Ok(bell.info().clone().bind_untyped(self.client.clone()))
    }
}
