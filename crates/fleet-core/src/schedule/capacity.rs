//! How much one account can do in a stretch of time, counting the resets on the way.

use std::time::Duration;

use jiff::Timestamp;

use super::{Account, Demand, gauge::Room};
use crate::time::{after, between};

/// The most resets that are counted. Work beyond them is left out, which errs on the safe side.
const MAX_STEPS: usize = 200;
/// A cost that rests on under two whole percentages may be this many times too low.
const ROUGH_COST: f64 = 2.0;

/// An account, and the terms on which it would work.
pub(super) struct Outlook<'a> {
    pub(super) account: &'a Account,
    pub(super) demand: &'a Demand,
    pub(super) model: &'a str,
    pub(super) slots: usize,
    /// The time of one attempt.
    pub(super) each: Duration,
    pub(super) now: Timestamp,
    pub(super) from: Timestamp,
    pub(super) until: Timestamp,
    /// Whether quota counts that has to be waited for.
    pub(super) may_wait: bool,
    /// Whether a cost that has not been measured may be guessed.
    pub(super) may_guess: bool,
}

/// A window, as time goes by.
struct Meter<'a> {
    room: Room<'a>,
    cost: f64,
    used: f64,
    /// It is `None` for a window that is closed, and that the next job opens.
    resets_at: Option<Timestamp>,
}

impl Outlook<'_> {
    /// The attempts that it can make. It stops counting once it has `enough`.
    pub(super) fn attempts(&self, enough: f64) -> f64 {
        let Some(mut meters) = self.meters() else { return 0.0 };
        let are_measured = meters.iter().all(|meter| meter.room.measured);
        let may_wait = self.may_wait && (are_measured || self.account.is_forecast);
        let limits = &self.account.limits;
        let paced = limits.starts_per_minute.map(|rate| f64::from(rate.get()) / 60.0);
        let per_second =
            (self.slots as f64 / self.each.as_secs_f64()).min(paced.unwrap_or(f64::INFINITY));

        let mut at = self.from;
        let mut attempts = 0.0;
        for _ in 0..MAX_STEPS {
            if at >= self.until || attempts >= enough {
                break;
            }
            meters.iter_mut().for_each(|meter| meter.move_to(at));
            let resets = meters.iter().map(|meter| meter.next_reset(at));
            let hours_change = limits.reserve.as_ref().and_then(|it| it.next_change(at));
            let next = resets.chain(hours_change).fold(self.until, Timestamp::min);
            let by_time = per_second * between(at, next).as_secs_f64();
            let made = self.room_at(at, &meters).min(by_time);
            if made > 0.0 {
                meters.iter_mut().for_each(|meter| meter.charge(made, at));
            }
            attempts += made;
            if made < by_time && !may_wait {
                break;
            }
            at = next;
        }
        attempts
    }

    /// It is `None` if the quota is unknown, or what a job costs in it.
    fn meters(&self) -> Option<Vec<Meter<'_>>> {
        let mut meters = Vec::new();
        for room in self.account.rooms(self.model, self.now) {
            let cost = if room.learned || self.account.is_forecast {
                room.cost
            } else if room.measured {
                room.cost * ROUGH_COST
            } else if self.may_guess {
                room.cost
            } else {
                return None;
            };
            let resets_at = match room.resets_at {
                _ if room.is_closed(self.now) => None,
                Some(at) if at > self.now => Some(at),
                // A reset that nobody has stated is not counted on.
                _ => Some(Timestamp::MAX),
            };
            meters.push(Meter { room, cost, used: room.used + room.reserved, resets_at });
        }
        (!meters.is_empty()).then_some(meters)
    }

    /// The attempts that all its windows have room for `at` that time.
    fn room_at(&self, at: Timestamp, meters: &[Meter]) -> f64 {
        let reserve = self.account.limits.reserve.as_ref();
        if reserve.is_some_and(|reserve| reserve.bars_until(at).is_some()) {
            return 0.0;
        }
        let room_in = |meter: &Meter| {
            let mut ceiling = self.account.ceiling_in(&meter.room, self.demand);
            if let Some(reserve) = reserve
                && reserve.covers(&meter.room, at, meter.next_reset(at))
            {
                ceiling = ceiling.min(reserve.ceiling());
            }
            ((ceiling - meter.used) / meter.cost).floor().max(0.0)
        };
        meters.iter().map(room_in).fold(f64::INFINITY, f64::min)
    }
}

impl Meter<'_> {
    fn move_to(&mut self, at: Timestamp) {
        let Some(reset) = self.resets_at.filter(|reset| *reset <= at) else { return };
        self.used = 0.0;
        let next_beat = after(reset, self.room.length);
        let keeps_beat = !self.room.opens_at_first_use() && next_beat > at;
        self.resets_at = keeps_beat.then_some(next_beat);
    }

    fn next_reset(&self, at: Timestamp) -> Timestamp {
        self.resets_at.unwrap_or_else(|| after(at, self.room.length))
    }

    fn charge(&mut self, attempts: f64, at: Timestamp) {
        self.used += attempts * self.cost;
        self.resets_at = Some(self.next_reset(at));
    }
}
