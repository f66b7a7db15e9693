//! Deleting old jobs.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::Fleet;
use crate::{
    Result,
    store::{Holders, Store},
};

/// What [`Fleet::prune`] did.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many jobs were deleted.
    pub jobs: usize,
    /// The branches whose jobs were kept, because they hold work that is nowhere else.
    pub unmerged: Vec<String>,
}

/// Finds the jobs that can go as of a time, each with whether it had a worktree.
type Choose = fn(&Store, Timestamp, &Holders) -> Result<Vec<(i64, bool)>>;

impl Fleet {
    /// Deletes the jobs that ended longer ago than `age`, with their worktrees. It keeps what is
    /// unfinished, and any job whose worktree or branch holds work that is nowhere else, each with
    /// the rest of its batch.
    pub async fn prune(&self, age: Duration) -> Result<Pruned> {
        self.delete(age, |store, cutoff, _| store.old_jobs(cutoff)).await
    }

    /// As [`prune`](Self::prune), but it also deletes the unfinished jobs and batches that nothing
    /// is running, if no attempt of theirs began or ended within `age`. They cannot be continued.
    pub async fn prune_unfinished(&self, age: Duration) -> Result<Pruned> {
        self.delete(age, Store::idle_jobs).await
    }

    async fn delete(&self, age: Duration, choose: Choose) -> Result<Pruned> {
        let host = &self.setup().host;
        let cutoff = host.now().checked_sub(age).unwrap_or(Timestamp::MIN);
        let (mut kept, mut unmerged) = (HashSet::new(), Vec::new());
        let old = self.read(move |store, holders| choose(store, cutoff, holders)).await?;
        for (seq, _) in old.into_iter().filter(|(_, had_worktree)| *had_worktree) {
            let row = self.read(move |store, _| store.job(seq)).await?;
            let Some(worktree) = row.record.worktree else { continue };
            if !worktree.remove(host).await.unwrap_or(false) {
                kept.insert(seq);
                unmerged.push(worktree.branch);
            }
        }
        unmerged.sort();
        unmerged.dedup();
        self.mailbox()
            .call(move |dispatcher| {
                let (store, holders) = (&dispatcher.board.store, &dispatcher.board.holders);
                let old = choose(store, cutoff, holders)?.into_iter().map(|(seq, _)| seq);
                let old =
                    store.whole_batches(&Vec::from_iter(old.filter(|seq| !kept.contains(seq))))?;
                old.iter().try_for_each(|seq| store.delete_job(*seq))?;
                store.sweep().map(|()| Pruned { jobs: old.len(), unmerged })
            })
            .await
    }
}
