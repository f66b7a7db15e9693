//! A child and all its descendants, which each system keeps track of in its own way.

mod sweep;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::collections::BTreeSet;

use sweep::Sweep;
pub use sweep::{UntilKilled, kills_finished};
pub(crate) use system::{
    CAN_FREEZE, Tree, freeze_all, is_suspended, prepare, set_apart, suspend, thaw_all, wake,
};

use crate::mark::{Mark, Owner};

impl Owner {
    /// Kills all that a dead owner left running. It blocks until they are dead.
    pub fn kill_orphans(self) {
        system::kill_marked(self, None);
    }
}

impl Mark {
    /// Kills every process that carries the label, in the background: see [`kills_finished`].
    pub fn kill(self) {
        Sweep::begin(move || system::kill_marked(Owner::current(), Some(self)));
    }

    /// The ids of the processes that carry the label, where the system can tell.
    pub async fn carriers(self) -> Option<BTreeSet<i32>> {
        tokio::task::spawn_blocking(move || system::carriers(self)).await.ok()?
    }
}
