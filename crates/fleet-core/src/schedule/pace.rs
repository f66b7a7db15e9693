//! Spaces an account's starts. The limiter's state is stored, so all processes share one rate.

use std::{cell::Cell, num::NonZeroU32, time::Duration};

use governor::{
    RateLimiter,
    clock::{Clock, FakeRelativeClock},
    middleware::NoOpMiddleware,
    nanos::Nanos,
    state::{NotKeyed, StateStore},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::{after, between};

/// The limiter's next free moment, in nanoseconds since the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Pace(Option<u64>);

impl Pace {
    /// When the next start is allowed, if that is not now.
    pub(super) fn wait(mut self, per_minute: NonZeroU32, now: Timestamp) -> Option<Timestamp> {
        Some(after(now, self.spend(per_minute, now)?))
    }

    /// Counts a start if one is allowed, and otherwise gives the time until one is.
    pub(super) fn spend(&mut self, per_minute: NonZeroU32, now: Timestamp) -> Option<Duration> {
        let quota = governor::Quota::per_minute(per_minute).allow_burst(NonZeroU32::MIN);
        let elapsed = between(Timestamp::UNIX_EPOCH, now);
        // No honest wait is much over a minute, but a clock that was set back makes one.
        let next =
            self.0.filter(|&at| Duration::from_nanos(at) <= elapsed + Duration::from_mins(2));
        let cell = Cell::new(next);
        let clock = FakeRelativeClock::default();
        let limiter: RateLimiter<_, _, _, NoOpMiddleware<Nanos>> =
            RateLimiter::new(quota, Stored(&cell), clock.clone());
        clock.advance(elapsed);
        let refusal = limiter.check().err();
        self.0 = cell.get();
        refusal.map(|refusal| refusal.wait_time_from(clock.now()))
    }
}

struct Stored<'a>(&'a Cell<Option<u64>>);

impl StateStore for Stored<'_> {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (result, next) = decide(self.0.get().map(Nanos::new))?;
        self.0.set(Some(next.as_u64()));
        Ok(result)
    }
}
