//! The checks of one session that have yet to be made.

use std::{collections::VecDeque, num::NonZeroUsize, sync::LazyLock};

use super::queue::Ticket;

pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

/// One session's checks.
#[derive(Default)]
pub(super) struct Checks {
    /// The jobs whose work waits for a core.
    pub(super) waiting: VecDeque<Ticket>,
    pub(super) running: usize,
    pub(super) trial: Trial,
}

/// A first run of a session's check, on the base commit, which shows whether the check can run at
/// all. No job starts until it is over.
#[derive(Default)]
pub(super) enum Trial {
    #[default]
    NotNeeded,
    /// It is to be made with this job's options.
    Due(Ticket),
    Running,
    Passed,
}

impl Checks {
    /// Has the check of this job tried on the base, unless another job's is.
    pub(super) fn try_first(&mut self, ticket: &Ticket) {
        if matches!(self.trial, Trial::NotNeeded) && ticket.spec.check().is_some() {
            self.trial = Trial::Due(ticket.clone());
        }
    }

    pub(super) fn is_on_trial(&self) -> bool {
        matches!(self.trial, Trial::Due(_) | Trial::Running)
    }
}
