//! What becomes of each job of a continued batch, given what becomes of its parents.

use std::collections::HashMap;

use fleet_core::{
    Status,
    batch::{Fate, Graph},
    lifecycle::{Pending, Sequel},
};

use super::CheckedBatch;
use crate::{
    Result,
    ids::{JobId, JobKey},
    store::{EarlierJob, Store},
};

impl CheckedBatch {
    /// The fate of each job, of which the run that is continued has these `stored`.
    pub(crate) fn fates(&self, stored: &HashMap<JobKey, EarlierJob>) -> Result<Vec<Fate>> {
        let graph = &self.prepared.graph;
        let jobs = self.batch.entries.len();
        let mut fates = vec![Fate::Repeated; jobs];
        let mut prints = Fingerprints::new(graph);
        for node in graph.order() {
            let parents = prints.of_parents(node);
            if !graph.is_job(node) {
                prints.set(node, parents);
                continue;
            }
            let mut earlier = stored.get(&self.job_key(node));
            // It started from other work than it would now.
            if earlier.is_some_and(|job| job.kin.has_started && parents != Some(job.kin.parents)) {
                earlier = None;
            }
            // Whether it is skipped this time is for its parents to say.
            let anew = earlier.filter(|job| job.kin.was_skipped).map(EarlierJob::unsettled);
            fates[node] = self.fate(node, anew.as_ref().or(earlier))?;
            let job =
                if fates[node] == Fate::Repeated { None } else { earlier.and_then(|job| job.seq) };
            prints.set(node, job.map(fingerprint));
        }
        Ok(fates)
    }

    /// Which jobs would be skipped, since a job that is kept is not `ok`.
    pub(crate) fn doomed(
        &self,
        store: &Store,
        stored: &HashMap<JobKey, EarlierJob>,
        fates: &[Fate],
    ) -> Result<Vec<bool>> {
        let mut doomed = vec![false; fates.len()];
        if !self.prepared.graph.has_edges() {
            return Ok(doomed);
        }
        let mut pending = Pending::new(&self.prepared.graph, |job| fates[job] == Fate::Kept);
        for index in (0..fates.len()).filter(|&index| fates[index] == Fate::Kept) {
            let Some(job) = stored.get(&self.job_key(index)).and_then(|job| job.seq) else {
                continue;
            };
            let status = store.row_status(job)?.map_or(Status::Ok, |(_, status)| status);
            if let Sequel::Skip(jobs) = pending.end(index, status) {
                jobs.into_iter().for_each(|job| doomed[job] = true);
            }
        }
        Ok(doomed)
    }
}

/// For each job, a fingerprint of the stored jobs that it comes after. It is 0 for none.
pub(crate) fn fingerprints(graph: &Graph, jobs: &[JobId]) -> Vec<i64> {
    let mut prints = Fingerprints::new(graph);
    for node in 0..graph.nodes() {
        let print = match jobs.get(node) {
            Some(job) => Some(fingerprint(*job)),
            None => prints.of_parents(node),
        };
        prints.set(node, print);
    }
    (0..jobs.len()).map(|job| prints.of_parents(job).unwrap_or_default()).collect()
}

/// One for each node, or `None` where a job is to be stored anew. They are summed, so that it makes
/// no difference how `after` spells the same jobs.
struct Fingerprints<'a> {
    graph: &'a Graph,
    of_node: Vec<Option<i64>>,
}

impl<'a> Fingerprints<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self { graph, of_node: vec![None; graph.nodes()] }
    }

    fn set(&mut self, node: usize, print: Option<i64>) {
        self.of_node[node] = print;
    }

    fn of_parents(&self, node: usize) -> Option<i64> {
        let mut parents = self.graph.parents(node).iter();
        parents.try_fold(0_i64, |sum, &parent| Some(sum.wrapping_add(self.of_node[parent]?)))
    }
}

fn fingerprint(job: JobId) -> i64 {
    crate::short_hash(&blake3::hash(&job.0.to_le_bytes())).cast_signed()
}
