//! Finds a tree's processes on macOS and the BSDs: by following it while it runs, and by its mark.

mod forks;
#[cfg_attr(target_os = "macos", path = "table_macos.rs")]
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Condvar, Mutex, MutexGuard, Once, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use rustix::process::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{
    lineage::{Lineage, Listing},
    watchdog,
};
use crate::mark::{Mark, Owner};

/// Some descendants are known only by their parent, which must live until they have been found.
pub(super) const NEEDS_PARENTS: bool = true;
/// How often the trees are looked at when no agent starts a process.
const INTERVAL: Duration = Duration::from_millis(250);

/// The live trees, by their marks' serials.
static TREES: Mutex<BTreeMap<u32, Followed>> = Mutex::new(BTreeMap::new());
static TREE_ADDED: Condvar = Condvar::new();

struct Followed {
    leader: i32,
    lineage: Lineage,
    /// The groups that its processes were last seen in.
    groups: BTreeSet<i32>,
}

/// Begins to follow a child, since these systems have no second way to mark one.
pub(super) fn brand(child: Pid, mark: Mark) {
    static FOLLOWER: Once = Once::new();
    // With no thread, trees are still looked at when they end.
    FOLLOWER.call_once(|| drop(std::thread::Builder::new().spawn(follow)));
    let leader = child.as_raw_pid();
    forks::watch(leader);
    let mut lineage = Lineage::new(mark.made);
    lineage.add(leader, SystemTime::now());
    let mut trees = trees();
    trees.insert(mark.serial, Followed { leader, lineage, groups: [leader].into() });
    tell_watchdog(&trees);
    TREE_ADDED.notify_one();
}

pub(super) fn forget(mark: Mark) {
    let mut trees = trees();
    trees.remove(&mark.serial);
    tell_watchdog(&trees);
}

/// The live processes that carry `mark`, or any of `owner`'s, and their kin, parents first.
pub(super) fn marked(owner: Owner, mark: Option<Mark>, _: Option<(Pid, Duration)>) -> Vec<Pid> {
    let listing = list();
    let born = mark.map_or(SystemTime::UNIX_EPOCH, |mark| mark.made);
    let mut suspects = Vec::from_iter(listing.since(born));
    let mut lineage = Lineage::new(born);
    if owner == Owner::current() {
        let mut trees = trees();
        for (&serial, tree) in trees.iter_mut() {
            let members = tree.lineage.update(&listing);
            if mark.is_none_or(|mark| mark.serial == serial) {
                for member in members {
                    lineage.add(member.pid, SystemTime::now());
                }
            }
        }
        // A turn's mark is found inside the tree of a shared process, but one tree's is not in another.
        if mark.is_none_or(|mark| trees.contains_key(&mark.serial)) {
            suspects.retain(|row| !trees.values().any(|tree| tree.lineage.includes(row)));
        }
    }
    for pid in showing_mark(suspects.iter().map(|row| row.pid), owner, mark) {
        lineage.add(pid, SystemTime::now());
    }
    let this = rustix::process::getpid();
    let found = lineage.update(&listing).into_iter().filter_map(|row| Pid::from_raw(row.pid));
    found.filter(|&pid| pid != this).collect()
}

pub(super) fn is_stopped(pid: Pid) -> bool {
    let pid = sysinfo::Pid::from_u32(pid.as_raw_pid().cast_unsigned());
    let Some(system) = inspect(&[pid], ProcessRefreshKind::nothing()) else { return false };
    system.process(pid).is_some_and(|process| process.status() == ProcessStatus::Stop)
}

/// Looks at the trees whenever an agent starts a process, and at each interval.
fn follow() {
    loop {
        drop(TREE_ADDED.wait_while(trees(), |trees| trees.is_empty()));
        forks::wait(INTERVAL);
        let began = Instant::now();
        let listing = list();
        let mut trees = trees();
        for tree in trees.values_mut() {
            let members = tree.lineage.update(&listing);
            // The agent may be a launcher's child. Its commands have groups of their own.
            for member in members.iter().filter(|member| member.group == tree.leader) {
                forks::watch(member.pid);
            }
            let owned = members.iter().map(|member| member.group);
            tree.groups = owned.filter(|&id| tree.lineage.has(id)).chain([tree.leader]).collect();
        }
        tell_watchdog(&trees);
        drop(trees);
        // However fast processes come, this takes at most a tenth of a core.
        std::thread::sleep((began.elapsed() * 9).min(INTERVAL));
    }
}

fn tell_watchdog(trees: &BTreeMap<u32, Followed>) {
    watchdog::tell_groups(trees.values().flat_map(|tree| &tree.groups).copied().collect());
}

/// Those of `pids` whose environment shows the mark.
fn showing_mark(pids: impl Iterator<Item = i32>, owner: Owner, mark: Option<Mark>) -> Vec<i32> {
    let pids = Vec::from_iter(pids.map(|pid| sysinfo::Pid::from_u32(pid.cast_unsigned())));
    let with_environment = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    let Some(system) = inspect(&pids, with_environment) else { return Vec::new() };
    let prefix = format!("{}=", owner.variable());
    let is_mark = |entry: &std::ffi::OsString| {
        let value = entry.to_str().and_then(|entry| entry.strip_prefix(&prefix));
        value.is_some_and(|value| mark.is_none_or(|mark| value.parse() == Ok(mark.serial)))
    };
    let processes = system.processes().values();
    let marked = processes.filter(|process| process.environ().iter().any(is_mark));
    marked.map(|process| process.pid().as_u32().cast_signed()).collect()
}

fn inspect(pids: &[sysinfo::Pid], what: ProcessRefreshKind) -> Option<System> {
    if pids.is_empty() {
        return None;
    }
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(pids), true, what);
    Some(system)
}

fn list() -> Listing {
    Listing::new(table::rows(), SystemTime::now())
}

fn trees() -> MutexGuard<'static, BTreeMap<u32, Followed>> {
    TREES.lock().unwrap_or_else(PoisonError::into_inner)
}
