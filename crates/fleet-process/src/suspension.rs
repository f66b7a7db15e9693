//! Stopping every child for a while, as for Ctrl-Z, and deadlines that leave that while out.
//!
//! Whatever judges a child by how long it takes uses the [`Instant`], [`sleep`] and [`timeout`]
//! of this module.

pub use crate::clock::{Elapsed, Instant, sleep, timeout};
use crate::{clock, tree};

/// Keeps this process's children stopped. They go on when the last of these is dropped.
#[must_use = "dropping it lets the children go on"]
#[derive(Debug)]
pub struct Frozen(());

/// Stops every child of this process, with all its descendants, and the clock with them.
///
/// A [`Process`](crate::Process) that is asked for meanwhile waits to start. Frozen children still
/// die if this process is killed. It blocks while it looks through the system's processes, as does
/// dropping the result. On Windows it does nothing.
pub fn freeze() -> Frozen {
    if tree::CAN_FREEZE {
        clock::stop(tree::freeze_all);
    }
    Frozen(())
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if tree::CAN_FREEZE {
            clock::resume(tree::thaw_all);
        }
    }
}

/// Whether another process is suspended. It may block.
pub fn is_suspended(pid: u32) -> bool {
    tree::is_suspended(pid)
}

/// Has another process go on if it is suspended, and says whether it was. It may block.
pub fn wake(pid: u32) -> bool {
    tree::wake(pid)
}

/// Does to another process what Ctrl-Z would.
pub fn suspend(pid: u32) {
    tree::suspend(pid);
}
