//! The jobs that this server has started. None outlives it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fleet::{Event, Outcome, Run};
use tokio::task::JoinHandle;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// So that a caller in a loop cannot queue work without end.
const MOST: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Jobs {
    /// What stops each job that has not ended.
    active: Arc<Mutex<BTreeMap<String, CancellationToken>>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Jobs {
    /// Counts a job while it is being started, so that calls made together cannot pass the limit.
    pub(super) fn reserve(&self) -> Result<TaskTrackerToken, String> {
        let place = (self.tasks.len() < MOST).then(|| self.tasks.token());
        place
            .ok_or_else(|| format!("{MOST} of your jobs have not ended; wait for one, or stop one"))
    }

    /// Sees a job through to its end, whether or not anyone waits for the handle.
    pub(super) fn keep(&self, run: Run) -> JoinHandle<fleet::Result<Outcome>> {
        let (jobs, job, stop) = (self.clone(), run.job().to_owned(), self.closing.child_token());
        self.lock().insert(job.clone(), stop.clone());
        self.tasks.spawn(async move {
            let outcome = drive(run, &stop).await;
            jobs.lock().remove(&job);
            outcome
        })
    }

    pub(super) fn active(&self) -> Vec<String> {
        self.lock().keys().cloned().collect()
    }

    /// Asks a job to stop, and says whether it was one of these.
    pub(super) fn stop(&self, job: &str) -> bool {
        self.lock().get(job).map(CancellationToken::cancel).is_some()
    }

    /// Stops every job, and waits until their outcomes are stored.
    pub(super) async fn stop_all(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, CancellationToken>> {
        self.active.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn drive(mut run: Run, stop: &CancellationToken) -> fleet::Result<Outcome> {
    while let Some(Some(event)) = stop.run_until_cancelled(run.next()).await {
        if let Event::Done { outcome } = event? {
            return Ok(*outcome);
        }
    }
    run.stop();
    run.outcome().await
}
