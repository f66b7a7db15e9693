//! Which workers are there, and what they say of themselves.

use anyhow::Result;
use fleet_cli::exit::usage;
use futures_util::{TryStreamExt, future};
use temporalio_client::{WorkflowIdConflictPolicy, WorkflowStartOptions};
use temporalio_common::MemoValues;

use super::{CALLS_AT_ONCE, Cluster, Delivery, Kind, decode, started};
use crate::{
    protocol::{Presence, VERSION, version_name},
    workflows::PresenceWorkflow,
};

/// It is apart from the presence, which another version may not be able to read.
const VERSION_MEMO: &str = "version";

impl Cluster {
    /// Enters a worker in the roster. It stays there while the delivery gets heartbeats.
    pub(crate) async fn sign_on(&self, id: &str) -> Result<Option<Delivery>> {
        let mut memo = MemoValues::new();
        memo.insert(VERSION_MEMO, VERSION.to_owned());
        let options = WorkflowStartOptions::new(&self.queue, id)
            .memo(memo)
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

    /// Refuses a cluster that has a worker of another version than this process.
    pub(crate) async fn check_versions(&self) -> Result<()> {
        let listed: Vec<_> = self.list(Kind::Worker, "", true).try_collect().await?;
        let mut others = Vec::new();
        for worker in listed {
            let version: Option<String> = worker.memo().get(VERSION_MEMO).ok().flatten();
            if version.as_deref() != Some(VERSION) && self.is_posted(worker.id()).await? {
                let name = worker.id().rsplit('/').nth(1).unwrap_or_default();
                others.push(format!("{name} runs {}", version_name(version.as_deref())));
            }
        }
        if others.is_empty() {
            return Ok(());
        }
        others.sort();
        Err(usage(format!(
            "this is fleet-cluster {VERSION}, and {}; stop those workers, and install one version everywhere",
            others.join(", ")
        )))
    }

    async fn presence(&self, id: &str) -> Result<Option<Presence>> {
        let open = self.describe(id).await?.filter(|found| found.close_time().is_none());
        let attendance = open.as_ref().and_then(|found| found.raw().pending_activities.first());
        Ok(attendance.and_then(|activity| decode(activity.heartbeat_details.as_ref()).ok()))
    }
}
