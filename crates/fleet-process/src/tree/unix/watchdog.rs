//! A shell that outlives this process just long enough to kill what it left running.
//!
//! It reads a pipe that only this process can write to, so it wakes however this process ends. It
//! is a script because a library cannot count on any program of its own being installed.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{Mutex, PoisonError},
};

use crate::mark::Owner;

static WATCHDOG: Mutex<Watchdog> =
    Mutex::new(Watchdog { shell: None, trees: 0, groups: Vec::new() });

struct Watchdog {
    shell: Option<Child>,
    trees: usize,
    /// The process groups that the shell was last told of.
    groups: Vec<i32>,
}

impl Watchdog {
    fn tell(&mut self, state: &[u8]) -> io::Result<()> {
        let pipe = self.shell.as_mut().and_then(|shell| shell.stdin.as_mut());
        pipe.ok_or(io::ErrorKind::NotConnected)?.write_all(state)
    }

    fn is_alive(&mut self) -> bool {
        self.shell.as_mut().is_some_and(|shell| matches!(shell.try_wait(), Ok(None)))
    }
}

/// Keeps the watchdog armed while a tree is alive.
pub(super) struct Watch(());

impl Watch {
    pub(super) fn begin() -> io::Result<Self> {
        let mut watchdog = WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner);
        let restarted = !watchdog.is_alive();
        if restarted {
            watchdog.shell = Some(spawn()?);
            watchdog.groups.clear();
        }
        if restarted || watchdog.trees == 0 {
            watchdog.tell(b"armed\n")?;
        }
        watchdog.trees += 1;
        Ok(Self(()))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchdog = WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner);
        watchdog.trees -= 1;
        if watchdog.trees == 0 {
            // If the shell has died, the next tree starts another.
            let _ = watchdog.tell(b"\n");
        }
    }
}

/// Names the process groups that are to be killed too, in place of those named before.
#[cfg(not(target_os = "linux"))]
pub(super) fn tell_groups(groups: Vec<i32>) {
    let mut watchdog = WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner);
    if watchdog.groups != groups {
        let ids = Vec::from_iter(groups.iter().map(i32::to_string)).join(" ");
        let now = jiff::Timestamp::now().as_second();
        // If the shell has died, the next tree starts another.
        let _ = watchdog.tell(format!("groups {now} {ids}\n").as_bytes());
        watchdog.groups = groups;
    }
}

fn spawn() -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", "eval \"$SCRIPT\"", "watchdog", &Owner::current().to_string()])
        .env_clear()
        // In the environment and not in argv, where it would fill every listing of processes.
        .env("SCRIPT", include_str!("watchdog.sh"))
        .env("SELECTION", include_str!("watchdog.awk"))
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot start /bin/sh as a watchdog: {error}")))
}
