//! Keeps a fleet's history bounded, in the background.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use fleet_process::Host;
use jiff::Timestamp;
use tokio::task::JoinHandle;

use super::prune::delete_finished;

/// Deletes what has grown too old, in rounds that are rare enough to cost a job nothing.
pub(super) struct Tidier {
    age: Duration,
    latest: Mutex<Option<Round>>,
}

struct Round {
    began_at: Timestamp,
    task: JoinHandle<()>,
}

impl Tidier {
    pub(super) fn new(age: Duration) -> Self {
        Self { age, latest: Mutex::default() }
    }

    pub(super) fn begin_if_due(&self, host: &Host) {
        let age = self.age;
        let now = host.now();
        let interval = age.clamp(Duration::from_mins(1), Duration::from_hours(1));
        let mut latest = self.latest();
        if let Some(Round { began_at, task }) = &*latest
            // The clock may have been set back.
            && (now.duration_since(*began_at).unsigned_abs() < interval || !task.is_finished())
        {
            return;
        }
        let host = host.clone();
        let task = tokio::spawn(async move {
            if let Err(error) = delete_finished(&host, age).await {
                tracing::warn!("cannot delete old jobs: {error}");
            }
        });
        *latest = Some(Round { began_at: now, task });
    }

    /// Waits for a round that is under way, or a short-lived program would never get through one.
    pub(super) async fn finish(&self) {
        let Some(round) = self.latest().take() else { return };
        // It has logged its own failure.
        let _ = round.task.await;
    }

    fn latest(&self) -> MutexGuard<'_, Option<Round>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
