//! The earlier run of a batch: finding it, and what it leaves to be done.

use std::{collections::HashMap, time::Duration};

use fleet_core::{Workspace, batch::Fate, time::between};

use super::{CheckedBatch, Rerun};
use crate::{
    Result,
    error::refuse,
    ids::{BatchId, JobKey},
    store::{BatchRow, EarlierJob, Store},
};

/// How many finished runs are looked through for the jobs of a pipe.
const RECENT_RUNS: u32 = 16;

/// For how long jobs that come back reopen a run that finished without them. It is under a day, so
/// that a nightly batch is never given last night's answers.
const REOPENS_FOR: Duration = Duration::from_hours(12);

/// A run of a batch, beside today's list of jobs.
pub(crate) struct Earlier {
    pub(crate) row: BatchRow,
    /// Its jobs, by the keys that they have today.
    pub(crate) jobs: HashMap<JobKey, EarlierJob>,
    /// How many of today's jobs it has.
    pub(crate) shared: usize,
    /// Whether today's batch has anything to do in it. That is so if it is unfinished, or if it finished
    /// lately and has since been merged, or gained jobs, a check or a follow-up that mends a row.
    pub(crate) has_work_left: bool,
    /// The index of each job that the store has under the digest that fleet 0.1 gave it.
    respelt: Vec<usize>,
    /// Stored jobs whose digests have gone to one of those.
    pub(crate) displaced: Vec<EarlierJob>,
}

/// The run that a batch goes on with.
pub(super) struct Continued {
    pub(super) row: BatchRow,
    /// How many of today's jobs it has.
    pub(super) shared: usize,
}

/// How much to read of a run's jobs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    /// Only enough to tell whether the batch continues that run.
    Keys,
    /// Also how each job stands.
    Whole,
}

impl CheckedBatch {
    /// The last run of this batch.
    pub(crate) fn last_run(&self, store: &Store) -> Result<Option<Earlier>> {
        self.find_last_run(store, Detail::Whole)
    }

    /// The run that this one [continues](Self::continues), if any.
    pub(super) fn continued_run(
        &self,
        store: &Store,
        awaited: Option<BatchId>,
    ) -> Result<Option<Continued>> {
        let last = self.find_last_run(store, Detail::Keys)?;
        if !self.continues(last.as_ref(), awaited)? {
            return Ok(None);
        }
        Ok(last.map(|Earlier { row, shared, .. }| Continued { row, shared }))
    }

    fn find_last_run(&self, store: &Store, detail: Detail) -> Result<Option<Earlier>> {
        if let Some(run) = &self.batch.stored.run {
            let run = Earlier::load(store, store.batch(run.row.seq)?, self, detail)?;
            return Ok(Some(Earlier { has_work_left: true, ..run }));
        }
        let keys = [&*self.prepared.key, &self.prepared.former.key];
        let most = if self.batch.rerun == Rerun::RetryFailed { u32::MAX } else { RECENT_RUNS };
        let mut last: Option<Earlier> = None;
        for row in store.runs(keys, most)? {
            if last.is_some() && row.finished_at.is_some() && !row.has_cuts {
                continue;
            }
            let run = Earlier::load(store, row, self, detail)?;
            // A few of a long run's jobs may have been run by themselves since.
            let is_better = match &last {
                Some(last) => {
                    run.has_work_left && run.shared > last.shared && self.is_same_as(&run)
                }
                None => self.is_same_as(&run),
            };
            if is_better && last.insert(run).has_work_left {
                break;
            }
        }
        Ok(last)
    }

    /// Whether a run that has one of this batch's keys is a run of it.
    fn is_same_as(&self, run: &Earlier) -> bool {
        let own = self.batch.entries.len();
        let its = run.jobs.len();
        // Unrelated lists may share a line, and continuing the wrong run would reuse its options and answers.
        let shares_most = run.shared * 2 > own.min(its);
        match (&self.batch.name, &self.batch.source) {
            (Some(_), _) => shares_most || run.row.folder.as_ref() == Some(&self.prepared.folder),
            (None, Some(source)) => shares_most || source.file.is_some(),
            (None, None) => run.shared == own && own == its,
        }
    }

    /// Whether this run goes on with the `last`. `awaited` is one that was still going when this
    /// one arrived.
    pub(crate) fn continues(
        &self,
        last: Option<&Earlier>,
        awaited: Option<BatchId>,
    ) -> Result<bool> {
        Ok(match (self.batch.rerun, last) {
            (Rerun::RetryFailed, None) => {
                refuse!(NotFound, "this batch has not been run, so there is nothing to retry")
            }
            (Rerun::Fresh, _) | (_, None) => false,
            (Rerun::RetryFailed, Some(_)) => true,
            (Rerun::Continue, Some(last)) => last.has_work_left || Some(last.row.seq) == awaited,
        })
    }

    /// Whether the job at `index`, which was judged as `stored` says, has another check today.
    pub(crate) fn has_new_check(&self, index: usize, stored: &EarlierJob) -> bool {
        let variant = self.variant(index);
        variant.spec.standards().is_checked
            && stored.checked_by.is_some_and(|digest| digest != variant.check_digest)
    }

    /// What becomes of the job at `index`, which the run that is continued has as `stored`.
    pub(crate) fn fate(&self, index: usize, stored: Option<&EarlierJob>) -> Result<Fate> {
        let variant = self.variant(index);
        let fate = match stored {
            None | Some(EarlierJob { seq: None, .. }) => Fate::Repeated,
            Some(EarlierJob { past: None, .. }) => Fate::Continued,
            Some(EarlierJob { past: Some(past), .. }) => {
                self.batch.rerun.fate(*past, variant.spec.access())
            }
        };
        match &variant.gone {
            Some(error) if fate != Fate::Kept => Err(*error.clone()),
            _ => Ok(fate),
        }
    }
}

impl Earlier {
    /// A run with no jobs yet.
    pub(crate) fn empty(row: BatchRow) -> Self {
        let has_work_left = row.finished_at.is_none();
        Self {
            row,
            jobs: HashMap::new(),
            shared: 0,
            has_work_left,
            respelt: Vec::new(),
            displaced: Vec::new(),
        }
    }

    fn load(store: &Store, row: BatchRow, checked: &CheckedBatch, detail: Detail) -> Result<Self> {
        let is_recent = row
            .finished_at
            .is_some_and(|at| between(at, checked.prepared.checked_at) < REOPENS_FOR);
        // A new check reopens a recent run, and the keys do not show which check a job had.
        let has_check = checked.prepared.variants.iter().any(|it| it.spec.standards().is_checked);
        let jobs = if detail == Detail::Whole || is_recent && has_check {
            store.earlier_jobs(row.seq)?
        } else {
            store.earlier_keys(row.seq)?
        };
        let mut run = Self { jobs, ..Self::empty(row) };
        if run.row.key != checked.prepared.key {
            run.respell(checked);
        }
        // A follow-up has cleared the way for jobs that were skipped.
        if let Some(at) = store.mended_at(run.row.seq)? {
            run.has_work_left |= between(at, checked.prepared.checked_at) < REOPENS_FOR;
        }
        let was_merged = match &checked.batch.merged_into {
            Some(branch) if is_recent => store.was_merged(run.row.seq, branch)?,
            _ => false,
        };
        for index in 0..checked.batch.entries.len() {
            if let Some(job) = run.jobs.get(&checked.job_key(index)) {
                run.shared += 1;
                run.has_work_left |= was_merged;
                run.has_work_left |= is_recent && (job.is_cut || checked.has_new_check(index, job));
            }
        }
        Ok(run)
    }

    /// Gives the jobs of a run that fleet 0.1 began the keys that they have today.
    fn respell(&mut self, checked: &CheckedBatch) {
        // All come out before any goes back, since one's new digest may be another's old one.
        let mut found = Vec::new();
        for &(digest, index) in &checked.prepared.former.changed {
            let key = checked.variant(index).folder.with(digest);
            found.extend(self.jobs.remove(&key).map(|job| (index, job)));
        }
        for (index, job) in found {
            self.respelt.push(index);
            self.displaced.extend(self.jobs.insert(checked.job_key(index), job));
        }
    }

    /// Stores the run as today's command describes it.
    pub(crate) fn adopt(&self, store: &Store, checked: &CheckedBatch) -> Result<()> {
        let CheckedBatch { batch, prepared, .. } = checked;
        for &index in &self.respelt {
            let entry = &batch.entries[index];
            let digest = &prepared.digests[index];
            if let Some(job) = self.jobs[&checked.job_key(index)].seq {
                store.respell_job(job, digest, entry.id.as_deref(), &entry.prompt)?;
            }
        }
        // The folder is part of what the batch is known by, and so is never taken over.
        let mut options = batch.options.clone();
        options.cwd = None;
        // A project file that asked for it may be gone next time, as on another branch.
        if prepared.workspace == Some(Workspace::Worktree) {
            options.workspace = prepared.workspace;
        }
        store.describe_batch(&BatchRow {
            key: prepared.key.clone(),
            folder: Some(prepared.folder.clone()),
            options,
            template: batch.template().map(str::to_owned),
            budget: batch.budget,
            ..self.row.clone()
        })
    }
}
