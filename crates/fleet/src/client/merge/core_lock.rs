//! Holds a merge's check to the limit that jobs' checks have: one for each core, over all fleets.

use crate::{Fleet, Result, client::Pause, engine::Command, ids::JobId};

/// One core, until this is dropped.
pub(super) struct CoreLock<'a> {
    fleet: &'a Fleet,
    owner: JobId,
}

impl<'a> CoreLock<'a> {
    /// Waits for a core. Calls `on_wait` if none is free at first.
    pub(super) async fn take(fleet: &'a Fleet, on_wait: impl FnOnce()) -> Result<Self> {
        // It is made first, so that the core is given back even if this future is dropped.
        let lock = Self { fleet, owner: JobId::of_no_job() };
        let ask = || fleet.engine().ask(|reply| Command::LockCore { owner: lock.owner, reply });
        if !ask().await? {
            on_wait();
            let mut pause = Pause::default();
            while !ask().await? {
                pause.wait().await;
            }
        }
        Ok(lock)
    }
}

impl Drop for CoreLock<'_> {
    fn drop(&mut self) {
        self.fleet.engine().send(Command::Unlock { owner: self.owner });
    }
}
