//! Which of a batch's jobs come after which.

use serde::{Deserialize, Serialize};

/// The edges among a batch's jobs. It has no cycle.
///
/// Its first nodes are the jobs, by their place in the list. Each later node is a *group*: the jobs
/// that one pattern matches. So a thousand jobs after a thousand others take two thousand edges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    jobs: usize,
    /// Each node's parents, in order. It is empty if there are no edges.
    parents: Vec<Vec<usize>>,
}

impl Graph {
    /// This many jobs, none of which comes after another.
    pub fn without_edges(jobs: usize) -> Self {
        Self { jobs, parents: Vec::new() }
    }

    /// The error is a cycle's jobs, each of which comes after the next.
    pub(super) fn new(jobs: usize, parents: Vec<Vec<usize>>) -> Result<Self, Vec<usize>> {
        let graph = Self { jobs, parents };
        graph.sort()?;
        Ok(graph)
    }

    /// Whether any job comes after another.
    pub fn has_edges(&self) -> bool {
        !self.parents.is_empty()
    }

    /// How many jobs and groups there are.
    pub fn nodes(&self) -> usize {
        self.jobs.max(self.parents.len())
    }

    /// Whether a node is a job, and not a group.
    pub fn is_job(&self, node: usize) -> bool {
        node < self.jobs
    }

    /// The nodes that a job comes after, or the jobs of a group.
    pub fn parents(&self, node: usize) -> &[usize] {
        self.parents.get(node).map_or(&[], Vec::as_slice)
    }

    /// Every node in the list's order, except that each has its parents before it.
    pub fn order(&self) -> Vec<usize> {
        self.sort().expect("a graph has no cycle")
    }

    /// The most jobs that must run one after another, of those that `counts`.
    pub fn longest_chain(&self, counts: impl Fn(usize) -> bool) -> usize {
        let mut lengths = vec![0; self.nodes()];
        for node in self.order() {
            let before = self.parents(node).iter().map(|&parent| lengths[parent]).max();
            lengths[node] = before.unwrap_or(0) + usize::from(self.is_job(node) && counts(node));
        }
        lengths.into_iter().max().unwrap_or(0)
    }

    /// A depth-first search, with a stack of its own since a chain may be a million long.
    fn sort(&self) -> Result<Vec<usize>, Vec<usize>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            Unseen,
            OnPath,
            Placed,
        }
        let mut marks = vec![Mark::Unseen; self.nodes()];
        let mut order = Vec::with_capacity(self.nodes());
        let mut path = Vec::new();
        for first in 0..self.nodes() {
            if marks[first] == Mark::Unseen {
                marks[first] = Mark::OnPath;
                path.push((first, self.parents(first).iter()));
            }
            while let Some((node, parents)) = path.last_mut() {
                let Some(&parent) = parents.next() else {
                    marks[*node] = Mark::Placed;
                    order.push(*node);
                    path.pop();
                    continue;
                };
                match marks[parent] {
                    Mark::Placed => {}
                    Mark::Unseen => {
                        marks[parent] = Mark::OnPath;
                        path.push((parent, self.parents(parent).iter()));
                    }
                    Mark::OnPath => {
                        let nodes = path.iter().map(|(node, _)| *node);
                        let cycle = nodes.skip_while(|&node| node != parent);
                        return Err(cycle.filter(|&node| self.is_job(node)).collect());
                    }
                }
            }
        }
        Ok(order)
    }
}
