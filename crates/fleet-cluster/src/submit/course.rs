//! How a batch is going, and whether it should go on. It does no I/O.

use std::num::NonZeroUsize;

use fleet::{FailureKind, Halt, Outcome, Status};

#[derive(Default)]
pub(crate) struct Course {
    failures: usize,
    blocked_in_a_row: usize,
    /// Why the rest of the jobs are not to be run.
    pub(super) halt: Option<String>,
    any_stopped: bool,
    pub(crate) work_remains: bool,
}

impl Course {
    /// Counts an outcome, and says whether it is the one that halts the batch.
    pub(super) fn add(&mut self, outcome: &Outcome, most_failures: Option<NonZeroUsize>) -> bool {
        self.any_stopped |= outcome.status == Status::Stopped;
        self.work_remains |= matches!(outcome.status, Status::Stopped | Status::Waiting);
        if outcome.carried_over || self.halt.is_some() {
            return false;
        }
        let blocked = outcome.error.as_ref().filter(|error| error.kind == FailureKind::Blocked);
        self.blocked_in_a_row = blocked.map_or(0, |_| self.blocked_in_a_row + 1);
        self.failures += usize::from(matches!(outcome.status, Status::Failed | Status::Incomplete));
        if let Some(last) = blocked.filter(|_| self.blocked_in_a_row >= Halt::BLOCKED_IN_A_ROW) {
            self.halt =
                Some(format!("{} jobs in a row were blocked: {last}", Halt::BLOCKED_IN_A_ROW));
        } else if most_failures.is_some_and(|most| self.failures >= most.get()) {
            self.halt = Some(Halt::Failures(self.failures).to_string());
        }
        self.halt.is_some()
    }

    pub(crate) fn ended_early(self) -> Option<String> {
        self.any_stopped.then(|| self.halt.unwrap_or_else(|| Halt::Stopped.to_string()))
    }
}
