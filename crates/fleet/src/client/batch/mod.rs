//! Running a batch, and continuing one that an earlier run left unfinished.

mod run;

use std::{path::PathBuf, sync::Arc};

pub use run::{BatchControl, BatchInfo, BatchRun};

use super::{Caller, Fleet, Pause};
use crate::{
    Result, blocking,
    engine::{Command, Rival},
    ids::BatchId,
    step::Outlet,
    submit::batch::{Batch, CheckedBatch, Earlier},
};

impl Fleet {
    /// Checks a whole batch, and starts it. If another process is running the same batch, this waits
    /// for that one and then gives its outcomes, so that no job runs twice.
    pub async fn batch(&self, batch: impl Into<Batch>) -> Result<BatchRun> {
        let checked = self.check(batch.into()).await?;
        let (mut awaited, mut pause) = (None, Pause::default());
        loop {
            let Rival { row, pid } = match self.submit(checked.clone(), awaited).await? {
                Ok(run) => return Ok(run),
                Err(rival) => rival,
            };
            if let Some(tell) = checked.batch.on_note.as_ref().filter(|_| awaited.is_none()) {
                let process =
                    pid.map_or("another process".to_owned(), |pid| format!("process {pid}"));
                tell(&format!("{process} is running this batch ({}); waiting for it", row.id));
            }
            let seq = *awaited.insert(row.seq);
            self.batch_at_rest(seq).await?;
            pause.wait().await;
        }
    }

    /// As [`batch`](Self::batch), but if another process is running the same batch, this starts
    /// nothing and gives that batch's id.
    pub async fn try_batch(&self, batch: impl Into<Batch>) -> Result<Result<BatchRun, String>> {
        let checked = self.check(batch.into()).await?;
        Ok(self.submit(checked, None).await?.map_err(|rival| rival.row.id))
    }

    /// Starts a batch, unless another fleet is running it.
    async fn submit(
        &self,
        checked: Arc<CheckedBatch>,
        awaited: Option<BatchId>,
    ) -> Result<Result<BatchRun, Rival>> {
        let (caller, batch) = (Caller::new(self), checked.clone());
        let (outlet, signals) = Outlet::open();
        let run = |reply| Command::RunBatch { caller: caller.id, batch, awaited, outlet, reply };
        let accepted = self.engine().ask(run).await?;
        Ok(accepted.map(|accepted| BatchRun::live(caller, signals, &checked, accepted)))
    }

    /// How many jobs were not `ok` in the last run of this batch, if that run finished. Running the
    /// batch now would repeat all its jobs, where [`crate::Rerun::RetryFailed`] would not.
    /// It is 0 if the batch has none of that run's jobs any more.
    pub async fn failures_last_time(&self, batch: &Batch) -> Result<usize> {
        let prepared = batch.prepare(self.setup())?;
        self.read(move |store, _| {
            let Some(row) = store.latest_batch(prepared.keys())?.filter(|row| row.finished) else {
                return Ok(0);
            };
            let jobs = Earlier::load(store, row, &prepared)?.jobs;
            let repeats_any = prepared.digests.iter().any(|digest| jobs.contains_key(digest));
            Ok(if repeats_any { jobs.values().filter(|job| !job.ok).count() } else { 0 })
        })
        .await
    }

    /// Checks a batch, and lists the files that its options come from: the config, project files,
    /// and those that `system` and `schema` name. A program's output should replace none of them.
    pub fn batch_inputs(&self, batch: &Batch) -> Result<Vec<PathBuf>> {
        let mut inputs = batch.prepare(self.setup())?.inputs;
        inputs.insert(crate::setup::config_path(&self.setup().host));
        Ok(inputs.into_iter().collect())
    }

    /// Waits until no process is running a batch, known by its name or id, and gives the outcomes
    /// that it has.
    pub async fn wait_batch(&self, batch: &str) -> Result<BatchRun> {
        let batch = batch.to_owned();
        let seq = self.read(move |store, _| store.find_batch(&batch)).await?;
        self.batch_at_rest(seq).await?;
        let (row, jobs) =
            self.read(move |store, _| Ok((store.batch(seq)?, store.batch_jobs(seq)?))).await?;
        Ok(BatchRun::at_rest(self, &row, jobs))
    }

    pub(super) async fn batch_at_rest(&self, seq: BatchId) -> Result<()> {
        let mut pause = Pause::default();
        while self
            .read(move |store, holders| {
                Ok(store.batch(seq)?.holder.is_some_and(|h| holders.is_alive(h)))
            })
            .await?
        {
            pause.wait().await;
        }
        Ok(())
    }

    pub(super) async fn check(&self, batch: Batch) -> Result<Arc<CheckedBatch>> {
        let setup = self.setup().clone();
        let check = move || batch.prepare(&setup).map(|prepared| CheckedBatch { prepared, batch });
        let checked = blocking(check).await?;
        if let (Some(tell), Some(note)) = (&checked.batch.on_note, &checked.prepared.note) {
            tell(note);
        }
        Ok(Arc::new(checked))
    }
}
