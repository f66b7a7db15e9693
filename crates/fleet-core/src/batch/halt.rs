//! When a batch starts no more jobs.

use std::fmt;

use crate::{Access, Budget, Check, FailureKind, Hint, Outcome, Status, text};

/// Why a batch ended before all its jobs had run. The same batch, run again, continues.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Halt {
    /// The caller let the running jobs finish and had no more started.
    Drained,
    /// The caller, or another process, stopped it.
    Stopped,
    /// It was paused, from any process.
    Paused,
    /// This many jobs failed.
    Failures(usize),
    /// Several jobs in a row were blocked, and needed this access.
    Blocked(Access),
    /// Several jobs in a row were blocked by their own list of tools.
    BlockedByTools,
    /// This budget is spent.
    Budget(Budget),
    /// A checkout could not be set up.
    Setup,
    /// Its check cannot run on the base.
    CheckCannotRun,
    /// Its check could not tell for several jobs in a row.
    CheckCannotTell,
    /// Its first jobs failed their check just as the base does.
    CheckFailsAnyway,
}

impl Halt {
    /// Jobs in a row that may be blocked before the rest are taken to need more access too.
    const BLOCKED_IN_A_ROW: usize = 3;

    /// Jobs that may fare alike at their check before the check is taken to be at fault.
    const CHECKED_ALIKE: usize = 3;

    /// What would let the batch go on, if running it again is not enough.
    pub fn hint(self) -> Option<Hint> {
        match self {
            Self::Blocked(access) => Some(Hint::Access(access)),
            Self::BlockedByTools => Some(Hint::Tools),
            Self::CheckCannotTell | Self::CheckFailsAnyway => Some(Hint::MendCheck),
            _ => None,
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drained => f.write_str("it was interrupted"),
            Self::Stopped => f.write_str("it was stopped"),
            Self::Paused => f.write_str("it was paused"),
            Self::Failures(count) => write!(f, "{} failed", text::count(*count, "job")),
            Self::Blocked(_) | Self::BlockedByTools => {
                write!(f, "{} jobs in a row were blocked", Self::BLOCKED_IN_A_ROW)
            }
            Self::Setup => f.write_str("its setup failed"),
            Self::CheckCannotRun => f.write_str("its check cannot run"),
            Self::CheckCannotTell => {
                write!(f, "{} jobs in a row could not be checked", Self::CHECKED_ALIKE)
            }
            Self::CheckFailsAnyway => write!(
                f,
                "its first {} jobs failed the check just as the base does",
                Self::CHECKED_ALIKE
            ),
            Self::Budget(budget) => write!(f, "its budget of {budget} is spent"),
        }
    }
}

/// Counts the outcomes of one run of a batch, and says when they call for a halt.
#[derive(Clone, Debug, Default)]
pub struct HaltCounter {
    most_failures: Option<usize>,
    failures: usize,
    blocked_in_a_row: usize,
    unchecked_in_a_row: usize,
    /// What the check said of the base, until a job has fared otherwise.
    base: Option<Check>,
    failed_like_base: usize,
}

impl HaltCounter {
    /// A counter that also halts once `most_failures` jobs have failed.
    pub fn new(most_failures: Option<usize>) -> Self {
        Self { most_failures, ..Self::default() }
    }

    /// Notes what the check said of the base, before any job had run.
    pub fn tried_on_base(&mut self, check: Check) {
        self.base = Some(check);
    }

    /// Counts an outcome. Those of earlier runs, and of jobs that were not run, say nothing.
    pub fn count(&mut self, outcome: &Outcome) -> Option<Halt> {
        match &outcome.error {
            _ if outcome.carried_over => return None,
            Some(failure) if failure.is_of_setup() => return Some(Halt::Setup),
            Some(failure) if failure.is_of_check_itself() => return Some(Halt::CheckCannotRun),
            _ if matches!(outcome.status, Status::Waiting | Status::Skipped) => return None,
            _ => {}
        }
        if let Some(halt) = outcome.check.as_ref().and_then(|check| self.count_check(check)) {
            return Some(halt);
        }
        if matches!(outcome.status, Status::Failed | Status::Incomplete) {
            self.failures += 1;
        }
        match outcome.error.as_ref().filter(|error| error.kind == FailureKind::Blocked) {
            None => self.blocked_in_a_row = 0,
            Some(blocked) => {
                self.blocked_in_a_row += 1;
                if self.blocked_in_a_row >= Halt::BLOCKED_IN_A_ROW {
                    return Some(match blocked.hint {
                        Some(Hint::Tools) => Halt::BlockedByTools,
                        Some(Hint::Access(needed)) => Halt::Blocked(needed),
                        _ => Halt::Blocked(Access::Full),
                    });
                }
            }
        }
        let has_too_many = self.most_failures.is_some_and(|most| self.failures >= most);
        has_too_many.then_some(Halt::Failures(self.failures))
    }

    fn count_check(&mut self, check: &Check) -> Option<Halt> {
        if check.passed.is_none() {
            self.unchecked_in_a_row += 1;
            return (self.unchecked_in_a_row >= Halt::CHECKED_ALIKE)
                .then_some(Halt::CheckCannotTell);
        }
        self.unchecked_in_a_row = 0;
        if !self.base.as_ref().is_some_and(|base| check.fails_like(base)) {
            self.base = None;
            return None;
        }
        self.failed_like_base += 1;
        (self.failed_like_base >= Halt::CHECKED_ALIKE).then_some(Halt::CheckFailsAnyway)
    }
}
