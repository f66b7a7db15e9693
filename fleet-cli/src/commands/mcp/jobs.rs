//! The jobs and batches that this server has started, until they end.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fleet::{Event, Fleet, Outcome, Run};
use tokio::task::JoinHandle;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Job,
    Batch,
}

#[derive(Clone, Default)]
pub(super) struct Jobs {
    active: Arc<Mutex<Active>>,
    closing: CancellationToken,
    tasks: TaskTracker,
    batch_tasks: TaskTracker,
}

/// What stops each job or batch that has not ended.
type Active = BTreeMap<String, (Kind, CancellationToken)>;

impl Jobs {
    /// Counts work while it is being started. There is a limit, so that a caller in a loop cannot
    /// queue work without end, and calls that are made together cannot pass it.
    pub(super) fn reserve(&self, kind: Kind) -> Result<TaskTrackerToken, String> {
        let (most, what) = match kind {
            Kind::Job => (64, "jobs"),
            Kind::Batch => (4, "batches"),
        };
        let tasks = self.tasks_of(kind);
        if tasks.len() >= most {
            return Err(format!("{most} of your {what} have not ended; wait for one, or stop one"));
        }
        Ok(tasks.token())
    }

    /// Counts work that the keeper runs until it ends. Closing leaves it running.
    pub(super) fn watch(&self, fleet: Fleet, kind: Kind, id: String) {
        let jobs = self.clone();
        let stop = CancellationToken::new();
        self.lock().insert(id.clone(), (kind, stop.clone()));
        self.tasks_of(kind).spawn(async move {
            let ended = jobs.closing.run_until_cancelled(watch(&fleet, kind, &id, &stop)).await;
            if let Some(Err(error)) = ended {
                crate::output::warn(format!("cannot follow {id}: {error}"));
            }
            jobs.lock().remove(&id);
        });
    }

    /// Sees a job through to its end, whether or not anyone waits for the handle. Closing stops it.
    pub(super) fn keep(&self, run: Run) -> JoinHandle<fleet::Result<Outcome>> {
        let jobs = self.clone();
        let job = run.job().to_owned();
        let stop = self.closing.child_token();
        self.lock().insert(job.clone(), (Kind::Job, stop.clone()));
        self.tasks.spawn(async move {
            let outcome = drive(run, &stop).await;
            jobs.lock().remove(&job);
            outcome
        })
    }

    pub(super) fn active(&self, kind: Kind) -> Vec<String> {
        let active = self.lock();
        active.iter().filter(|(_, (its, _))| *its == kind).map(|(id, _)| id.clone()).collect()
    }

    /// Asks a job or a batch to stop, and says whether it was one of these.
    pub(super) fn stop(&self, id: &str) -> bool {
        self.lock().get(id).map(|(_, stop)| stop.cancel()).is_some()
    }

    /// Stops every job that runs in this process, and waits until their outcomes are stored.
    pub(super) async fn stop_all(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn tasks_of(&self, kind: Kind) -> &TaskTracker {
        match kind {
            Kind::Job => &self.tasks,
            Kind::Batch => &self.batch_tasks,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Active> {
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

async fn watch(fleet: &Fleet, kind: Kind, id: &str, stop: &CancellationToken) -> fleet::Result<()> {
    let ended = async {
        match kind {
            Kind::Job => fleet.wait(id).await.map(drop),
            Kind::Batch => fleet.wait_batch(id).await.map(drop),
        }
    };
    match (stop.run_until_cancelled(ended).await, kind) {
        (Some(ended), _) => ended,
        (None, Kind::Job) => fleet.stop(id).await.map(drop),
        (None, Kind::Batch) => fleet.stop_batch(id).await.map(drop),
    }
}
