//! Pausing, resuming and adding to a batch that is known by its name or id.

use std::sync::Arc;

use serde::Serialize;

use super::{BatchRun, Fleet};
use crate::{Batch, Result, engine::Command, workspace::Pins};

/// What came of [adding jobs](Fleet::add_jobs) to a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Added {
    /// The batch's id.
    pub batch: String,
    /// How many jobs are new.
    pub added: usize,
    /// How many were left out, since the batch had them.
    pub already: usize,
    /// Whether a fleet is running the batch, and it is not paused. If not, the jobs wait for it to be resumed.
    pub running: bool,
}

impl Fleet {
    /// Has whichever process runs a batch start no more of its jobs, and let the running ones
    /// finish. It returns at once, and says whether any process was running it.
    pub async fn pause_batch(&self, batch: &str) -> Result<bool> {
        let batch = batch.to_owned();
        let batch = self.read(move |store, _| store.find_batch(&batch)).await?;
        self.engine().ask(|reply| Command::Pause { batch, reply }).await
    }

    /// Continues a batch as it was last given, and gives every outcome, old and new. It needs
    /// neither the job file nor the folder that the program was in.
    pub async fn resume_batch(&self, batch: &str) -> Result<BatchRun> {
        self.batch(self.stored_batch(batch).await?).await
    }

    /// A batch as it was last given, to change and then hand to [`batch`](Self::batch). Any
    /// [options](Batch::options) that it is given go on top of those that it had.
    ///
    /// ```no_run
    /// # async fn example(fleet: fleet::Fleet) -> fleet::Result<()> {
    /// let again = fleet.stored_batch("nightly").await?.rerun(fleet::Rerun::RetryFailed);
    /// let mut run = fleet.batch(again).await?;
    /// # Ok(()) }
    /// ```
    pub async fn stored_batch(&self, batch: &str) -> Result<Batch> {
        let batch = batch.to_owned();
        self.read(move |store, _| {
            store.at_one_moment(|| Batch::from_store(store, store.find_batch(&batch)?))
        })
        .await
    }

    /// Adds `jobs` to a batch, running or not, under its options. It returns once they are stored.
    /// Jobs that the batch has already are left out, so adding the same list twice does no harm.
    pub async fn add_jobs(&self, batch: &str, jobs: impl Into<Batch>) -> Result<Added> {
        let name = batch.to_owned();
        let jobs = jobs.into();
        let row = self.read(move |store, _| store.batch(store.find_batch(&name)?)).await?;
        loop {
            let setup = self.setup().clone();
            let offered = jobs.clone();
            let addition = self.read(move |store, _| {
                store.at_one_moment(|| offered.check_addition(&setup, store, row.seq))
            });
            let addition = Arc::new(addition.await?);
            let specs = addition.checked.prepared.variants.iter().map(|it| &*it.spec).collect();
            let pins = Pins::resolve(&self.setup().host, specs).await;
            let added = addition.new;
            let add = |reply| Command::AddJobs { addition, pins, reply };
            if let Some(running) = self.engine().ask(add).await? {
                let already = jobs.entries.len() - added;
                return Ok(Added { batch: row.id, added, already, running });
            }
        }
    }

    /// A reader of more jobs for a batch, which has that batch's template.
    #[cfg(feature = "job-files")]
    pub async fn job_file_for(&self, batch: &str) -> Result<crate::JobFile> {
        let batch = batch.to_owned();
        let row = self.read(move |store, _| store.batch(store.find_batch(&batch)?)).await?;
        let mut reader = crate::JobFile::default();
        if let Some(template) = row.template {
            reader = reader.template(template);
        }
        if let Some(check) = row.options.check {
            reader = reader.values_for(check);
        }
        Ok(reader)
    }
}
