//! A child and its descendants on Unix: a process group, and a mark for those that leave it.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd/mod.rs")]
mod census;
mod freezer;
#[cfg(any(test, not(target_os = "linux")))]
mod lineage;
#[cfg(test)]
mod tests;
mod watchdog;

use std::{
    collections::BTreeSet, io, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Once,
    time::Duration,
};

pub(crate) use freezer::{CAN_FREEZE, freeze_all, is_suspended, suspend, thaw_all, wake};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::sweep::Sweep;
use crate::mark::{Mark, Owner};

/// How often to look again for processes that keep forking.
const ROUNDS: u32 = 100;

pub(crate) struct Tree {
    child: Child,
    leader: Pid,
    mark: Mark,
    born: std::time::Instant,
    /// Present until the tree has been killed.
    watch: Option<watchdog::Watch>,
    /// Present from then on.
    sweep: Option<Sweep>,
}

impl Tree {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        raise_descriptor_limit();
        let mark = Mark::unused();
        let (name, value) = mark.variable();
        let watch = watchdog::Watch::begin()?;
        let born = std::time::Instant::now();
        set_apart(&mut command);
        let child = command.env(name, value).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let leader = leader.expect("a child has an id until it is waited for");
        census::brand(leader, mark);
        freezer::add_group(leader);
        Ok(Self { child, leader, mark, born, watch: Some(watch), sweep: None })
    }

    pub(crate) fn mark(&self) -> Mark {
        self.mark
    }

    pub(crate) fn pipes(
        &mut self,
    ) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take())
    }

    /// Waits for the leader, then kills the rest. It is cancel-safe.
    pub(crate) async fn wait(&mut self) -> ExitStatus {
        // Waiting fails only when something else in this process reaped the child.
        let status = self.child.wait().await.unwrap_or(ExitStatus::from_raw(1 << 8));
        self.kill();
        if let Some(sweep) = self.sweep {
            sweep.finished().await;
        }
        status
    }

    pub(crate) fn terminate(&mut self) {
        if self.watch.is_some() {
            let _ = process::kill_process(self.leader, Signal::TERM);
        }
    }

    /// Halts the group at once, and leaves the search for those outside it to the background.
    fn kill(&mut self) {
        let Some(watch) = self.watch.take() else { return };
        let Self { leader, mark, born, .. } = *self;
        freezer::remove_group(leader);
        let signal = if census::NEEDS_PARENTS { Signal::STOP } else { Signal::KILL };
        let _ = process::kill_process_group(leader, signal);
        self.sweep = Some(Sweep::begin(move || {
            let since = Some((leader, born.elapsed()));
            let find = || census::marked(Owner::current(), Some(mark), since);
            let found = find();
            if census::NEEDS_PARENTS {
                let _ = process::kill_process_group(leader, Signal::KILL);
            }
            kill_until_gone(found, find);
            census::forget(mark);
            // Had this process ended sooner, the watchdog would have done the rest.
            drop(watch);
        }));
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Its own group keeps the terminal's Ctrl-C away from a child, so that fleet decides how it stops.
pub(crate) fn set_apart(command: &mut Command) {
    command.process_group(0);
}

/// Starts the watchdog. If that fails, the first child's start says so.
pub(crate) fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| drop(watchdog::Watch::begin()));
}

pub(super) fn kill_marked(owner: Owner, mark: Option<Mark>) {
    let find = || census::marked(owner, mark, None);
    kill_until_gone(find(), find);
}

pub(super) fn carriers(mark: Mark) -> Option<BTreeSet<i32>> {
    let found = census::marked(Owner::current(), Some(mark), None);
    Some(found.into_iter().map(Pid::as_raw_pid).collect())
}

/// Kills, and looks again, since a process may fork between being found and being killed.
fn kill_until_gone(mut found: Vec<Pid>, find: impl Fn() -> Vec<Pid>) {
    for round in 0..ROUNDS {
        found.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
        if found.is_empty() {
            return;
        }
        std::thread::sleep(Duration::from_micros(50) * round);
        found = find();
    }
}

/// Each child takes four descriptors, and macOS starts programs with room for 256.
fn raise_descriptor_limit() {
    /// The most that macOS grants whatever its hard limit says.
    const WANTED: u64 = 10_240;
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
        if current.is_some_and(|current| current < wanted) {
            let _ = process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
        }
    });
}
