//! A job's work as a patch.

use fleet_core::{Hint, Workspace};

use super::Fleet;
use crate::{Error, Result, error::refuse, workspace::merging::Merger};

impl Fleet {
    /// What a `worktree` job's conversation has changed, as a patch. It leaves out the work of other
    /// jobs that it began from or was moved onto.
    pub async fn diff(&self, job: &str) -> Result<String> {
        let job = job.to_owned();
        let (named, thread, spec) = self
            .read(move |store, _| {
                let named = store.job(store.find_job(&job)?)?;
                let thread = store.thread(named.root.unwrap_or(named.seq))?;
                Ok((named.id, thread, store.spec(named.spec)?))
            })
            .await?;
        let mut records = thread.into_iter().map(|job| job.record);
        let latest = records.rfind(|record| record.worktree.is_some()).unwrap_or_default();
        let Some(worktree) = &latest.worktree else {
            if spec.workspace() == Workspace::Worktree {
                refuse!(NotFound, "job {named} has not worked in a checkout here");
            }
            refuse!(
                Input(Hint::Workspace(Workspace::Worktree)),
                "job {named} has no branch of its own"
            );
        };
        let patch = async {
            Merger::open(&self.setup().host, &worktree.origin).await?.patch(worktree).await
        };
        match patch.await.map_err(Error::refused_by_git)? {
            Some(patch) => Ok(patch),
            None if !latest.has_changed_files() => Ok(String::new()),
            None => refuse!(NotFound, "job {named}'s branch, {}, is not there", worktree.branch),
        }
    }
}
