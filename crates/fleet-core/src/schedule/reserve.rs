//! The share of an account's short windows that is kept for the person's own hours.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};

use super::{
    Account, Hours,
    gauge::{Room, SHORT},
};
use crate::time::after;

/// The stretches of hours that are looked through for a gap. Hours repeat each week.
const STRETCHES: usize = 8;

/// Keeps a share of every window shorter than a day that is open during some hours, or that would be
/// if a job opened it.
#[derive(Clone, Debug, PartialEq)]
pub struct Reserve {
    percent: f64,
    hours: Hours,
    zone: TimeZone,
}

impl Reserve {
    /// Keeps `percent` for `hours` on the clocks of `zone`. At 100, no job starts during them.
    pub fn new(percent: f64, hours: Hours, zone: TimeZone) -> Result<Self, String> {
        if !(1.0..=100.0).contains(&percent) {
            return Err(format!("a reserve's `percent` is from 1 to 100, and not {percent}"));
        }
        Ok(Self { percent, hours, zone })
    }

    pub(super) fn percent(&self) -> f64 {
        self.percent
    }

    /// How much jobs may use of a window that it covers.
    pub(super) fn ceiling(&self) -> f64 {
        100.0 - self.percent
    }

    /// Whether it covers a window that is open `from` one time `until` another.
    pub(super) fn covers(&self, room: &Room, from: Timestamp, until: Timestamp) -> bool {
        as_reserved(room).length < SHORT && self.has_hours_between(from, until)
    }

    pub(super) fn has_hours_between(&self, from: Timestamp, until: Timestamp) -> bool {
        self.hours.next(from, &self.zone).is_some_and(|hours| hours.start < until)
    }

    /// When the hours end, if they have begun and it keeps the whole account. It is
    /// [`Timestamp::MAX`] if they never do.
    pub(super) fn bars_until(&self, now: Timestamp) -> Option<Timestamp> {
        if self.percent < 100.0 {
            return None;
        }
        let mut at = now;
        for _ in 0..STRETCHES {
            match self.hours.next(at, &self.zone) {
                Some(hours) if hours.contains(&at) => at = hours.end,
                _ => return (at > now).then_some(at),
            }
        }
        Some(Timestamp::MAX)
    }

    /// When the hours next begin or end.
    pub(super) fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let hours = self.hours.next(now, &self.zone)?;
        Some(if hours.start > now { hours.start } else { hours.end })
    }

    /// When a job could next start, given that `room` has no more than is kept.
    pub(super) fn lifts_at(&self, room: &Room, now: Timestamp) -> Timestamp {
        let room = &as_reserved(room);
        let reset = room.open_until(now);
        let mut at = now;
        for _ in 0..STRETCHES {
            let is_same_window = at < reset && !room.is_closed(now);
            let until = if is_same_window { reset } else { after(at, room.length) };
            match self.hours.next(at, &self.zone) {
                Some(hours) if hours.start < until => at = hours.end,
                _ => break,
            }
        }
        // A reset brings a new window, and jobs their share of it.
        if self.percent < 100.0 { at.min(room.reopens_at) } else { at }
    }
}

/// What is unknown is not room, so a window that may be shorter than a day is taken to be.
fn as_reserved<'a>(room: &Room<'a>) -> Room<'a> {
    let length = if room.may_be_short { SHORT - Duration::from_secs(1) } else { room.length };
    Room { length, ..*room }
}

impl Account {
    /// Whether it has a reserve that keeps nothing, for want of a window shorter than a day.
    pub fn has_idle_reserve(&self, now: Timestamp) -> bool {
        let state = &self.state;
        let read = state.gauges.iter().map(|gauge| gauge.room("", &[], now));
        let counted = self.limits.allowances.iter().map(|it| it.room(&state.tallies, &[], now));
        self.limits.reserve.as_ref().is_some_and(|reserve| reserve.percent < 100.0)
            && read.chain(counted).all(|room| as_reserved(&room).length >= SHORT)
    }

    /// Its reserve, if that covers `room` now.
    pub(super) fn reserve_on(&self, room: &Room, now: Timestamp) -> Option<&Reserve> {
        let reserve = self.limits.reserve.as_ref()?;
        reserve.covers(room, now, as_reserved(room).open_until(now)).then_some(reserve)
    }
}
