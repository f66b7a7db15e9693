//! The processes that wait for an account's slots.
//!
//! A batch refills a slot in the same step that frees it, so without a line no other process would
//! get one until the batch had ended.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Account;

/// A place lapses unless it is renewed, so that a suspended process keeps no slot empty for long.
const LIFE: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_secs(10);

/// A process that wants a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiter {
    /// The process.
    pub owner: u64,
    /// The priority of the job that it would start.
    pub priority: i32,
}

/// Waiters in the order of their coming, each with when it was last heard from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Line(Vec<(Waiter, Timestamp)>);

impl Line {
    /// How many others go before `me`: a higher priority, or the same and here first.
    pub(super) fn ahead_of(&self, me: Waiter, now: Timestamp) -> usize {
        let mine = self.place_of(me.owner).unwrap_or(self.0.len());
        let goes_first = |(place, (other, heard_at)): &(usize, &(Waiter, Timestamp))| {
            other.owner != me.owner
                && age(*heard_at, now) < LIFE
                && (other.priority > me.priority || other.priority == me.priority && *place < mine)
        };
        self.0.iter().enumerate().filter(goes_first).count()
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|(waiter, _)| waiter.owner)
    }

    fn place_of(&self, owner: u64) -> Option<usize> {
        self.owners().position(|waiting| waiting == owner)
    }
}

impl Account {
    /// Gives a process a place in line for a slot, or keeps the one that it has.
    pub fn join_line(&mut self, waiter: Waiter, now: Timestamp) {
        let line = &mut self.state.line;
        match line.place_of(waiter.owner).map(|place| &mut line.0[place]) {
            // Every change wakes the other processes.
            Some((known, heard_at)) if *known == waiter && age(*heard_at, now) < RENEWAL => {}
            Some(place) => *place = (waiter, now),
            None => line.0.push((waiter, now)),
        }
    }

    /// Gives up a process's place, if it has one.
    pub fn leave_line(&mut self, owner: u64) {
        self.state.line.0.retain(|(waiter, _)| waiter.owner != owner);
    }
}

/// The clock may have been set back.
fn age(heard_at: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(heard_at).unsigned_abs()
}
