//! Lists processes on the BSDs.

use std::time::{Duration, SystemTime};

use rustix::process::{Pid, getpgid};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::super::lineage::Row;

/// The live processes.
pub(super) fn rows() -> Vec<Row> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
    let processes = system.processes().values();
    processes.filter(|process| process.status() != ProcessStatus::Zombie).filter_map(row).collect()
}

fn row(process: &Process) -> Option<Row> {
    let pid = process.pid().as_u32().cast_signed();
    Some(Row {
        pid,
        parent: process.parent()?.as_u32().cast_signed(),
        group: getpgid(Some(Pid::from_raw(pid)?)).ok()?.as_raw_pid(),
        // It is in whole seconds. Rounding up keeps a child from seeming older than its mark.
        started: SystemTime::UNIX_EPOCH + Duration::from_secs(process.start_time() + 1),
    })
}
