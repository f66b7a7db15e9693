//! Whether a batch was done when it was wanted.

use fleet_core::Status;
use jiff::Timestamp;
use serde::Serialize;

use crate::store::ReportRow;

/// A batch's [deadline](crate::Batch::by), and whether it was kept.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deadline {
    /// When the batch was wanted.
    pub at: Timestamp,
    /// Whether that time came with jobs left.
    pub missed: bool,
    /// How many were left then.
    pub late: usize,
}

impl Deadline {
    pub(super) fn new(at: Timestamp) -> Self {
        Self { at, missed: false, late: 0 }
    }

    /// A row is done at its first final outcome, so a person's later follow-up does not make it late.
    pub(super) fn count(&mut self, row: &ReportRow, now: Timestamp) {
        let mut outcomes = row.first.iter().chain(&row.later);
        let ended = outcomes.find(|it| !matches!(it.status, Status::Waiting | Status::Stopped));
        if ended.map_or(now, |outcome| outcome.finished_at) > self.at {
            self.missed = true;
            self.late += 1;
        }
    }
}
