//! The truth about an account, of which a policy sees only readings and limit errors.

use std::time::Duration;

use fleet_core::{Failure, FailureKind, Quota, Window};

use crate::{mix::Cycle, world::timestamp};

pub(crate) struct Vendor {
    meters: Vec<Meter>,
}

struct Meter {
    cycle: Cycle,
    used: f64,
    /// The reset at which `used` stops counting.
    until: i64,
}

impl Meter {
    fn left(&self, now: i64) -> f64 {
        self.cycle.capacity - if now < self.until { self.used } else { 0.0 }
    }

    fn next_reset(&self, now: i64) -> i64 {
        if now < self.until { self.until } else { self.cycle.next_reset(now) }
    }
}

impl Vendor {
    pub(crate) fn new(windows: &[Cycle]) -> Self {
        Self { meters: windows.iter().map(|&cycle| Meter { cycle, used: 0.0, until: 0 }).collect() }
    }

    /// Draws `amount`, or as much of it as there is, and fails if that fills a window.
    pub(crate) fn draw(&mut self, amount: f64, now: i64) -> Result<(), Failure> {
        let drawn = self.meters.iter().map(|meter| meter.left(now)).fold(amount, f64::min);
        // A request that is turned away opens no window.
        let is_refused = self.meters.iter().any(|meter| meter.left(now) <= 0.0);
        let mut full_until = None;
        for meter in &mut self.meters {
            let left = meter.left(now) - drawn;
            if !is_refused {
                (meter.used, meter.until) = (meter.cycle.capacity - left, meter.next_reset(now));
            }
            if left <= 0.0 {
                full_until = full_until.max(Some(meter.until));
            }
        }
        full_until.map_or(Ok(()), |at| Err(FailureKind::Quota.because("").until(timestamp(at))))
    }

    pub(crate) fn reading(&self, rounding: fn(f64) -> f64, now: i64) -> Quota {
        let window = |meter @ Meter { cycle, .. }: &Meter| {
            let used = rounding(100.0 * (1.0 - meter.left(now) / cycle.capacity));
            let is_closed = cycle.opens_at_first_use() && meter.until <= now;
            Window::new(cycle.length.to_string(), used)
                .resetting((!is_closed).then(|| timestamp(meter.next_reset(now))))
                .lasting(Duration::from_secs(cycle.length.unsigned_abs()))
        };
        self.meters.iter().map(window).collect()
    }
}
