//! Deleting old jobs.

use std::{collections::HashSet, time::Duration};

use fleet_process::Host;
use jiff::Timestamp;
use serde::Serialize;

use super::Fleet;
use crate::{
    Result, blocking,
    ids::JobId,
    setup,
    store::{Holders, Store},
    workspace::{Worktree, pool},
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
type Choose = fn(&Store, Timestamp, &Holders) -> Result<Vec<(JobId, bool)>>;

const FINISHED: Choose = |store, cutoff, _| store.old_jobs(cutoff);
const IDLE: Choose = Store::idle_jobs;

#[derive(Clone, Copy)]
enum Removal {
    /// The rows' space is left to be used again.
    Delete,
    /// The whole store is rebuilt without them, which holds up every fleet.
    Erase,
}

impl Fleet {
    /// Deletes the jobs that ended longer ago than `age`, with their branches, the usage of leases
    /// and the package caches as old, and every idle checkout. It keeps what is unfinished, and any
    /// job whose branch or set-aside files hold work that is nowhere else, with the rest of its batch.
    ///
    /// Their prompts and answers are erased from the store's files, which shrink. On a full disk
    /// that can only be done while no fleet is open, with [`Builder::prune`](crate::Builder::prune).
    pub async fn prune(&self, age: Duration) -> Result<Pruned> {
        erase_finished(&self.setup().host, age).await
    }

    /// As [`prune`](Self::prune), but it also deletes the unfinished jobs and batches that nothing
    /// is running, if no attempt of theirs began or ended within `age`. They cannot be continued.
    pub async fn prune_unfinished(&self, age: Duration) -> Result<Pruned> {
        erase_idle(&self.setup().host, age).await
    }
}

pub(super) async fn erase_finished(host: &Host, age: Duration) -> Result<Pruned> {
    prune(host, age, FINISHED, Removal::Erase).await
}

pub(super) async fn erase_idle(host: &Host, age: Duration) -> Result<Pruned> {
    prune(host, age, IDLE, Removal::Erase).await
}

/// As [`Fleet::prune`], without rebuilding the store.
pub(super) async fn delete_finished(host: &Host, age: Duration) -> Result<Pruned> {
    prune(host, age, FINISHED, Removal::Delete).await
}

async fn prune(host: &Host, age: Duration, choose: Choose, removal: Removal) -> Result<Pruned> {
    let cutoff = host.now().checked_sub(age).unwrap_or(Timestamp::MIN);
    // First, since work that a dead fleet left in one goes to its branch.
    let idle_for = match removal {
        Removal::Delete => pool::IDLE_LIMIT,
        Removal::Erase => Duration::ZERO,
    };
    pool::remove_idle(host, idle_for).await;
    let (mut kept, mut unmerged) = (HashSet::new(), Vec::new());
    let its_host = host.clone();
    for (seq, worktree) in blocking(move || old_worktrees(&its_host, cutoff, choose)).await? {
        if !pool::remove_branch(host, &worktree).await.unwrap_or(false) {
            kept.insert(seq);
            unmerged.push(worktree.branch);
        }
    }
    unmerged.sort();
    unmerged.dedup();
    let its_host = host.clone();
    let jobs = blocking(move || remove_jobs(&its_host, cutoff, choose, &kept, removal)).await?;
    let its_host = host.clone();
    blocking(move || setup::remove_unused(&its_host, age)).await;
    Ok(Pruned { jobs, unmerged })
}

/// The worktree of each job that can go and that had one.
fn old_worktrees(host: &Host, cutoff: Timestamp, choose: Choose) -> Result<Vec<(JobId, Worktree)>> {
    let store = Store::open_to_prune(host)?;
    let mut worktrees = Vec::new();
    for (seq, had_worktree) in choose(&store, cutoff, &Holders::open(host)?)? {
        if had_worktree && let Some(worktree) = store.job(seq)?.record.worktree {
            worktrees.push((seq, worktree));
        }
    }
    Ok(worktrees)
}

/// Chooses again, since a job may have been resumed meanwhile, and counts the jobs that went.
fn remove_jobs(
    host: &Host,
    cutoff: Timestamp,
    choose: Choose,
    kept: &HashSet<JobId>,
    removal: Removal,
) -> Result<usize> {
    fleet_vendors::erase_abandoned_logs(host);
    let holders = Holders::open(host)?;
    let delete = |store: &Store| {
        let old = choose(store, cutoff, &holders)?.into_iter().map(|(seq, _)| seq);
        let old: Vec<JobId> = old.filter(|seq| !kept.contains(seq)).collect();
        let going = store.whole_batches(&old)?;
        for seq in &going {
            store.delete_job(*seq)?;
        }
        store.delete_leases(cutoff)?;
        store.sweep()?;
        store.delete_readings(cutoff)?;
        Ok(going.len())
    };
    match removal {
        Removal::Delete => Store::open(host)?.in_transaction(delete),
        Removal::Erase => Store::erase(host, delete),
    }
}
