//! A child and its descendants on Unix: a process group, and a mark for those that leave it.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod census;
mod watchdog;

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Once, time::Duration};

use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use crate::mark::{Mark, Owner};

pub(crate) struct Tree {
    child: Child,
    leader: Pid,
    mark: Mark,
    born: std::time::Instant,
    /// Present until the tree has been killed.
    watch: Option<watchdog::Watch>,
}

impl Tree {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        raise_descriptor_limit();
        let mark = Mark::unused();
        let (name, value) = mark.variable();
        let watch = watchdog::Watch::begin()?;
        let born = std::time::Instant::now();
        // Its own group keeps the terminal's Ctrl-C away, so that fleet decides how it stops.
        let child = command.env(name, value).process_group(0).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let leader = leader.expect("a child has an id until it is waited for");
        census::brand(leader, mark);
        Ok(Self { child, leader, mark, born, watch: Some(watch) })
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
        status
    }

    pub(crate) fn terminate(&mut self) {
        if self.watch.is_some() {
            let _ = process::kill_process(self.leader, Signal::TERM);
        }
    }

    fn kill(&mut self) {
        let Some(_watch) = self.watch.take() else { return };
        let since = Some((self.leader, self.born.elapsed()));
        let find = || census::marked(Owner::current(), Some(self.mark), since);
        // Look first: some descendants are known only by a parent that is about to die.
        let found = find();
        let _ = process::kill_process_group(self.leader, Signal::KILL);
        kill_until_gone(found, find);
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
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

/// Kills, and looks again, since a process may fork between being found and being killed.
fn kill_until_gone(mut found: Vec<Pid>, find: impl Fn() -> Vec<Pid>) {
    const ROUNDS: u32 = 100;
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
