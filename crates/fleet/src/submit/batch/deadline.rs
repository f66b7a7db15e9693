//! When a batch is wanted, and what keeps its jobs from all running at once.

use std::{collections::HashSet, time::Duration};

use fleet_core::{batch::By, schedule::Deadline, time::between};
use jiff::Timestamp;

use super::{Batch, CheckedBatch, Rerun};
use crate::{
    Result,
    error::refuse,
    setup::Setup,
    store::{BatchRow, Due, Store},
};

impl Batch {
    /// Says when the batch is wanted. It then uses the cheapest quota that gets it done in time, and
    /// leaves other accounts idle. Without this it is as quick as it can be.
    ///
    /// A run that is continued keeps its instant, unless it is given a different `by`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let tonight = fleet::Batch::new(["one", "two"]).by(Duration::from_hours(8));
    /// let by_morning = tonight.by("08:00".parse::<fleet::By>()?);
    /// # Ok::<(), String>(())
    /// ```
    pub fn by(mut self, by: impl Into<By>) -> Self {
        self.by = Some(by.into());
        self
    }
}

/// The instant that `by` means at `now`, which must be yet to come.
pub(crate) fn instant(by: By, setup: &Setup, now: Timestamp) -> Result<Option<Timestamp>> {
    let at = by.instant(now, || setup.host.zone(None));
    if at.is_some_and(|at| at <= now) {
        refuse!("the deadline `{by}` leaves no time; give a later one, or `none`");
    }
    Ok(at)
}

impl CheckedBatch {
    /// When the batch is wanted, given the run that it continues.
    pub(crate) fn due(
        &self,
        setup: &Setup,
        store: &Store,
        continued: Option<&BatchRow>,
    ) -> Result<Option<Due>> {
        if let Some(run) = continued
            && let Some(earlier) = store.due(run.seq)?
        {
            // Retrying a finished run is new work, for which `8h` starts again.
            let is_new_work = self.batch.rerun == Rerun::RetryFailed && run.finished_at.is_some();
            if self.batch.by.is_none_or(|by| by.to_string() == earlier.given && !is_new_work) {
                return Ok(Some(earlier));
            }
        }
        let Some(by) = self.batch.by.or(setup.by) else { return Ok(None) };
        Ok(Some(Due { given: by.to_string(), at: instant(by, setup, self.prepared.checked_at)? }))
    }

    /// What the scheduler is told of a deadline. `runs` says which jobs are yet to be done.
    pub(crate) fn deadline(&self, at: Timestamp, runs: impl Fn(usize) -> bool) -> Deadline {
        let queued = (0..self.batch.entries.len()).filter(|&index| runs(index)).count();
        let mut deadline = Deadline::new(at, queued);
        deadline.at_once = self.most_at_once();
        deadline.stages = self.prepared.graph.longest_chain(runs).max(1);
        deadline
    }

    /// How many of its jobs can run at once, whatever slots there are.
    pub(crate) fn most_at_once(&self) -> usize {
        let trees = self.prepared.variants.iter().map(|variant| variant.spec.exclusive_tree());
        let trees = trees.collect::<Option<HashSet<_>>>();
        let by_trees = trees.map_or(usize::MAX, |trees| trees.len().max(1));
        self.prepared.rules.at_once.unwrap_or(usize::MAX).min(by_trees)
    }

    /// How long it waits for a reset. Unless it was told, any that comes before its deadline will do.
    pub(crate) fn wait_given(&self, deadline: Timestamp, setup: &Setup) -> Duration {
        let wait = self.prepared.rules.wait;
        match self.batch.wait.or(setup.wait) {
            Some(_) => wait,
            None => wait.max(between(self.prepared.checked_at, deadline)),
        }
    }
}
