//! What a session knows of which of its jobs come after which.

use std::{collections::HashMap, sync::Arc};

use fleet_core::{
    Failure, Status,
    batch::Graph,
    lifecycle::{Pending, Sequel},
};

use crate::{
    Result,
    ids::JobId,
    step::{Legacy, Parents},
    store::{Lineup, Store},
};

/// A session's jobs with the edges among them.
pub(super) struct Family {
    jobs: Vec<JobId>,
    node_of: HashMap<JobId, usize>,
    graph: Arc<Graph>,
    pending: Pending,
    /// What each group hands on, from its first child's start until its last child's end.
    legacies: HashMap<usize, Arc<Legacy>>,
    /// How many children of each group have ended.
    ended_children: HashMap<usize, usize>,
}

/// What a job's end does to its session's other jobs.
pub(super) enum Effect {
    Start(Vec<JobId>),
    Skip(Vec<JobId>, Failure),
}

impl Family {
    pub(super) fn new(jobs: Vec<JobId>, graph: Arc<Graph>, kept: impl Fn(JobId) -> bool) -> Self {
        Self {
            node_of: jobs.iter().enumerate().map(|(node, job)| (*job, node)).collect(),
            pending: Pending::new(&graph, |node| kept(jobs[node])),
            legacies: HashMap::new(),
            ended_children: HashMap::new(),
            jobs,
            graph,
        }
    }

    /// The family of a batch that is not being run, in which nothing waits.
    pub(super) fn at_rest(Lineup { jobs, graph }: Lineup) -> Self {
        Self::new(jobs, Arc::new(graph), |_| true)
    }

    pub(super) fn waits(&self, job: JobId) -> bool {
        self.node_of.get(&job).is_some_and(|&node| self.pending.waits(node))
    }

    /// The jobs that `job` comes straight after.
    pub(super) fn parent_rows(&self, job: JobId) -> impl Iterator<Item = JobId> {
        self.terms(job).iter().flat_map(|term| self.rows_of(term))
    }

    /// The answers and the work that those jobs hand on to `job`.
    pub(super) fn parents(&mut self, store: &Store, job: JobId) -> Result<Parents> {
        let mut parents = Parents::default();
        for term in self.terms(job).to_vec() {
            let legacy = match self.legacies.get(&term) {
                Some(legacy) => legacy.clone(),
                None => Arc::new(Legacy::read(store, self.rows_of(&term))?),
            };
            if !self.graph.is_job(term) {
                self.legacies.insert(term, legacy.clone());
            }
            parents.0.push(legacy);
        }
        Ok(parents)
    }

    /// Takes in that the job with the caller's `id` has ended for good.
    pub(super) fn end(&mut self, job: JobId, id: &str, status: Status) -> Option<Effect> {
        let node = *self.node_of.get(&job)?;
        for &group in self.graph.parents(node).iter().filter(|&&it| !self.graph.is_job(it)) {
            let ended = self.ended_children.entry(group).or_default();
            *ended += 1;
            if *ended == self.pending.children(group) {
                self.legacies.remove(&group);
            }
        }
        let rows = |nodes: Vec<usize>| nodes.into_iter().map(|node| self.jobs[node]).collect();
        Some(match self.pending.end(node, status) {
            Sequel::Start(nodes) => Effect::Start(rows(nodes)),
            Sequel::Skip(nodes) => Effect::Skip(rows(nodes), Failure::skipped(id, status)),
        })
    }

    /// The jobs and groups that `job` names.
    fn terms(&self, job: JobId) -> &[usize] {
        self.node_of.get(&job).map_or(&[], |&node| self.graph.parents(node))
    }

    fn rows_of<'a>(&'a self, term: &'a usize) -> impl Iterator<Item = JobId> {
        let is_job = self.graph.is_job(*term);
        let nodes = if is_job { std::slice::from_ref(term) } else { self.graph.parents(*term) };
        nodes.iter().map(|&node| self.jobs[node])
    }
}
