//! What Linux says about the processes that a test has started.

use std::fs;

use rustix::process::Pid;

use crate::Sandbox;

const SIGKILL_BIT: u64 = 1 << 8;

fn all() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn status(pid: i32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.trim().to_owned()))
}

/// Whether a process could still do anything: it is neither dead nor about to be.
pub fn is_running(pid: i32) -> bool {
    let pending = status(pid, "ShdPnd:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    pending.is_some_and(|mask| mask & SIGKILL_BIT == 0)
        && status(pid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// The running children of a process.
pub fn children_of(parent: u32) -> Vec<Pid> {
    let is_child = |pid: &i32| status(*pid, "PPid:") == Some(parent.to_string());
    all().filter(is_child).filter(|pid| is_running(*pid)).filter_map(Pid::from_raw).collect()
}

/// The command line of each running process whose environment names the sandbox.
pub fn processes_in(sandbox: &Sandbox) -> Vec<String> {
    let read = |pid, file| {
        let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace('\0', " ")
    };
    let root = sandbox.path("").display().to_string();
    let ours = all().filter(|pid| read(*pid, "environ").contains(&root) && is_running(*pid));
    // One that has ended since it was listed has no command line.
    ours.map(|pid| read(pid, "cmdline")).filter(|line| !line.is_empty()).collect()
}

/// How many descriptors a process has open.
pub fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}
