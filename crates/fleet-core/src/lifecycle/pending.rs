//! The jobs that wait for their parents, and what each parent's end means for them.
//!
//! None of this is stored: it follows from a batch's edges and its outcomes.

use crate::{Failure, FailureKind, Status, batch::Graph, text};

/// Counts, for each job of a batch, the parents that have yet to be `ok`.
#[derive(Clone, Debug, Default)]
pub struct Pending {
    jobs: usize,
    children: Vec<Vec<usize>>,
    states: Vec<State>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    WaitsFor(usize),
    Free,
    Ended,
}

/// What a job's end does to those that come after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// These may start now.
    Start(Vec<usize>),
    /// These are to be skipped: all that wait for it, however far down.
    Skip(Vec<usize>),
}

impl Pending {
    /// No job has ended yet. Those that an earlier run has `kept` wait for nothing.
    pub fn new(graph: &Graph, kept: impl Fn(usize) -> bool) -> Self {
        let mut pending = Self { children: vec![Vec::new(); graph.nodes()], ..Self::default() };
        for node in 0..graph.nodes() {
            let parents = graph.parents(node);
            for &parent in parents {
                pending.children[parent].push(node);
            }
            pending.jobs += usize::from(graph.is_job(node));
            let is_free = parents.is_empty() || graph.is_job(node) && kept(node);
            pending.states.push(if is_free { State::Free } else { State::WaitsFor(parents.len()) });
        }
        pending
    }

    /// Whether a job still waits for a parent.
    pub fn waits(&self, job: usize) -> bool {
        matches!(self.states[job], State::WaitsFor(_))
    }

    /// How many jobs and groups come straight after a node.
    pub fn children(&self, node: usize) -> usize {
        self.children[node].len()
    }

    /// Takes in that a job has ended for good. One that is only suspended must not be given, so that
    /// its children are left for the run that continues it.
    pub fn end(&mut self, job: usize, status: Status) -> Sequel {
        let is_ok = status == Status::Ok;
        let mut affected = Vec::new();
        let mut ended = Vec::new();
        if std::mem::replace(&mut self.states[job], State::Ended) != State::Ended {
            ended.push(job);
        }
        while let Some(node) = ended.pop() {
            for &child in &self.children[node] {
                let State::WaitsFor(parents) = self.states[child] else { continue };
                if is_ok && parents > 1 {
                    self.states[child] = State::WaitsFor(parents - 1);
                    continue;
                }
                let is_job = child < self.jobs;
                if is_job {
                    affected.push(child);
                }
                if is_job && is_ok {
                    self.states[child] = State::Free;
                } else {
                    self.states[child] = State::Ended;
                    ended.push(child);
                }
            }
        }
        affected.sort_unstable();
        if is_ok { Sequel::Start(affected) } else { Sequel::Skip(affected) }
    }
}

impl Failure {
    /// The failure of a job that comes after the one with this `id`, which ended with `status`.
    pub fn skipped(id: &str, status: Status) -> Self {
        let id = text::clip(id, 80);
        FailureKind::Skipped.because(format!("it comes after `{id}`, which ended as {status}"))
    }
}
