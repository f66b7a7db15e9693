//! The jobs of one session that are waiting to start.
//!
//! Jobs with the same needs share a lane, and only a lane's first job is ever put to the scheduler.
//! So a decision costs the same however many are queued, and a lane that is stuck blocks no other.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use fleet_core::{schedule::Demand, time::after};
use jiff::Timestamp;

use crate::{
    offers::{Fit, Needs},
    spec::Spec,
};

/// A queued job. Its prompt stays in the store, as may its `system` and `schema`.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub(crate) job: i64,
    pub(crate) spec: Arc<Spec>,
    /// The lock on the conversation that it continues.
    pub(crate) conversation: Option<Box<str>>,
}

/// Higher priority first, then older first.
pub(super) type Rank = (Reverse<i32>, i64);

impl Ticket {
    fn rank(&self) -> Rank {
        (Reverse(self.spec.options.priority.unwrap_or_default()), self.job)
    }

    /// The locks that the job must hold to run.
    pub(super) fn locks(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let tree = self.spec.exclusive_tree().map(|tree| tree.to_string_lossy());
        tree.into_iter().chain(self.conversation.as_deref().map(Into::into))
    }
}

pub(super) struct Lane {
    pub(super) needs: Needs,
    /// The account that has these jobs' unfinished conversations, and so is asked first.
    pub(super) home: Option<usize>,
    /// The accounts that can serve it, once their catalogs are known.
    pub(super) route: Option<(Vec<Fit>, Demand)>,
    /// Whether the caller has been told that it waits for a reset.
    pub(super) parked: bool,
    ready: BTreeMap<Rank, Ticket>,
    /// Jobs that found a lock taken, by that lock's name.
    locked_out: BTreeMap<String, BTreeMap<Rank, Ticket>>,
    /// Jobs that are pausing between retries, until the time given.
    resting: Vec<(Timestamp, Ticket)>,
}

impl Lane {
    pub(super) fn head(&self) -> Option<Rank> {
        self.ready.keys().next().copied()
    }

    /// Takes the first job none of whose locks is taken, and sets aside those before it.
    pub(super) fn pop_unlocked(&mut self, is_locked: impl Fn(&str, i64) -> bool) -> Option<Ticket> {
        loop {
            let (rank, ticket) = self.ready.pop_first()?;
            let taken = ticket.locks().find(|name| is_locked(name, ticket.job)).map(String::from);
            let Some(name) = taken else { return Some(ticket) };
            self.locked_out.entry(name).or_default().insert(rank, ticket);
        }
    }

    /// The name of a lock that a job is waiting for.
    pub(super) fn awaited_lock(&self) -> Option<&String> {
        self.locked_out.keys().next()
    }

    /// Brings back the jobs whose pause is over, and the first in line for each free lock. Returns
    /// when the next pause ends.
    pub(super) fn wake(
        &mut self,
        now: Timestamp,
        is_locked: impl Fn(&str, i64) -> bool,
    ) -> Option<Timestamp> {
        /// No pause is this long, unless the clock has been set back.
        const LONGEST: Duration = Duration::from_mins(1);
        let over = |until: &Timestamp| *until <= now || *until > after(now, LONGEST);
        let rested = self.resting.extract_if(.., |(until, _)| over(until));
        self.ready.extend(rested.map(|(_, ticket)| (ticket.rank(), ticket)));
        self.locked_out.retain(|name, line| {
            if line.values().next().is_some_and(|first| !is_locked(name, first.job)) {
                self.ready.extend(line.pop_first());
            }
            !line.is_empty()
        });
        self.resting.iter().map(|(until, _)| *until).min()
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Ticket> + use<> {
        let locked_out = std::mem::take(&mut self.locked_out).into_values().flatten();
        let resting = std::mem::take(&mut self.resting).into_iter().map(|(_, ticket)| ticket);
        std::mem::take(&mut self.ready)
            .into_iter()
            .chain(locked_out)
            .map(|(_, ticket)| ticket)
            .chain(resting)
    }

    pub(super) fn len(&self) -> usize {
        self.ready.len()
            + self.resting.len()
            + self.locked_out.values().map(BTreeMap::len).sum::<usize>()
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) lanes: Vec<Lane>,
}

impl Queue {
    pub(super) fn push(
        &mut self,
        needs: &Needs,
        home: Option<usize>,
        ticket: Ticket,
        not_before: Option<Timestamp>,
    ) {
        let index = self.lanes.iter().rposition(|lane| lane.home == home && lane.needs == *needs);
        let index = index.unwrap_or_else(|| {
            let (ready, locked_out, resting) = Default::default();
            self.lanes.push(Lane {
                needs: needs.clone(),
                home,
                route: None,
                parked: false,
                ready,
                locked_out,
                resting,
            });
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[index];
        match not_before {
            Some(until) => lane.resting.push((until, ticket)),
            None => drop(lane.ready.insert(ticket.rank(), ticket)),
        }
    }

    /// Takes a job out, and says whether it was here.
    pub(super) fn remove(&mut self, job: i64) -> bool {
        !self.extract(|ticket| ticket.job == job).is_empty()
    }

    /// Takes out the jobs that are `wanted`.
    pub(super) fn extract(&mut self, wanted: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
        let mut taken = Vec::new();
        for lane in &mut self.lanes {
            let resting = lane.resting.extract_if(.., |(_, ticket)| wanted(ticket));
            taken.extend(resting.map(|(_, ticket)| ticket));
            for line in lane.locked_out.values_mut().chain([&mut lane.ready]) {
                taken.extend(line.extract_if(.., |_, ticket| wanted(ticket)).map(|(_, t)| t));
            }
        }
        taken
    }

    pub(super) fn len(&self) -> usize {
        self.lanes.iter().map(Lane::len).sum()
    }
}
