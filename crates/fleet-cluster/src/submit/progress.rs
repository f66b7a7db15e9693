//! How a batch is going, and whether it should go on. It does no I/O.

use fleet::{Halt, Outcome, Status};
use fleet_core::batch::HaltCounter;

#[derive(Default)]
pub(crate) struct Progress {
    counter: HaltCounter,
    /// Why the rest of the jobs are not to be run.
    pub(super) halt: Option<Halt>,
    any_stopped: bool,
    pub(crate) work_remains: bool,
}

impl Progress {
    pub(super) fn new(most_failures: Option<usize>) -> Self {
        Self { counter: HaltCounter::new(most_failures), ..Self::default() }
    }

    /// Counts an outcome, and says whether it is the one that halts the batch.
    pub(super) fn add(&mut self, outcome: &Outcome) -> bool {
        self.any_stopped |= outcome.status == Status::Stopped;
        self.work_remains |= matches!(outcome.status, Status::Stopped | Status::Waiting);
        if self.halt.is_some() {
            return false;
        }
        self.halt = self.counter.count(outcome);
        self.halt.is_some()
    }

    pub(crate) fn ended_early(&self) -> Option<Halt> {
        self.any_stopped.then(|| self.halt.unwrap_or(Halt::Stopped))
    }
}
