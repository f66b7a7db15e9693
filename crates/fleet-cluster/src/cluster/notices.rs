//! Values that any process can find on the server for as long as they are posted.

use anyhow::{Context, Result};
use futures_util::{TryStreamExt, future::try_join_all};
use serde::{Serialize, de::DeserializeOwned};
use temporalio_client::{
    Memo, WorkflowExecutionStatus, WorkflowIdConflictPolicy, WorkflowStartOptions,
};
use temporalio_common::MemoValues;

use super::{Cluster, Kind, started, unhurried};
use crate::workflows::NoticeWorkflow;

const MEMO: &str = "notice";

/// A notice as it was found.
pub(crate) struct Notice {
    pub(crate) id: String,
    pub(crate) is_open: bool,
    run: String,
    memo: Memo,
}

impl Notice {
    fn new(id: &str, run: &str, status: WorkflowExecutionStatus, memo: Memo) -> Self {
        let is_open = status == WorkflowExecutionStatus::Running;
        Self { id: id.to_owned(), is_open, run: run.to_owned(), memo }
    }

    pub(crate) fn value<T: DeserializeOwned + 'static>(&self) -> Result<T> {
        let value = self.memo.get(MEMO).ok().flatten();
        value.context("it comes from another version of fleet-cluster; run the same one everywhere")
    }
}

impl Cluster {
    /// Posts a notice, unless one with this id is open.
    pub(crate) async fn post(&self, id: &str, value: &impl Serialize) -> Result<()> {
        self.start_notice(id, value, WorkflowIdConflictPolicy::UseExisting).await?;
        self.ring_for(id).await;
        Ok(())
    }

    /// Posts a notice in place of any that is open with this id.
    pub(crate) async fn replace(&self, id: &str, value: &impl Serialize) -> Result<()> {
        self.start_notice(id, value, WorkflowIdConflictPolicy::TerminateExisting).await
    }

    async fn start_notice(
        &self,
        id: &str,
        value: &impl Serialize,
        if_open: WorkflowIdConflictPolicy,
    ) -> Result<()> {
        let mut memo = MemoValues::new();
        memo.insert(MEMO, serde_json::to_value(value)?);
        let options = WorkflowStartOptions::new(&self.queue, id)
            .id_conflict_policy(if_open)
            .rpc_options(unhurried())
            .memo(memo);
        started(self.client.start_workflow(NoticeWorkflow::run, (), options.build()).await)
            .map(drop)
    }

    /// The latest notice with this id, open or not.
    pub(crate) async fn notice(&self, id: &str) -> Result<Option<Notice>> {
        Ok(self
            .describe(id)
            .await?
            .map(|found| Notice::new(id, found.run_id(), found.status(), found.memo())))
    }

    /// Whether a notice with this id is open. Unlike a listing, this is never out of date.
    pub(crate) async fn is_posted(&self, id: &str) -> Result<bool> {
        Ok(self.notice(id).await?.is_some_and(|notice| notice.is_open))
    }

    /// Closes this very notice, and not one that has been posted under its id since.
    pub(crate) async fn take_down(&self, notice: &Notice) -> Result<()> {
        self.terminate(&notice.id, Some(&notice.run)).await
    }

    /// The notices whose names start with `prefix`.
    pub(crate) async fn notices(
        &self,
        kind: Kind,
        prefix: &str,
        only_open: bool,
    ) -> Result<Vec<Notice>> {
        let listed = self.list(kind, prefix, only_open);
        listed
            .map_ok(|found| Notice::new(found.id(), found.run_id(), found.status(), found.memo()))
            .try_collect()
            .await
    }

    /// Has the workers take no more of a batch's jobs, whichever process submitted them.
    pub(crate) async fn close_lanes(&self, batch: &str) -> Result<()> {
        self.close_all(Kind::Lane, batch).await?;
        self.close_all(Kind::Wait, batch).await
    }

    /// Closes a batch's notices of one kind.
    pub(crate) async fn close_all(&self, kind: Kind, batch: &str) -> Result<()> {
        let notices = self.notices(kind, &format!("{batch}/"), true).await?;
        try_join_all(notices.iter().map(|notice| self.close(&notice.id))).await.map(drop)
    }
}
