//! The earlier run that a batch continues.

use std::collections::HashMap;

use super::{Batch, Prepared, Rerun};
use crate::{
    Result,
    error::refuse,
    ids::BatchId,
    store::{BatchRow, EarlierJob, Store},
};

/// A batch that has been checked.
pub(crate) struct CheckedBatch {
    pub(crate) batch: Batch,
    pub(crate) prepared: Prepared,
}

impl CheckedBatch {
    /// The run to continue, if any. `awaited` is one that was still going when this one arrived.
    pub(crate) fn earlier(
        &self,
        store: &Store,
        awaited: Option<BatchId>,
    ) -> Result<Option<Earlier>> {
        let latest = store.latest_batch(self.prepared.keys())?;
        let row = match self.batch.rerun {
            Rerun::Fresh => None,
            Rerun::Continue => latest.filter(|row| !row.finished || Some(row.seq) == awaited),
            Rerun::RetryFailed if latest.is_none() => {
                refuse!("this batch has not been run, so there is nothing to retry")
            }
            Rerun::RetryFailed => latest,
        };
        row.map(|row| Earlier::load(store, row, &self.prepared)).transpose()
    }

    /// Whether the job at `index` keeps the outcome that it has.
    pub(crate) fn is_done(&self, index: usize, earlier: &Earlier) -> bool {
        let access = self.prepared.variants[self.batch.entries[index].variant].spec.access();
        earlier.jobs.get(&self.prepared.digests[index]).is_some_and(|job| {
            let unblocked = job.blocked_at.is_some_and(|had| access > had);
            job.settled && (job.ok || self.batch.rerun != Rerun::RetryFailed && !unblocked)
        })
    }
}

pub(crate) struct Earlier {
    pub(crate) row: BatchRow,
    /// Its jobs, by the digests that they have today.
    pub(crate) jobs: HashMap<[u8; 16], EarlierJob>,
    /// The index of each job that the store has under the digest that fleet 0.1 gave it.
    respelt: Vec<usize>,
    /// Stored jobs whose digests have gone to one of those.
    displaced: Vec<EarlierJob>,
}

impl Earlier {
    /// A run with no jobs yet.
    pub(crate) fn empty(row: BatchRow) -> Self {
        Self { row, jobs: HashMap::new(), respelt: Vec::new(), displaced: Vec::new() }
    }

    pub(crate) fn load(store: &Store, row: BatchRow, prepared: &Prepared) -> Result<Self> {
        let mut earlier = Self { jobs: store.earlier_jobs(row.seq)?, ..Self::empty(row) };
        if earlier.row.key == prepared.key {
            return Ok(earlier);
        }
        // All come out before any goes back, since one's new digest may be another's old one.
        let mut found = Vec::new();
        for (digest, index) in &prepared.former.changed {
            found.extend(earlier.jobs.remove(digest).map(|job| (*index, job)));
        }
        for (index, job) in found {
            earlier.respelt.push(index);
            earlier.displaced.extend(earlier.jobs.insert(prepared.digests[index], job));
        }
        Ok(earlier)
    }

    /// Stores a run that fleet 0.1 began as it would be stored today.
    pub(crate) fn adopt(&self, store: &Store, batch: &Batch, prepared: &Prepared) -> Result<()> {
        if self.row.key == prepared.key {
            return Ok(());
        }
        for &index in &self.respelt {
            let (entry, digest) = (&batch.entries[index], &prepared.digests[index]);
            store.respell_job(self.jobs[digest].seq, digest, entry.id.as_deref(), &entry.prompt)?;
        }
        store.rekey_batch(self.row.seq, &prepared.key)
    }

    /// The jobs that have not been taken out of `jobs`, and so are no longer in the batch.
    pub(crate) fn dropped(&self) -> impl Iterator<Item = &EarlierJob> {
        self.jobs.values().chain(&self.displaced)
    }
}
