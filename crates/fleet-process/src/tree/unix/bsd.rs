//! Finds marked processes on macOS and the BSDs.

use std::{collections::HashSet, time::Duration};

use rustix::process::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::mark::{Mark, Owner};

/// Some descendants are known only by their parent, which must live until they have been found.
pub(super) const NEEDS_PARENTS: bool = true;

/// These systems have no second way to mark a child.
pub(super) fn brand(_child: Pid, _mark: Mark) {}

/// The live processes that carry `mark`, or any of `owner`'s, and their descendants, since macOS
/// hides the environment of its own programs.
pub(super) fn marked(owner: Owner, mark: Option<Mark>, _: Option<(Pid, Duration)>) -> Vec<Pid> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let with_environment = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, with_environment);

    let prefix = format!("{}=", owner.variable());
    let is_mark = |entry: &std::ffi::OsString| {
        let value = entry.to_str().and_then(|entry| entry.strip_prefix(&prefix));
        value.is_some_and(|value| mark.is_none_or(|mark| value.parse() == Ok(mark.serial)))
    };
    let mut found = HashSet::new();
    loop {
        let before = found.len();
        for (pid, process) in system.processes() {
            let descends = process.parent().is_some_and(|parent| found.contains(&parent));
            let alive = process.status() != ProcessStatus::Zombie;
            if alive && (descends || process.environ().iter().any(is_mark)) {
                found.insert(*pid);
            }
        }
        if found.len() == before {
            break;
        }
    }
    let others = found.into_iter().map(sysinfo::Pid::as_u32).filter(|&id| id != std::process::id());
    let mut ids: Vec<_> = others.collect();
    // Parents first, as far as ids tell.
    ids.sort_unstable();
    ids.into_iter().filter_map(|id| Pid::from_raw(id.try_into().ok()?)).collect()
}

pub(super) fn is_stopped(pid: Pid) -> bool {
    let Ok(mut system) = System::new() else { return false };
    let pid = sysinfo::Pid::from_u32(pid.as_raw_pid().cast_unsigned());
    let only = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    system.process(pid).is_some_and(|process| process.status() == ProcessStatus::Stop)
}
