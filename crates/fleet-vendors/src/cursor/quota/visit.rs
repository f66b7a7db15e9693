//! The calls of one reading, and how long they may take.

use std::time::Duration;

use fleet_core::{Failure, FailureKind, time::approximate};
use serde_json::{Map, Value};

/// How long a call may take, unless the caller says.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// The calls of one reading.
pub(super) struct Visit {
    /// How long each may take.
    pub(super) patience: Duration,
    /// The replies so far, by method.
    pub(super) replies: Map<String, Value>,
}

impl Visit {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, replies: Map::new() }
    }
}

/// The failure of a reading that took longer than `limit`.
pub(super) fn no_answer(limit: Duration) -> Failure {
    let limit = approximate(limit);
    FailureKind::Unavailable.because(format!("Cursor's quota service did not answer in {limit}"))
}
