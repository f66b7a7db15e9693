//! Looks for processes and kills them on a thread where blocking does no harm.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::{runtime::Handle, sync::Notify};

static SWEEPS: Mutex<Sweeps> =
    Mutex::new(Sweeps { begun: 0, unfinished: BTreeSet::new(), kept: Vec::new() });
static FINISHED: Notify = Notify::const_new();

struct Sweeps {
    begun: u64,
    unfinished: BTreeSet<u64>,
    /// Values to drop, each once the sweeps up to a number have finished.
    kept: Vec<(u64, Box<dyn Send>)>,
}

impl Sweeps {
    /// The number up to which all have finished.
    fn finished(&self) -> u64 {
        self.unfinished.first().map_or(self.begun, |oldest| oldest - 1)
    }
}

/// A sweep that has been begun.
#[derive(Clone, Copy)]
pub(super) struct Sweep(u64);

impl Sweep {
    /// Has `work` done in the background or, where there is no runtime, at once.
    pub(super) fn begin(work: impl FnOnce() + Send + 'static) -> Self {
        let sweep = {
            let mut sweeps = sweeps();
            sweeps.begun += 1;
            let number = sweeps.begun;
            sweeps.unfinished.insert(number);
            Self(number)
        };
        let task = Task { sweep, work: Some(Box::new(work)) };
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(move || drop(task))),
            Err(_) => drop(task),
        }
        sweep
    }

    /// It is cancel-safe.
    #[cfg_attr(windows, expect(dead_code, reason = "a job object leaves no strays to wait for"))]
    pub(super) async fn finished(self) {
        until(|sweeps| !sweeps.unfinished.contains(&self.0)).await;
    }
}

/// Waits until the descendants of every [`Process`](crate::Process) dropped so far are dead, as
/// are those of every [`Mark`](crate::Mark) killed so far.
pub async fn kills_finished() {
    let last = sweeps().begun;
    until(|sweeps| sweeps.finished() >= last).await;
}

/// Holds a value, such as a lock, that must outlive the processes which are dropped before this is.
///
/// It is [`kills_finished`] for a future that may be dropped, and so cannot wait.
pub struct UntilKilled(Option<Box<dyn Send>>);

impl UntilKilled {
    /// Holds `value`.
    pub fn new(value: impl Send + 'static) -> Self {
        Self(Some(Box::new(value)))
    }
}

impl fmt::Debug for UntilKilled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UntilKilled").finish_non_exhaustive()
    }
}

impl Drop for UntilKilled {
    fn drop(&mut self) {
        let mut sweeps = sweeps();
        let last = sweeps.begun;
        if sweeps.finished() < last
            && let Some(value) = self.0.take()
        {
            sweeps.kept.push((last, value));
        }
    }
}

/// Does its work when it is dropped, since a runtime that is shutting down drops tasks unrun.
struct Task {
    sweep: Sweep,
    work: Option<Box<dyn FnOnce() + Send>>,
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            work();
        }
        let mut sweeps = sweeps();
        sweeps.unfinished.remove(&self.sweep.0);
        let finished = sweeps.finished();
        let released: Vec<_> = sweeps.kept.extract_if(.., |(last, _)| *last <= finished).collect();
        // Dropping a value may begin another sweep.
        drop(sweeps);
        drop(released);
        FINISHED.notify_waiters();
    }
}

async fn until(condition: impl Fn(&Sweeps) -> bool) {
    loop {
        let finished = FINISHED.notified();
        if condition(&sweeps()) {
            return;
        }
        finished.await;
    }
}

fn sweeps() -> MutexGuard<'static, Sweeps> {
    SWEEPS.lock().unwrap_or_else(PoisonError::into_inner)
}
