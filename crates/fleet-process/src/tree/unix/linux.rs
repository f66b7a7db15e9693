//! Finds marked processes through `/proc`.

use std::{fs, time::Duration};

use memchr::memmem::Finder;
use rustix::process::{self, Pid, Resource, Rlimit};

use crate::mark::{Mark, Owner, SERIALS};

/// Each process carries its own mark, whatever has become of its parent.
pub(super) const NEEDS_PARENTS: bool = false;

/// Marks a child a second way, which survives `env -i`: in its limit on file locks. Linux has not
/// enforced that limit since 2.4, and every descendant inherits it.
pub(super) fn brand(child: Pid, mark: Mark) {
    let current = Some(Owner::current().0 * SERIALS + u64::from(mark.serial));
    let _ = process::prlimit(Some(child), Resource::Locks, Rlimit { current, maximum: None });
}

/// Nothing is kept about a tree.
pub(super) fn forget(_mark: Mark) {}

/// The live processes that carry `mark`, or any of `owner`'s. `since` is the tree's leader and age.
pub(super) fn marked(owner: Owner, mark: Option<Mark>, since: Option<(Pid, Duration)>) -> Vec<Pid> {
    let (variable, limit) = match mark {
        Some(Mark { serial, .. }) => {
            (format!("{}={serial}\0", owner.variable()), format!(" {owner}{serial:08} "))
        }
        None => (format!("{}=", owner.variable()), format!(" {owner}")),
    };
    let (variable, limit) = (Finder::new(&variable), Finder::new(&limit));
    let carries_mark = |&pid: &Pid| {
        // Another user's process cannot be read, and a zombie or a kernel thread has no program.
        let own = || process::test_kill_process(pid).is_ok();
        let read = |name| fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        own()
            && fs::read_link(format!("/proc/{pid}/exe")).is_ok()
            && (limit.find(&read("limits")).is_some() || variable.find(&read("environ")).is_some())
    };
    let candidates = since.and_then(started_since).unwrap_or_else(all_processes);
    let this = process::getpid();
    candidates
        .into_iter()
        .filter_map(Pid::from_raw)
        .filter(|&pid| pid != this)
        .filter(carries_mark)
        .collect()
}

pub(super) fn is_stopped(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    // The state follows the name, which may hold any character.
    stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'))
}

/// The ids handed out since `leader`'s, when they are few. It spares short jobs a full scan.
fn started_since((leader, age): (Pid, Duration)) -> Option<Vec<i32>> {
    /// No machine goes through all its ids this quickly.
    const BEFORE_IDS_WRAP: Duration = Duration::from_millis(250);
    let load = fs::read_to_string("/proc/loadavg").ok().filter(|_| age < BEFORE_IDS_WRAP)?;
    let latest: i32 = load.split_whitespace().last()?.parse().ok()?;
    let first = leader.as_raw_pid();
    (first..first + 200).contains(&latest).then(|| (first..=latest).collect())
}

fn all_processes() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
