//! Running a batch, and continuing one that an earlier run left unfinished.

mod list;
mod run;
mod steer;

use std::sync::Arc;

use fleet_core::{Hint, batch::Halt};
use fleet_process::{Host, Process, suspension::is_suspended};
use jiff::Timestamp;
pub use list::BatchSummary;
pub use run::{BatchControl, BatchInfo, BatchRun};
pub use steer::Added;

use super::{Caller, Fleet, Pause, merge::Intent};
use crate::{
    Result,
    engine::{Command, Rival},
    error::refuse,
    ids::BatchId,
    report::activity::BatchActivity,
    step::Outlet,
    submit::batch::{Batch, CheckedBatch},
    workspace::Pins,
};

/// A run of a batch that has been finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FinishedRun {
    /// When that was.
    pub finished_at: Timestamp,
    /// How many of its jobs are not `ok`.
    pub failures: usize,
}

impl BatchActivity {
    /// What is being done to the batch with this `id`, given whether a fleet is running its jobs.
    pub(in crate::client) fn of(host: &Host, id: &str, is_being_run: bool) -> Self {
        if is_being_run {
            Self::Running
        } else if Intent::exists(host, id) {
            Self::Merging
        } else {
            Self::Idle
        }
    }
}

impl Fleet {
    /// Checks a whole batch, and starts it. If another process is running the same batch, this waits
    /// for that one and then gives its outcomes, so that no job runs twice.
    pub async fn batch(&self, batch: impl Into<Batch>) -> Result<BatchRun> {
        let batch = batch.into();
        let mut awaited = None;
        let mut pause = Pause::default();
        loop {
            // It is checked again after each wait, since the other process may have stored options to keep.
            let Rival { row, pid, job } = match self.start_batch(&batch, awaited).await? {
                Ok(run) => return Ok(run),
                Err(rival) => rival,
            };
            if let (Some(tell), None) = (&batch.on_note, awaited) {
                let process =
                    pid.map_or("another process".to_owned(), |pid| format!("process {pid}"));
                let state = if pid.is_some_and(is_suspended) { ", and is suspended" } else { "" };
                let part = job.map(|job| format!("job {job} of ")).unwrap_or_default();
                tell(&format!(
                    "{process} is running {part}this batch ({}){state}; waiting for it",
                    row.id
                ));
            }
            let seq = *awaited.insert(row.seq);
            self.batch_at_rest(seq).await?;
            pause.wait().await;
        }
    }

    /// As [`batch`](Self::batch), but if another process is running the same batch, this starts
    /// nothing and gives that batch's id. If one has only a row that is in the way, it is an error.
    pub async fn try_batch(&self, batch: impl Into<Batch>) -> Result<Result<BatchRun, String>> {
        match self.start_batch(&batch.into(), None).await? {
            Ok(run) => Ok(Ok(run)),
            Err(Rival { row, job: Some(job), .. })
                if !Intent::exists(&self.setup().host, &row.id) =>
            {
                refuse!(
                    Busy(Hint::WaitFor(job.clone())),
                    "nothing was started, since job {job} of batch {} has not ended",
                    row.id
                )
            }
            Err(rival) => Ok(Err(rival.row.id)),
        }
    }

    /// Checks a batch and starts it, unless another fleet is running it.
    async fn start_batch(
        &self,
        batch: &Batch,
        awaited: Option<BatchId>,
    ) -> Result<Result<BatchRun, Rival>> {
        /// Jobs may be added to it between each check and its start.
        const TRIES: usize = 20;
        for tries in 0..TRIES {
            let checked = self.check_after(batch.clone(), awaited).await?;
            if awaited.is_none() && tries == 0 {
                checked.tell_note();
            }
            if let Some(started) = self.submit(checked, awaited).await? {
                return Ok(started);
            }
        }
        refuse!(Busy, "the batch keeps changing while it is being read; try again")
    }

    /// It gives `None` if the batch has to be checked again.
    async fn submit(
        &self,
        checked: Arc<CheckedBatch>,
        awaited: Option<BatchId>,
    ) -> Result<Option<Result<BatchRun, Rival>>> {
        let caller = Caller::new(self);
        let batch = checked.clone();
        let (outlet, signals) = Outlet::open();
        let specs = checked.prepared.variants.iter().map(|variant| &*variant.spec).collect();
        let pins = Pins::resolve(&self.setup().host, specs).await;
        let run =
            |reply| Command::RunBatch { caller: caller.id, batch, pins, awaited, outlet, reply };
        let accepted = self.engine().ask(run);
        Process::prepare();
        let Some(accepted) = accepted.await? else { return Ok(None) };
        Ok(Some(accepted.map(|accepted| BatchRun::live(caller, signals, &checked, accepted))))
    }

    /// The last run of this batch, if that is finished and running the batch now would repeat its
    /// jobs. [`Rerun::RetryFailed`](crate::Rerun::RetryFailed) would repeat only the failures.
    pub async fn would_repeat(&self, batch: &Batch) -> Result<Option<FinishedRun>> {
        let checked = self.check(batch.clone()).await?;
        let last = self.read(move |store, _| checked.last_run(store)).await?;
        let Some(last) = last.filter(|last| !last.has_work_left && last.shared > 0) else {
            return Ok(None);
        };
        let failures = last
            .jobs
            .values()
            .filter(|job| !job.is_cut && !job.past.is_some_and(|past| past.is_ok))
            .count();
        Ok(last.row.finished_at.map(|finished_at| FinishedRun { finished_at, failures }))
    }

    /// Waits until no process is running a batch, known by its name or id, and gives the outcomes
    /// that it has.
    pub async fn wait_batch(&self, batch: &str) -> Result<BatchRun> {
        let batch = batch.to_owned();
        let seq = self.read(move |store, _| store.find_batch(&batch)).await?;
        self.batch_at_rest(seq).await?;
        self.merges_at_rest(seq).await?;
        let fleet = self.clone();
        self.read(move |store, _| {
            let mut run = BatchRun::at_rest(&fleet, &store.batch(seq)?, store.batch_jobs(seq)?);
            run.halt = store
                .was_stopped(seq)?
                .then_some(Halt::Stopped)
                .or(store.is_paused(seq)?.then_some(Halt::Paused));
            Ok(run)
        })
        .await
    }

    pub(super) async fn batch_at_rest(&self, seq: BatchId) -> Result<()> {
        let mut pause = Pause::default();
        while self
            .read(move |store, holders| {
                let is_run = store.batch(seq)?.is_being_run(holders);
                Ok(is_run || !store.active_in_batch(seq, holders)?.is_empty())
            })
            .await?
        {
            pause.wait().await;
        }
        Ok(())
    }

    pub(super) async fn check(&self, batch: Batch) -> Result<Arc<CheckedBatch>> {
        self.check_after(batch, None).await
    }

    /// `awaited` is a run of it that was still going when the caller arrived.
    async fn check_after(
        &self,
        mut batch: Batch,
        awaited: Option<BatchId>,
    ) -> Result<Arc<CheckedBatch>> {
        if let Some(parent) = batch.parent.clone() {
            batch.fork = Some(self.fork_for_batch(parent).await?);
        }
        let setup = self.setup().clone();
        self.read(move |store, _| {
            batch.recall(&setup, store)?.with_additions(&setup, store, awaited).map(Arc::new)
        })
        .await
    }
}
