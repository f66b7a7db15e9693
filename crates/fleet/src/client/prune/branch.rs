//! Whether a job's branch goes with it.

use fleet_core::Failure;
use fleet_process::Host;

use crate::{
    Result,
    ids::JobId,
    store::{Merged, Store},
    workspace::{Worktree, merging::Merger, pool},
};

pub(super) struct Branch {
    pub(super) job: JobId,
    pub(super) worktree: Worktree,
    /// What merges have taken from it, each with the branch that it went to.
    merged: Vec<(String, Merged)>,
}

pub(super) enum Fate {
    Removed,
    /// There was no branch, and nothing else of the job's is left.
    Absent,
    /// It holds work that is nowhere else, or is in use.
    Kept,
}

impl Branch {
    pub(super) fn of(store: &Store, job: JobId) -> Result<Option<Self>> {
        let row = store.job(job)?;
        let Some(worktree) = row.record.worktree else { return Ok(None) };
        let records = store.row_records(row.root.unwrap_or(job))?.into_iter();
        let merged = records.filter_map(|(target, record)| Some((target, record.merged?)));
        Ok(Some(Self { job, worktree, merged: merged.collect() }))
    }

    pub(super) async fn remove(self, host: &Host, discard: bool, dry_run: bool) -> Fate {
        self.try_remove(host, discard, dry_run).await.unwrap_or(Fate::Kept)
    }

    async fn try_remove(
        mut self,
        host: &Host,
        discard: bool,
        dry_run: bool,
    ) -> Result<Fate, Failure> {
        if !dry_run {
            pool::save_work(host, &self.worktree).await?;
        }
        let has_branch = pool::has_branch(host, &self.worktree).await;
        if has_branch && !discard {
            self.leave_out_merged_work(host).await?;
        }
        let goes = if dry_run {
            pool::would_remove_branch(host, &self.worktree, discard).await?
        } else if discard {
            pool::discard_branch(host, &self.worktree).await?
        } else {
            pool::remove_branch(host, &self.worktree).await?
        };
        Ok(match (goes, has_branch) {
            (true, true) => Fate::Removed,
            (true, false) => Fate::Absent,
            (false, _) => Fate::Kept,
        })
    }

    /// A merge lands a change as another commit. While that commit is kept, the work that only this
    /// branch has begins where the merge left off.
    async fn leave_out_merged_work(&mut self, host: &Host) -> Result<(), Failure> {
        if self.merged.is_empty() {
            return Ok(());
        }
        let git = Merger::open(host, &self.worktree.origin).await?;
        let tip = git.tip(&self.worktree.branch).await;
        for (target, Merged { source, commit }) in &self.merged {
            if tip.as_ref() == Some(source) && git.is_kept(commit, target).await {
                self.worktree.base.clone_from(source);
            }
        }
        Ok(())
    }
}
