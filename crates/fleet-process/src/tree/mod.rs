//! A child and all its descendants, which each system keeps track of in its own way.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(crate) use system::{Tree, prepare};

use crate::mark::{Mark, Owner};

impl Owner {
    /// Kills all that a dead owner left running.
    pub fn kill_orphans(self) {
        system::kill_marked(self, None);
    }
}

impl Mark {
    /// Kills every process that carries the label.
    pub fn kill(self) {
        system::kill_marked(Owner::current(), Some(self));
    }
}
