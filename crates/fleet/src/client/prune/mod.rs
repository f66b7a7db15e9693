//! Deleting old jobs.

mod branch;
mod named;

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use branch::{Branch, Fate};
use fleet_process::Host;
use jiff::Timestamp;
use named::named;
use serde::Serialize;

use super::Fleet;
use crate::{
    Result, blocking,
    error::refuse,
    ids::JobId,
    setup,
    store::{Holders, Store},
    workspace::pool,
};

/// What [`Fleet::prune`] did.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many jobs were deleted.
    pub jobs: usize,
    /// The branches whose jobs were kept, because they hold work that is nowhere else.
    pub unmerged: Vec<String>,
    /// The ids of the jobs that were deleted. They are listed only for a dry run, or for one id.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// The branches that were deleted, listed in the same cases.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<String>,
}

/// What to prune, and how.
#[derive(Clone, Debug)]
pub struct Prune {
    scope: Scope,
    unfinished: bool,
    discard: bool,
    dry_run: bool,
}

#[derive(Clone, Debug)]
enum Scope {
    OlderThan(Duration),
    Only(String),
}

impl Prune {
    /// The jobs that ended longer ago than `age`, as for [`Fleet::prune`].
    pub fn older_than(age: Duration) -> Self {
        Self { scope: Scope::OlderThan(age), unfinished: false, discard: false, dry_run: false }
    }

    /// One batch, by its name or id, or else one job with the rest of its conversation. Of a job
    /// that is a row of a batch only the branch goes, since a batch is kept or deleted whole.
    pub fn only(id: impl Into<String>) -> Self {
        Self { scope: Scope::Only(id.into()), ..Self::older_than(Duration::ZERO) }
    }

    /// Takes unfinished jobs too, if nothing is running them.
    pub fn unfinished(self, unfinished: bool) -> Self {
        Self { unfinished, ..self }
    }

    /// Takes unfinished jobs, unmerged branches and set-aside files too, whose work is then lost.
    /// It is refused except with [`only`](Self::only).
    pub fn discard(self, discard: bool) -> Self {
        Self { discard, ..self }
    }

    /// Deletes nothing, and says what would go.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(super) async fn carry_out(self, host: &Host) -> Result<Pruned> {
        if self.discard && matches!(self.scope, Scope::OlderThan(_)) {
            refuse!("work is discarded only for one batch or job; give its id");
        }
        prune(host, self, Removal::Erase).await
    }

    /// The jobs that can go, each with whether it had a worktree.
    fn choose(&self, store: &Store, host: &Host, cutoff: Timestamp) -> Result<Vec<(JobId, bool)>> {
        let holders = Holders::open(host)?;
        match &self.scope {
            Scope::OlderThan(_) if self.unfinished => store.idle_jobs(cutoff, &holders),
            Scope::OlderThan(_) => store.old_jobs(cutoff),
            Scope::Only(id) => named(store, host, &holders, id, self.unfinished || self.discard),
        }
    }
}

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

    /// Prunes one batch or job, or only says what would go.
    pub async fn prune_with(&self, prune: Prune) -> Result<Pruned> {
        prune.carry_out(&self.setup().host).await
    }
}

pub(super) async fn erase_finished(host: &Host, age: Duration) -> Result<Pruned> {
    Prune::older_than(age).carry_out(host).await
}

pub(super) async fn erase_idle(host: &Host, age: Duration) -> Result<Pruned> {
    Prune::older_than(age).unfinished(true).carry_out(host).await
}

/// As [`Fleet::prune`], without rebuilding the store.
pub(super) async fn delete_finished(host: &Host, age: Duration) -> Result<Pruned> {
    prune(host, Prune::older_than(age), Removal::Delete).await
}

async fn prune(host: &Host, prune: Prune, removal: Removal) -> Result<Pruned> {
    let mut cutoff = Timestamp::MIN;
    if let Scope::OlderThan(age) = prune.scope {
        cutoff = host.now().checked_sub(age).unwrap_or(Timestamp::MIN);
        // First, since work that a dead fleet left in one goes to its branch.
        match removal {
            _ if prune.dry_run => {}
            Removal::Delete => pool::remove_idle(host, pool::IDLE_LIMIT).await,
            Removal::Erase => pool::remove_idle(host, Duration::ZERO).await,
        }
    }
    let mut kept = HashSet::new();
    let mut unmerged = BTreeSet::new();
    let mut gone = BTreeSet::new();
    let its_host = host.clone();
    let its_prune = prune.clone();
    for branch in blocking(move || branches(&its_host, &its_prune, cutoff)).await? {
        let job = branch.job;
        let name = branch.worktree.branch.clone();
        match branch.remove(host, prune.discard, prune.dry_run).await {
            Fate::Absent => {}
            Fate::Removed => _ = gone.insert(name),
            Fate::Kept => {
                kept.insert(job);
                unmerged.insert(name);
            }
        }
    }
    let mut caches_unused_for = None;
    if let (Scope::OlderThan(age), false) = (&prune.scope, prune.dry_run) {
        caches_unused_for = Some(*age);
    }
    let is_listed = prune.dry_run || matches!(prune.scope, Scope::Only(_));
    let its_host = host.clone();
    let going = blocking(move || remove_jobs(&its_host, &prune, cutoff, &kept, removal)).await?;
    if let Some(age) = caches_unused_for {
        let its_host = host.clone();
        blocking(move || setup::remove_unused(&its_host, age)).await;
    }
    let mut pruned =
        Pruned { jobs: going.len(), unmerged: Vec::from_iter(unmerged), ..Pruned::default() };
    if is_listed {
        pruned.ids = going;
        pruned.branches = Vec::from_iter(gone);
    }
    Ok(pruned)
}

/// The branch of each job that can go and that had one.
fn branches(host: &Host, prune: &Prune, cutoff: Timestamp) -> Result<Vec<Branch>> {
    let store = Store::open_to_prune(host)?;
    let mut branches = Vec::new();
    for (seq, had_worktree) in prune.choose(&store, host, cutoff)? {
        if had_worktree {
            branches.extend(Branch::of(&store, seq)?);
        }
    }
    Ok(branches)
}

/// Chooses again, since a job may have been resumed meanwhile, and gives the ids of those that went.
fn remove_jobs(
    host: &Host,
    prune: &Prune,
    cutoff: Timestamp,
    kept: &HashSet<JobId>,
    removal: Removal,
) -> Result<Vec<String>> {
    let choose = |store: &Store| {
        let old = prune.choose(store, host, cutoff)?.into_iter().map(|(seq, _)| seq);
        let old: Vec<JobId> = old.filter(|seq| !kept.contains(seq)).collect();
        store.whole_batches(&old)
    };
    if prune.dry_run {
        let store = Store::open_to_prune(host)?;
        return store.ids_of(&choose(&store)?);
    }
    fleet_vendors::erase_abandoned_logs(host);
    let delete = |store: &Store| {
        let going = choose(store)?;
        let ids = store.ids_of(&going)?;
        store.delete_jobs(&going)?;
        store.delete_leases(cutoff)?;
        store.sweep()?;
        store.delete_readings(cutoff)?;
        Ok(ids)
    };
    match removal {
        Removal::Delete => Store::open(host)?.in_transaction(delete),
        Removal::Erase => Store::erase(host, delete),
    }
}
