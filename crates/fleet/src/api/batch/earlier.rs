//! The earlier run that a batch continues.

use std::collections::HashMap;

use crate::{
    Batch, Result,
    batch::Prepared,
    store::{BatchRow, EarlierJob, Store},
};

pub(crate) struct Earlier {
    pub(super) row: BatchRow,
    /// Its jobs, by the digests that they have today.
    pub(super) jobs: HashMap<[u8; 16], EarlierJob>,
    /// The index of each job that the store has under the digest that fleet 0.1 gave it.
    respelt: Vec<usize>,
    /// Stored jobs whose digests have gone to one of those.
    displaced: Vec<EarlierJob>,
}

impl Earlier {
    /// A run with no jobs yet.
    pub(super) fn empty(row: BatchRow) -> Self {
        Self { row, jobs: HashMap::new(), respelt: Vec::new(), displaced: Vec::new() }
    }

    pub(super) fn load(store: &Store, row: BatchRow, prepared: &Prepared) -> Result<Self> {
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
    pub(super) fn adopt(&self, store: &Store, batch: &Batch, prepared: &Prepared) -> Result<()> {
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
    pub(super) fn dropped(&self) -> impl Iterator<Item = &EarlierJob> {
        self.jobs.values().chain(&self.displaced)
    }
}
