//! Stops and continues every tree of this process.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{self, Pid, Signal};

use super::census;
use crate::mark::Owner;

pub(crate) const CAN_FREEZE: bool = true;

/// The leaders of the live trees. macOS hides the marks of its own programs, but not their group.
static LEADERS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub(super) fn add_group(leader: Pid) {
    leaders().push(leader);
}

pub(super) fn remove_group(leader: Pid) {
    leaders().retain(|&other| other != leader);
}

/// Parents stop first and go on last, or a shell would take its stopped command for a finished one.
pub(crate) fn freeze_all() {
    signal_groups(Signal::STOP);
    let mut stopped = HashSet::new();
    // A process may fork between being found and being stopped.
    for _ in 0..super::ROUNDS {
        let mut found = census::marked(Owner::current(), None, None);
        found.retain(|&pid| stopped.insert(pid));
        if found.is_empty() {
            return;
        }
        for pid in found {
            let _ = process::kill_process(pid, Signal::STOP);
        }
    }
}

pub(crate) fn thaw_all() {
    // They are looked for again, since an id may have passed to a stranger.
    for pid in census::marked(Owner::current(), None, None).into_iter().rev() {
        let _ = process::kill_process(pid, Signal::CONT);
    }
    signal_groups(Signal::CONT);
}

fn signal_groups(signal: Signal) {
    for &leader in leaders().iter() {
        let _ = process::kill_process_group(leader, signal);
    }
}

fn leaders() -> MutexGuard<'static, Vec<Pid>> {
    LEADERS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn is_suspended(pid: u32) -> bool {
    Pid::from_raw(pid.cast_signed()).is_some_and(census::is_stopped)
}

pub(crate) fn wake(pid: u32) -> bool {
    let stopped = Pid::from_raw(pid.cast_signed()).filter(|&pid| census::is_stopped(pid));
    stopped.is_some_and(|pid| rustix::process::kill_process(pid, Signal::CONT).is_ok())
}

pub(crate) fn suspend(pid: u32) {
    if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
        // It may have ended.
        let _ = rustix::process::kill_process(pid, Signal::TSTP);
    }
}
