//! A child and its descendants on Windows: a job object, which the system empties when its last
//! handle closes, even if this process is killed.

use std::{collections::BTreeSet, io, os::windows::process::ExitStatusExt, process::ExitStatus};

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

use crate::mark::{Mark, Owner};

pub(crate) struct Tree {
    child: Box<dyn ChildWrapper>,
    mark: Mark,
}

impl Tree {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        let mark = Mark::unused();
        let (name, value) = mark.variable();
        command.env(name, value);
        let mut command = CommandWrap::from(command);
        // A new group ignores the console's Ctrl-C, so that fleet decides how it stops.
        command.wrap(CreationFlags(CREATE_NEW_PROCESS_GROUP));
        let child = command.wrap(KillOnDrop).wrap(JobObject).spawn()?;
        Ok(Self { child, mark })
    }

    pub(crate) fn mark(&self) -> Mark {
        self.mark
    }

    pub(crate) fn pipes(
        &mut self,
    ) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdin().take(), self.child.stdout().take(), self.child.stderr().take())
    }

    /// Waits for the leader, then kills the rest. It is cancel-safe.
    pub(crate) async fn wait(&mut self) -> ExitStatus {
        let status = self.child.inner_mut().wait().await.unwrap_or(ExitStatus::from_raw(1));
        self.terminate();
        status
    }

    /// Windows has no polite signal for a program without a console of its own.
    pub(crate) fn terminate(&mut self) {
        let _ = self.child.start_kill();
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.terminate();
    }
}

/// Keeps the console's Ctrl-C away from a child that is in no [`Tree`].
pub(crate) fn set_apart(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

/// A job object needs no watchdog.
pub(crate) fn prepare() {}

/// Nothing escapes a job object, so there is nothing to look for.
pub(super) fn kill_marked(_owner: Owner, _mark: Option<Mark>) {}

pub(super) fn carriers(_mark: Mark) -> Option<BTreeSet<i32>> {
    None
}

/// Windows has no Ctrl-Z, and no documented way to stop a process.
pub(crate) const CAN_FREEZE: bool = false;

pub(crate) fn freeze_all() {}

pub(crate) fn thaw_all() {}

pub(crate) fn wake(_pid: u32) -> bool {
    false
}

pub(crate) fn suspend(_pid: u32) {}

pub(crate) fn is_suspended(_pid: u32) -> bool {
    false
}
