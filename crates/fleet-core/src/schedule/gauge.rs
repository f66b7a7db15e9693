//! One window's latest reading, and the cost per job learned from how its readings move.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Claim;
use crate::{
    Scope, Window,
    time::{after, between, parse_duration},
};

/// The percentage that a job is taken to cost until one has been seen.
pub(super) const FIRST_GUESS: f64 = 1.0;
/// The length assumed for a window that states none.
const USUAL_LENGTH: Duration = Duration::from_hours(7 * 24);
/// A window that is shorter than this is taken to open at its first use, as Claude's and Codex's do.
pub(super) const SHORT: Duration = Duration::from_hours(24);
/// The jobs, and the movement in percent, after which a cost counts as learned.
const ENOUGH_JOBS: f64 = 3.0;
const ENOUGH_MOVEMENT: f64 = 2.0;
/// With more idle time than this between two readings, their difference may be the person's work.
const MAX_IDLE: Duration = Duration::from_mins(15);
/// Vendors restate one reset with a little jitter.
const SAME_RESET: Duration = Duration::from_mins(5);
/// How long a reading with no reset is believed.
const UNDATED_LIFE: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Gauge {
    pub(super) window: Window,
    pub(super) read_at: Timestamp,
    models: Vec<ModelCost>,
    /// Movement seen while jobs ran, before any of them had finished.
    unassigned: f64,
    /// The running time of the jobs that have finished since the reading.
    busy_s: f64,
    /// What a whole percentage probably left out, going by the jobs since it last moved.
    #[serde(default)]
    rounded_off: f64,
    /// The length that its label gives, as `5h` does, if it states none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    labelled_s: Option<u64>,
    /// The furthest off that its reset has been, if it states no length. It is at least that long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at_least_s: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ModelCost {
    model: String,
    /// Percent moved, and the jobs that moved it. Over many readings, rounding cancels out.
    moved: f64,
    jobs: f64,
    /// Jobs that have finished since the reading.
    unread: f64,
}

/// A window that has emptied, as it was before.
pub(super) struct Emptied {
    pub(super) scope: Scope,
    was_full: bool,
    was_to_reset_at: Option<Timestamp>,
}

impl Emptied {
    /// Whether it can have been the cause of a limit that was to last `until` then.
    pub(super) fn could_have_lasted_until(&self, until: Timestamp) -> bool {
        self.was_to_reset_at.map_or(self.was_full, |reset| until <= after(reset, SAME_RESET))
    }
}

/// What is left in a window for one model. Amounts are in percent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room<'a> {
    pub(super) label: &'a str,
    /// What is certainly used.
    pub(super) read: f64,
    /// That, what the reading probably rounded off, and what finished jobs have added since.
    pub(super) used: f64,
    /// The part of `used` that another reading would not show either.
    pub(super) rounded_off: f64,
    /// What running jobs will probably add.
    pub(super) reserved: f64,
    /// What one more job will probably add.
    pub(super) cost: f64,
    pub(super) learned: bool,
    /// Whether `cost` rests on some jobs, even if they moved the reading too little to learn from.
    pub(super) measured: bool,
    pub(super) resets_at: Option<Timestamp>,
    pub(super) length: Duration,
    /// Whether `length` is only assumed, and nothing shows that it is a day or more.
    pub(super) may_be_short: bool,
    /// When it was read; `None` for an allowance, which is always up to date.
    pub(super) read_at: Option<Timestamp>,
    /// When it is to be tried again, if it is full.
    pub(super) reopens_at: Timestamp,
    /// When a full window's reset passed, if no reading has confirmed that yet.
    pub(super) reopened_at: Option<Timestamp>,
}

impl Room<'_> {
    pub(super) fn opens_at_first_use(&self) -> bool {
        self.read_at.is_some() && self.length < SHORT
    }

    /// Whether its time has yet to begin, and will with the next job.
    pub(super) fn is_closed(&self, now: Timestamp) -> bool {
        let is_unused = self.resets_at.is_none() && self.read == 0.0;
        self.opens_at_first_use() && (self.reopens_at <= now || is_unused)
    }

    /// The latest that the period can end which a job would draw on now.
    pub(super) fn open_until(&self, now: Timestamp) -> Timestamp {
        match self.resets_at {
            Some(at) if at > now && !self.is_closed(now) => at,
            _ => after(now, self.length),
        }
    }
}

impl Gauge {
    pub(super) fn new(window: Window, now: Timestamp) -> Self {
        let mut gauge = Self {
            window,
            read_at: now,
            models: Vec::new(),
            unassigned: 0.0,
            busy_s: 0.0,
            rounded_off: 0.0,
            labelled_s: None,
            at_least_s: None,
        };
        gauge.infer_length();
        gauge
    }

    /// Notes what the latest reading tells of a length that it does not state.
    fn infer_length(&mut self) {
        if self.window.length_s.is_some_and(|seconds| seconds > 0) {
            return;
        }
        let to_reset = self.window.resets_at.map(|at| between(self.read_at, at).as_secs());
        self.at_least_s = self.at_least_s.max(to_reset);
        let labelled = parse_duration(&self.window.label).ok();
        let is_borne_out =
            |length: &Duration| self.at_least_s <= Some((*length + SAME_RESET).as_secs());
        self.labelled_s = labelled.filter(is_borne_out).map(|length| length.as_secs());
    }

    /// When the reading stops being true. A reset that was already past when read says nothing.
    fn expiry(&self) -> Timestamp {
        let stated = self.window.resets_at.filter(|at| *at > self.read_at);
        stated.unwrap_or_else(|| after(self.read_at, UNDATED_LIFE))
    }

    pub(super) fn has_reset(&self, now: Timestamp) -> bool {
        self.expiry() <= now
    }

    pub(super) fn count_job(&mut self, model: &str, took: Duration) {
        if !self.window.scope.contains(model) {
            return;
        }
        self.busy_s += took.as_secs_f64();
        match self.models.iter_mut().find(|cost| cost.model == model) {
            Some(cost) => cost.unread += 1.0,
            None => self.models.push(ModelCost {
                model: model.into(),
                unread: 1.0,
                ..ModelCost::default()
            }),
        }
    }

    /// Takes a reading that may be older than the last. It can only show that more is used.
    pub(super) fn raise(&mut self, window: &Window) {
        let is_of_past_period = window.resets_at.is_some_and(|reset| reset <= self.read_at);
        if !is_of_past_period {
            self.window.used_percent = self.window.used_percent.max(window.used_percent);
        }
    }

    /// Takes a newer reading, and says if the window has emptied since the last.
    pub(super) fn read(
        &mut self,
        mut window: Window,
        busy: bool,
        now: Timestamp,
    ) -> Option<Emptied> {
        let old = &self.window;
        let moved = window.used_percent - old.used_percent;
        let new_period = match (old.resets_at, window.resets_at) {
            (Some(old), Some(new)) => old <= now && between(old, new) > SAME_RESET,
            _ => false,
        };
        if !self.has_reset(now) {
            window.resets_at = window.resets_at.or(old.resets_at);
        }
        window.length_s = window.length_s.or(old.length_s);

        let idle = between(self.read_at, now).as_secs_f64() - self.busy_s;
        let full = window.used_percent >= 100.0;
        // Two sources may round one figure differently.
        let emptied = new_period || moved < -1.0;
        let unexplained = self.rounded_off + self.unread() - moved;
        let is_rounded = window.used_percent.fract() == 0.0 && !emptied && self.overall().1;
        self.rounded_off = if is_rounded { unexplained.clamp(0.0, 1.0) } else { 0.0 };
        if emptied || full || idle > MAX_IDLE.as_secs_f64() {
            self.unassigned = 0.0;
        } else if self.models.iter().any(|cost| cost.unread > 0.0) {
            let moved = moved + std::mem::take(&mut self.unassigned);
            self.learn(moved);
        } else if busy {
            self.unassigned += moved;
        }
        self.models.iter_mut().for_each(|cost| cost.unread = 0.0);
        let old = std::mem::replace(&mut self.window, window);
        self.read_at = now;
        self.busy_s = 0.0;
        self.infer_length();
        (emptied && !full).then_some(Emptied {
            was_full: old.used_percent >= 100.0,
            was_to_reset_at: old.resets_at,
            scope: old.scope,
        })
    }

    /// Shares a movement among the models whose jobs finished, in proportion to their costs.
    fn learn(&mut self, moved: f64) {
        let (overall, learned) = self.overall();
        let expected = self.unread();
        // A far larger jump than the jobs explain is the person's own work.
        let moved = if learned { moved.min(4.0 * expected + 2.0) } else { moved };
        for cost in &mut self.models {
            let share = cost.unread * cost.estimate(overall) / expected;
            cost.moved = (cost.moved + moved * share).max(0.0);
            cost.jobs += cost.unread;
            // Old evidence fades, since jobs and plans change.
            if cost.jobs > 100.0 && cost.moved > 20.0 {
                cost.moved *= 0.8;
                cost.jobs *= 0.8;
            }
        }
    }

    /// The expected cost of the jobs that have finished since the reading.
    fn unread(&self) -> f64 {
        let finished = self.models.iter().filter(|cost| cost.unread > 0.0);
        finished.map(|cost| cost.unread * cost.estimate(self.overall().0)).sum()
    }

    fn known_length(&self) -> Option<Duration> {
        let mut lengths = [self.window.length_s, self.labelled_s].into_iter().flatten();
        lengths.find(|&seconds| seconds > 0).map(Duration::from_secs)
    }

    fn length(&self) -> Duration {
        self.known_length().unwrap_or(USUAL_LENGTH)
    }

    /// The cost of a job of any model, and whether it rests on enough evidence.
    fn overall(&self) -> (f64, bool) {
        let sum = |part: fn(&ModelCost) -> f64| self.models.iter().map(part).sum::<f64>();
        let moved = sum(|cost| cost.moved);
        let jobs = sum(|cost| cost.jobs);
        let learned = jobs >= ENOUGH_JOBS && moved >= ENOUGH_MOVEMENT;
        // Rounding may hide half a percent of the movement.
        let cost = if jobs > 0.0 { (moved + 0.5) / jobs } else { FIRST_GUESS };
        (cost, learned)
    }

    /// For a forecast: as [`assume_reset`](Self::assume_reset), but a closed window stays closed.
    pub(super) fn assume_present(&mut self, now: Timestamp) {
        if !self.room("", &[], now).is_closed(now) {
            self.assume_reset(now);
        }
    }

    /// For a forecast: empties the window if it has reset, and gives it a reset if it has none.
    pub(super) fn assume_reset(&mut self, now: Timestamp) {
        if self.has_reset(now) {
            self.window.used_percent = 0.0;
            self.rounded_off = 0.0;
            self.models.iter_mut().for_each(|cost| cost.unread = 0.0);
        }
        let length = self.length();
        let last = self.window.resets_at.unwrap_or(now);
        if last <= now && length < SHORT {
            self.window.resets_at = Some(after(now, length));
        } else if last <= now {
            let into_period = Duration::from_secs(between(last, now).as_secs() % length.as_secs());
            self.window.resets_at = Some(after(now, length - into_period));
        }
        self.read_at = now;
    }

    /// For a forecast: moves the reading by the cost of some jobs.
    pub(super) fn assume_jobs(&mut self, model: &str, jobs: f64) {
        if self.window.scope.contains(model) {
            self.window.used_percent += jobs * self.room(model, &[], self.read_at).cost;
        }
    }

    /// The room for `model`, which must be one that draws on the window.
    pub(super) fn room(&self, model: &str, running: &[Claim], now: Timestamp) -> Room<'_> {
        let (overall, learned) = self.overall();
        let cost_of = |model: &str| {
            let known = self.models.iter().find(|cost| cost.model == model);
            known.map_or(overall, |cost| cost.estimate(overall))
        };
        let cost = cost_of(model);
        let reserved = running.iter().map(|claim| match &*claim.model {
            same if same == model => cost,
            other if self.window.scope.contains(other) => cost_of(other),
            _ => 0.0,
        });
        let length = self.length();
        let expiry = self.expiry();
        let has_reset = expiry <= now;
        let (read, rounded_off, unread) = if has_reset {
            (0.0, 0.0, 0.0)
        } else {
            (self.window.used_percent, self.rounded_off, self.unread())
        };
        let next_reset = |at| if at > now { at } else { after(at, length).max(now) };
        Room {
            label: &self.window.label,
            read,
            used: read + rounded_off + unread,
            rounded_off,
            reserved: reserved.sum(),
            cost,
            learned,
            measured: self.models.iter().map(|cost| cost.jobs).sum::<f64>() >= ENOUGH_JOBS,
            resets_at: self.window.resets_at.map(next_reset),
            length,
            may_be_short: self.known_length().is_none() && self.at_least_s < Some(SHORT.as_secs()),
            read_at: Some(self.read_at),
            reopens_at: expiry,
            reopened_at: (has_reset && self.window.used_percent >= 100.0).then_some(expiry),
        }
    }
}

impl ModelCost {
    /// A model with few jobs of its own is taken to cost what the others do.
    fn estimate(&self, overall: f64) -> f64 {
        (self.moved + 2.0 * overall) / (self.jobs + 2.0)
    }
}
