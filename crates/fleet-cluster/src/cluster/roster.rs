//! Which workers are there, and what they say of themselves.

use anyhow::Result;
use futures_util::{TryStreamExt, future};
use temporalio_client::{WorkflowIdConflictPolicy, WorkflowStartOptions};

use super::{CALLS_AT_ONCE, Cluster, Delivery, Kind, decode, started};
use crate::{protocol::Presence, workflows::PresenceWorkflow};

impl Cluster {
    /// Enters a worker in the roster. It stays there while the delivery gets heartbeats.
    pub(crate) async fn sign_on(&self, id: &str) -> Result<Option<Delivery>> {
        let options = WorkflowStartOptions::new(&self.queue, id)
            .id_conflict_policy(WorkflowIdConflictPolicy::TerminateExisting);
        started(self.client.start_workflow(PresenceWorkflow::run, (), options.build()).await)?;
        self.poll(id).await
    }

    /// The workers that have been heard from lately, by name.
    pub(crate) async fn roster(&self) -> Result<Vec<Presence>> {
        let mut workers: Vec<Presence> = (self.list(Kind::Worker, "", true))
            .map_ok(async |listed| self.presence(listed.id()).await)
            .try_buffer_unordered(CALLS_AT_ONCE)
            .try_filter_map(future::ok)
            .try_collect()
            .await?;
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(workers)
    }

    async fn presence(&self, id: &str) -> Result<Option<Presence>> {
        let open = self.describe(id).await?.filter(|found| found.close_time().is_none());
        let attendance = open.as_ref().and_then(|found| found.raw().pending_activities.first());
        Ok(attendance.and_then(|activity| decode(activity.heartbeat_details.as_ref()).ok()))
    }
}
