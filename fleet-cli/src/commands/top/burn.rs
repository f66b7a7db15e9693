//! How fast a window is being used.

use std::{collections::VecDeque, time::Duration};

use fleet::{Window, internal::time::between};
use jiff::Timestamp;

/// How far back a recent rate looks.
const MEMORY: Duration = Duration::from_mins(30);
/// Over less time than this, one step of a rounded reading would look like a torrent.
const SHORTEST: Duration = Duration::from_secs(30);

/// Percent of a window per hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rate {
    /// Between the readings that have been seen lately.
    Recent(f64),
    /// Since the window began, for want of two readings.
    Average(f64),
}

/// One window's recent readings, oldest first.
#[derive(Default)]
pub(super) struct Burn(VecDeque<(Timestamp, f64)>);

impl Burn {
    pub(super) fn observe(&mut self, used: f64, read_at: Option<Timestamp>, now: Timestamp) {
        let reading = match self.0.back() {
            None => (read_at.unwrap_or(now), used),
            Some(&(at, last)) if last == used && read_at <= Some(at) => return,
            Some(&(_, last)) => {
                if used < last - 1.0 {
                    self.0.clear();
                }
                (now, used)
            }
        };
        self.0.push_back(reading);
        while self.0.get(1).is_some_and(|&(at, _)| between(at, now) > MEMORY) {
            self.0.pop_front();
        }
    }

    pub(super) fn rate(&self, window: &Window, now: Timestamp) -> Option<Rate> {
        let hourly = |percent: f64, span: Duration| {
            (span >= SHORTEST).then(|| percent.max(0.0) * 3600.0 / span.as_secs_f64())
        };
        let recent = || {
            if self.0.len() < 2 {
                return None;
            }
            let (since, first) = self.0[0];
            hourly(window.used_percent - first, between(since, now))
        };
        let average = || {
            let left = between(now, window.resets_at?);
            hourly(window.used_percent, Duration::from_secs(window.length_s?).checked_sub(left)?)
        };
        recent().map(Rate::Recent).or_else(|| average().map(Rate::Average))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(n: i64) -> Timestamp {
        Timestamp::from_second(n * 60).unwrap()
    }

    /// The rate after these readings, each a minute and a percentage, of a five-hour window.
    fn rate_after(readings: &[(i64, f64)]) -> Option<Rate> {
        let mut burn = Burn::default();
        for &(at, used) in readings {
            burn.observe(used, Some(minute(at)), minute(at));
        }
        let &(at, used) = readings.last().unwrap();
        let window = Window::new("5h", used).lasting(Duration::from_hours(5));
        burn.rate(&window.resetting(minute(300)), minute(at))
    }

    #[test]
    fn one_reading_gives_the_average_and_two_the_recent_rate() {
        assert_eq!(rate_after(&[(120, 10.0)]), Some(Rate::Average(5.0)));
        assert_eq!(rate_after(&[(120, 10.0), (130, 15.0)]), Some(Rate::Recent(30.0)));
    }

    #[test]
    fn old_readings_and_those_before_a_reset_do_not_count() {
        assert_eq!(rate_after(&[(0, 0.0), (10, 50.0), (60, 50.0)]), Some(Rate::Recent(0.0)));
        assert_eq!(rate_after(&[(0, 90.0), (5, 0.0), (15, 2.0)]), Some(Rate::Recent(12.0)));
    }
}
