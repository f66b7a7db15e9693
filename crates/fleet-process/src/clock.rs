//! A monotonic clock that stands still while this process's children are frozen.

use std::{
    fmt,
    sync::{LazyLock, PoisonError, RwLock},
    time::{self, Duration},
};

use tokio::{sync::Notify, task::coop::unconstrained};

/// How long this process is given to read what is waiting, after it was itself stopped.
const CATCH_UP: Duration = Duration::from_secs(1);
/// How often a sleep that is within `CATCH_UP` of its end looks for signs of such a stop.
const TICK: Duration = Duration::from_millis(100);
/// A timer that is this late was not held up by ordinary work.
const OVERSLEPT: Duration = Duration::from_millis(200);

static CLOCK: LazyLock<RwLock<Clock>> = LazyLock::new(|| {
    RwLock::new(Clock { stops: 0, shown: Duration::ZERO, at: time::Instant::now() })
});
static RESUMED: Notify = Notify::const_new();

struct Clock {
    /// How many callers are keeping it stopped.
    stops: usize,
    /// What it showed `at` its last stop or start.
    shown: Duration,
    at: time::Instant,
}

impl Clock {
    fn read(&self) -> Duration {
        if self.stops == 0 { self.shown + self.at.elapsed() } else { self.shown }
    }
}

/// Stops the clock. If it was running, `then` is called before anything sees the change.
pub(crate) fn stop(then: impl FnOnce()) {
    let mut clock = CLOCK.write().unwrap_or_else(PoisonError::into_inner);
    clock.shown = clock.read();
    clock.stops += 1;
    if clock.stops == 1 {
        then();
    }
}

/// Undoes one [`stop`]. If that was the last, `first` is called before the clock runs again.
pub(crate) fn resume(first: impl FnOnce()) {
    let mut clock = CLOCK.write().unwrap_or_else(PoisonError::into_inner);
    clock.stops -= 1;
    if clock.stops == 0 {
        first();
        clock.at = time::Instant::now();
        RESUMED.notify_waiters();
    }
}

/// Waits until the clock runs, and keeps it from stopping during `work`, which must not read it.
pub(crate) async fn while_running<T>(work: impl FnOnce() -> T) -> T {
    loop {
        let resumed = RESUMED.notified();
        {
            let clock = CLOCK.read().unwrap_or_else(PoisonError::into_inner);
            if clock.stops == 0 {
                return work();
            }
        }
        resumed.await;
    }
}

/// A moment on the clock that stands still while children are frozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

impl Instant {
    /// The present.
    pub fn now() -> Self {
        Self(CLOCK.read().unwrap_or_else(PoisonError::into_inner).read())
    }

    /// For how long children have been free to run since then.
    pub fn elapsed(self) -> Duration {
        Self::now().0 - self.0
    }
}

/// Waits until children have been free to run for `duration`, counted from this call.
///
/// SIGSTOP stops this process unawares, and not its children, whose answers then wait in their
/// pipes. So a sleep that wakes far too late lasts a second more, in which those can be read.
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send {
    let began = Instant::now();
    async move {
        let mut length = duration;
        loop {
            let left = length.saturating_sub(began.elapsed());
            if left.is_zero() {
                return;
            }
            while_running(|| ()).await;
            let nap = if left > CATCH_UP { left - CATCH_UP } else { left.min(TICK) };
            let lay_down = Instant::now();
            // A flood of output could otherwise use up each of the task's turns before this.
            unconstrained(tokio::time::sleep(nap)).await;
            let overslept = lay_down.elapsed().saturating_sub(nap) > OVERSLEPT;
            // Only once, or a machine that is always slow would have no deadlines.
            if overslept && length == duration {
                length = duration.max(began.elapsed() + CATCH_UP);
            }
        }
    }
}

/// Awaits `work` for as long as a [`sleep`] of `limit` lasts.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    tokio::select! {
            biased;
            done = work => Ok(done),
            // Work that is always ready would otherwise use up the task's turn, and starve the timer.
    () = tokio::task::coop::unconstrained(sleep(limit)) => Err(Elapsed(())),
        }
}

/// The error of a [`timeout`] whose limit came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elapsed(());

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time limit has passed")
    }
}

impl std::error::Error for Elapsed {}
