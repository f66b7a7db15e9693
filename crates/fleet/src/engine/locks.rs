//! The working trees, conversations and cores that one job has to itself, over all processes.

use std::path::Path;

use fleet_process::{Host, Owner};

use super::{Engine, check_line::CORES};
use crate::{
    Result,
    ids::{HolderId, JobId},
    store::{Holders, Lock, Store},
};

/// How the name of a core's lock begins.
const CORE_PREFIX: &str = "core ";

pub(super) struct Locks {
    held: Vec<Lock>,
    /// The processes whose jobs this one runs inside.
    ancestors: Vec<Owner>,
}

impl Locks {
    pub(super) fn new(host: &Host) -> Self {
        Self { held: Vec::new(), ancestors: Owner::ancestors(host) }
    }

    pub(super) fn load(&mut self, store: &Store) -> Result<()> {
        self.held = store.locks()?;
        Ok(())
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = HolderId> {
        self.held.iter().map(|lock| lock.holder)
    }

    pub(super) fn forget(&mut self, holder: HolderId) {
        self.held.retain(|lock| lock.holder != holder);
    }

    pub(super) fn is_nested(&self) -> bool {
        !self.ancestors.is_empty()
    }

    /// Whether `holder` runs a job that this process is inside of. It waits for this process, so
    /// what it holds must not stand in the way.
    pub(super) fn is_ancestor(&self, holder: HolderId) -> bool {
        self.ancestors.contains(&Holders::owner(holder))
    }
}

impl Engine {
    /// Whether a job other than `job` holds the lock `name`, or one on a folder above or below it.
    pub(super) fn is_locked(&self, name: &str, job: JobId) -> bool {
        self.locks.held.iter().any(|lock| {
            let is_own = lock.job == job && lock.holder == self.presence.id();
            let overlaps =
                Path::new(&lock.name).starts_with(name) || Path::new(name).starts_with(&lock.name);
            overlaps && !is_own && !self.locks.is_ancestor(lock.holder)
        })
    }

    pub(super) fn is_held_by_suspended_fleet(&self, name: &str) -> bool {
        let is_frozen =
            |lock: &Lock| self.accounts.iter().any(|it| it.is_frozen(lock.holder.as_owner()));
        self.locks.held.iter().any(|lock| lock.name == name && is_frozen(lock))
    }

    /// Takes the lock `name` for `job`, and says whether it was free.
    pub(super) fn try_lock(&mut self, name: &str, job: JobId) -> Result<bool> {
        if self.is_locked(name, job) {
            return Ok(false);
        }
        let lock = Lock { name: name.to_owned(), job, holder: self.presence.id() };
        if !self.locks.held.contains(&lock) {
            self.store.insert_lock(&lock)?;
            self.locks.held.push(lock);
        }
        Ok(true)
    }

    /// Locks any one of the machine's cores for `owner`, and says whether one was free.
    pub(super) fn lock_core(&mut self, owner: JobId) -> Result<bool> {
        for core in 0..*CORES {
            if self.try_lock(&format!("{CORE_PREFIX}{core}"), owner)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives up every core that this fleet has.
    pub(super) fn unlock_cores(&mut self) -> Result<()> {
        let own = self.locks.held.iter().filter(|lock| lock.holder == self.presence.id());
        let cores = own.filter(|lock| lock.name.starts_with(CORE_PREFIX));
        for owner in Vec::from_iter(cores.map(|lock| lock.job)) {
            self.unlock(owner)?;
        }
        Ok(())
    }

    pub(super) fn unlock(&mut self, job: JobId) -> Result<()> {
        let holder = self.presence.id();
        let count = self.locks.held.len();
        self.locks.held.retain(|lock| lock.job != job || lock.holder != holder);
        if self.locks.held.len() < count {
            self.store.delete_locks(job, holder)?;
        }
        Ok(())
    }
}
