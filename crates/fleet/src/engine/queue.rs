//! The jobs of one session that are waiting to start.
//!
//! Jobs with the same needs share a *lane*, and only a lane's first job is put to the scheduler.
//! Lanes that got the same answer share a *group*, and only a group's first lane is asked again,
//! until its answer changes. So a tick costs the same however many jobs and lanes are waiting, and
//! one that is stuck blocks no other.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use fleet_core::{schedule::Obstacle, time::after};
use jiff::Timestamp;

use super::Routed;
use crate::{
    ids::{JobId, SpecId},
    spec::Spec,
    submit::offers::Needs,
};

/// No pause between retries is this long, unless the clock has been set back.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// A queued job. Its prompt stays in the store, as may its `system` and `schema`.
#[derive(Clone)]
pub(super) struct Ticket {
    pub(super) job: JobId,
    pub(super) spec: Arc<Spec>,
    /// What the store knows that by.
    pub(super) stored: SpecId,
    /// The lock on the conversation that it continues.
    pub(super) conversation: Option<Box<str>>,
}

/// Higher priority first, then older first.
pub(super) type Rank = (Reverse<i32>, JobId);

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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId(usize);

pub(super) struct Lane {
    pub(super) needs: Arc<Needs>,
    /// The account that has the conversations that these jobs continue or fork, and so is asked first.
    pub(super) home: Option<usize>,
    /// The accounts that can serve it, once their catalogs are known.
    pub(super) routed: Option<Routed>,
    /// Whether the caller has been told that it waits for a reset.
    pub(super) is_parked: bool,
    /// The options of the jobs that have been in it since it was last empty.
    pub(super) specs: BTreeSet<SpecId>,
    /// Set while the store shows it as parked.
    pub(super) shown: Option<Shown>,
    group: usize,
    tickets: BTreeMap<Rank, Ticket>,
}

impl Lane {
    /// Whether its first job is a fork that has no conversation of its own yet.
    pub(super) fn starts_fork(&self) -> bool {
        let first = self.tickets.values().next();
        first.is_some_and(|ticket| ticket.spec.fork.is_some() && ticket.conversation.is_none())
    }
}

/// What the store has been told of a lane.
pub(super) struct Shown {
    /// What the store knows the lane by.
    pub(super) key: i64,
    pub(super) cause: String,
    /// How many sets of options the lane had then.
    pub(super) specs: usize,
}

/// A lane, with the rank of its first job.
pub(super) type Place = (Rank, LaneId);

/// What keeps a lane off each of its accounts.
pub(super) type Obstacles = Vec<(usize, Obstacle)>;

#[derive(Default)]
struct Group {
    obstacles: Obstacles,
    /// Those of its lanes that have a job.
    lanes: BTreeSet<Place>,
}

/// The group of the lanes that no other can answer for, such as new ones.
const UNSORTED: usize = 0;

pub(super) struct Queue {
    lanes: Vec<Lane>,
    lane_of: HashMap<(Arc<Needs>, Option<usize>), LaneId>,
    groups: Vec<Group>,
    /// How many jobs the lanes hold.
    in_lanes: usize,
    /// Jobs that found a lock taken, by that lock's name.
    locked_out: BTreeMap<String, BTreeMap<Rank, (LaneId, Ticket)>>,
    /// Jobs that are pausing between retries, until the time given.
    resting: Vec<(Timestamp, LaneId, Ticket)>,
    /// Jobs that wait for their parents. They keep no session open, since those may only be suspended.
    held: BTreeMap<JobId, (LaneId, Ticket)>,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            lanes: Vec::new(),
            lane_of: HashMap::new(),
            groups: vec![Group::default()],
            in_lanes: 0,
            locked_out: BTreeMap::new(),
            resting: Vec::new(),
            held: BTreeMap::new(),
        }
    }
}

impl Queue {
    /// The lane for jobs with these needs.
    pub(super) fn lane_for(&mut self, needs: Needs, home: Option<usize>) -> LaneId {
        let needs = Arc::new(needs);
        *self.lane_of.entry((needs.clone(), home)).or_insert_with(|| {
            let tickets = BTreeMap::new();
            let lane = Lane {
                needs,
                home,
                routed: None,
                is_parked: false,
                specs: BTreeSet::new(),
                shown: None,
                group: UNSORTED,
                tickets,
            };
            self.lanes.push(lane);
            LaneId(self.lanes.len() - 1)
        })
    }

    pub(super) fn lane_ids(&self) -> impl Iterator<Item = LaneId> + use<> {
        (0..self.lanes.len()).map(LaneId)
    }

    pub(super) fn lane(&mut self, id: LaneId) -> &mut Lane {
        &mut self.lanes[id.0]
    }

    pub(super) fn push(&mut self, lane: LaneId, ticket: Ticket) {
        self.change(lane, |lane| {
            // An empty lane's last answer may be long out of date.
            if lane.tickets.is_empty() {
                lane.group = UNSORTED;
                lane.specs.clear();
            }
            lane.specs.insert(ticket.stored);
            lane.tickets.insert(ticket.rank(), ticket);
        });
    }

    pub(super) fn push_after(&mut self, pause_ends: Timestamp, lane: LaneId, ticket: Ticket) {
        self.resting.push((pause_ends, lane, ticket));
    }

    /// Takes the jobs that `wait` out of their lanes, until they are released.
    pub(super) fn hold(&mut self, waits: impl Fn(JobId) -> bool) {
        for lane in self.lane_ids() {
            let taken = self.change(lane, |lane| {
                Vec::from_iter(lane.tickets.extract_if(.., |_, ticket| waits(ticket.job)))
            });
            self.held.extend(taken.into_iter().map(|(_, ticket)| (ticket.job, (lane, ticket))));
        }
        for line in self.locked_out.values_mut() {
            let taken = line.extract_if(.., |_, (_, ticket)| waits(ticket.job));
            self.held.extend(taken.map(|(_, (lane, ticket))| (ticket.job, (lane, ticket))));
        }
        self.locked_out.retain(|_, line| !line.is_empty());
    }

    pub(super) fn release(&mut self, job: JobId) {
        if let Some((lane, ticket)) = self.held.remove(&job) {
            self.push(lane, ticket);
        }
    }

    pub(super) fn take_held(&mut self, job: JobId) -> Option<Ticket> {
        self.held.remove(&job).map(|(_, ticket)| ticket)
    }

    /// The rank of a lane's first job, if it has one.
    pub(super) fn head(&self, lane: LaneId) -> Option<Rank> {
        self.lanes[lane.0].tickets.keys().next().copied()
    }

    /// The lanes to ask as a tick begins: the first of each group.
    pub(super) fn to_ask(&self) -> impl Iterator<Item = Place> {
        self.groups.iter().filter_map(|group| group.lanes.first().copied())
    }

    /// The lane to ask after the one that was at `place`, whose first job has left.
    pub(super) fn after(&self, place: Place) -> Option<Place> {
        let lanes = &self.groups[self.lanes[place.1.0].group].lanes;
        lanes.range((Bound::Excluded(place), Bound::Unbounded)).next().copied()
    }

    /// Files the lane at `place` under the `obstacles` that it has met, or as unsorted if there are
    /// none. Returns the lane to ask next, unless the rest of its group would meet the same.
    pub(super) fn file(&mut self, place: Place, obstacles: Option<Obstacles>) -> Option<Place> {
        let next = self.after(place);
        let lane = place.1;
        let group = obstacles.map_or(UNSORTED, |obstacles| self.group_for(obstacles));
        if group != UNSORTED && group == self.lanes[lane.0].group {
            return None;
        }
        self.change(lane, |lane| lane.group = group);
        next
    }

    /// Takes a lane's first job none of whose locks is taken, and sets aside those before it.
    pub(super) fn pop_unlocked(
        &mut self,
        lane: LaneId,
        is_locked: impl Fn(&str, JobId) -> bool,
    ) -> Option<Ticket> {
        loop {
            let (rank, ticket) = self.change(lane, |lane| lane.tickets.pop_first())?;
            let taken = ticket.locks().find(|name| is_locked(name, ticket.job)).map(String::from);
            let Some(name) = taken else { return Some(ticket) };
            self.locked_out.entry(name).or_default().insert(rank, (lane, ticket));
        }
    }

    /// The name of a lock that a job is waiting for.
    pub(super) fn awaited_lock(&self) -> Option<&str> {
        self.locked_out.keys().next().map(String::as_str)
    }

    /// Brings back the jobs whose pause is over, and the first in line for each free lock. Returns
    /// when the next pause ends.
    pub(super) fn wake(
        &mut self,
        now: Timestamp,
        is_locked: impl Fn(&str, JobId) -> bool,
    ) -> Option<Timestamp> {
        let is_over = |until: Timestamp| until <= now || until > after(now, LONGEST_PAUSE);
        let rested = self.resting.extract_if(.., |(until, ..)| is_over(*until));
        let mut woken: Vec<_> = rested.map(|(_, lane, ticket)| (lane, ticket)).collect();
        self.locked_out.retain(|name, line| {
            if let Some(first) = line.first_entry().filter(|it| !is_locked(name, it.get().1.job)) {
                woken.push(first.remove());
            }
            !line.is_empty()
        });
        for (lane, ticket) in woken {
            self.push(lane, ticket);
        }
        self.resting.iter().map(|(until, ..)| *until).min()
    }

    /// Takes out all of a lane's jobs.
    pub(super) fn drain(&mut self, lane: LaneId) -> Vec<Ticket> {
        let ready = self.change(lane, |lane| std::mem::take(&mut lane.tickets));
        ready.into_values().chain(self.extract_set_aside(|of, _| of == lane)).collect()
    }

    /// Takes out the jobs that are `wanted`.
    pub(super) fn extract(&mut self, wanted: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
        let mut taken = self.extract_set_aside(|_, ticket| wanted(ticket));
        for lane in self.lane_ids() {
            self.change(lane, |lane| {
                let found = lane.tickets.extract_if(.., |_, ticket| wanted(ticket));
                taken.extend(found.map(|(_, ticket)| ticket));
            });
        }
        let held = self.held.extract_if(.., |_, (_, ticket)| wanted(ticket));
        taken.extend(held.map(|(_, (_, ticket))| ticket));
        taken
    }

    /// How many jobs have yet to start, those that wait for their parents included.
    pub(super) fn len(&self) -> usize {
        let locked_out: usize = self.locked_out.values().map(BTreeMap::len).sum();
        self.in_lanes + locked_out + self.resting.len() + self.held.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.to_ask().next().is_none() && self.locked_out.is_empty() && self.resting.is_empty()
    }

    fn extract_set_aside(&mut self, wanted: impl Fn(LaneId, &Ticket) -> bool) -> Vec<Ticket> {
        let resting = self.resting.extract_if(.., |(_, lane, ticket)| wanted(*lane, ticket));
        let mut taken: Vec<Ticket> = resting.map(|(.., ticket)| ticket).collect();
        self.locked_out.retain(|_, line| {
            let found = line.extract_if(.., |_, (lane, ticket)| wanted(*lane, ticket));
            taken.extend(found.map(|(_, (_, ticket))| ticket));
            !line.is_empty()
        });
        taken
    }

    /// Changes a lane, and keeps its place in its group true.
    fn change<T>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane) -> T) -> T {
        if let Some(rank) = self.head(id) {
            self.groups[self.lanes[id.0].group].lanes.remove(&(rank, id));
        }
        self.in_lanes -= self.lanes[id.0].tickets.len();
        let result = change(&mut self.lanes[id.0]);
        self.in_lanes += self.lanes[id.0].tickets.len();
        if let Some(rank) = self.head(id) {
            self.groups[self.lanes[id.0].group].lanes.insert((rank, id));
        }
        result
    }

    /// The group for `obstacles`. A new one takes the place of one that has emptied.
    fn group_for(&mut self, obstacles: Obstacles) -> usize {
        let mut sorted = UNSORTED + 1..self.groups.len();
        if let Some(same) = sorted.clone().find(|&i| self.groups[i].obstacles == obstacles) {
            return same;
        }
        let free = sorted.find(|&i| self.groups[i].lanes.is_empty()).unwrap_or_else(|| {
            self.groups.push(Group::default());
            self.groups.len() - 1
        });
        self.groups[free].obstacles = obstacles;
        free
    }
}
