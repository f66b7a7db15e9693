//! Follows a tree through listings of processes, where marks cannot be relied on.
//!
//! macOS hides the environment of Apple's own programs, so an orphaned `sleep` or zsh shows no mark.
//! It is known by its id or its group's, if that was seen while it still had a parent in the tree.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// No machine goes through all its ids this quickly, so for this long an id cannot be a stranger's.
const BEFORE_IDS_WRAP: Duration = Duration::from_secs(3);

/// A live process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub(super) pid: i32,
    pub(super) parent: i32,
    pub(super) group: i32,
    pub(super) started: SystemTime,
}

/// The user's live processes at one moment.
pub(super) struct Listing {
    /// Oldest first, and so parents before their children.
    rows: Vec<Row>,
    at: SystemTime,
}

impl Listing {
    pub(super) fn new(mut rows: Vec<Row>, at: SystemTime) -> Self {
        rows.sort_by_key(|row| (row.started, row.pid));
        Self { rows, at }
    }

    /// The processes that could carry a mark that was `made` then.
    pub(super) fn since(&self, made: SystemTime) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.started >= made)
    }
}

/// What is known to belong to one tree.
pub(super) struct Lineage {
    born: SystemTime,
    /// When each id was last seen in use. One id stands for both a process and the group that it may
    /// go on to lead, so a shell that is seen only once is enough to find what it leaves behind.
    ids: BTreeMap<i32, SystemTime>,
}

impl Lineage {
    pub(super) fn new(born: SystemTime) -> Self {
        Self { born, ids: BTreeMap::new() }
    }

    /// Counts a process as the tree's: its leader, or one that shows its mark.
    pub(super) fn add(&mut self, pid: i32, now: SystemTime) {
        self.ids.insert(pid, now);
    }

    /// Whether the process or the group of this id is the tree's.
    pub(super) fn has(&self, id: i32) -> bool {
        self.ids.contains_key(&id)
    }

    pub(super) fn includes(&self, row: &Row) -> bool {
        self.has(row.pid) || self.has(row.parent) || self.has(row.group)
    }

    /// Learns from a listing, and gives the tree's processes in it, parents first.
    pub(super) fn update(&mut self, listing: &Listing) -> Vec<Row> {
        self.forget_stale_ids(listing);
        loop {
            let known = self.ids.len();
            let mut members = Vec::new();
            for row in &listing.rows {
                if !self.includes(row) {
                    continue;
                }
                members.push(*row);
                self.add(row.pid, listing.at);
                if self.has(row.group) || self.can_adopt(row.group, listing) {
                    self.add(row.group, listing.at);
                }
            }
            if self.ids.len() == known {
                return members;
            }
        }
    }

    /// An id that has not been seen lately is kept only if a process from that time still has it.
    fn forget_stale_ids(&mut self, listing: &Listing) {
        self.ids.retain(|&id, &mut seen| {
            let is_from_then =
                |row: &Row| (row.pid == id || row.group == id) && row.started <= seen;
            listing.at < seen + BEFORE_IDS_WRAP || listing.rows.iter().any(is_from_then)
        });
    }

    /// Whether a group that a member is in is the tree's too. It is not if a stranger leads it, or if
    /// it is older than the tree.
    fn can_adopt(&self, group: i32, listing: &Listing) -> bool {
        let mut rows = listing.rows.iter().filter(|row| row.group == group);
        rows.all(|row| row.pid != group && row.started >= self.born)
    }
}
