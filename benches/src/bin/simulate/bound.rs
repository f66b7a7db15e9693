//! More work than any scheduler could finish, even one that knew the future.
//!
//! Work flows from each batch, through the shortest windows that are open before its deadline, into
//! the longer ones around them. Jobs may be split, slots are unlimited and the person uses nothing.
//! A short window that straddles a longer one's reset counts in full on both sides, which turns a
//! packing problem into a maximum flow.

use std::collections::{HashMap, VecDeque};

use crate::mix::Scenario;

const SOURCE: usize = 0;
const SINK: usize = 1;

pub(crate) fn most_work(Scenario { mix, windows, batches, .. }: &Scenario) -> f64 {
    let mut network = Network { edges: Vec::new(), exits: vec![Vec::new(); 2] };
    let mut periods = HashMap::new();
    for batch in batches {
        let node = network.node();
        network.join(SOURCE, node, batch.costs.iter().sum());
        let longest = mix.draws * mix.draw_time(batch.costs.iter().copied().fold(0.0, f64::max));
        for (account, cycles) in windows.iter().enumerate() {
            let mut at = batch.arrives;
            while at <= batch.arrives + mix.deadline + longest {
                let (mut outer, mut next) = (SINK, i64::MAX);
                for cycle in cycles.iter().rev() {
                    next = next.min(cycle.next_reset(at));
                    outer = *periods.entry((account, outer, next)).or_insert_with(|| {
                        let period = network.node();
                        network.join(period, outer, cycle.capacity);
                        period
                    });
                }
                network.join(node, outer, f64::INFINITY);
                at = next;
            }
        }
    }
    std::iter::from_fn(|| network.augment()).sum()
}

struct Network {
    /// Each edge's end and spare capacity. Edge `n ^ 1` is edge `n` backwards.
    edges: Vec<(usize, f64)>,
    exits: Vec<Vec<usize>>,
}

impl Network {
    fn node(&mut self) -> usize {
        self.exits.push(Vec::new());
        self.exits.len() - 1
    }

    fn join(&mut self, from: usize, to: usize, capacity: f64) {
        for (from, edge) in [(from, (to, capacity)), (to, (from, 0.0))] {
            self.exits[from].push(self.edges.len());
            self.edges.push(edge);
        }
    }

    /// Sends what it can along a shortest path that has capacity to spare.
    fn augment(&mut self) -> Option<f64> {
        let mut reached_by = vec![None; self.exits.len()];
        let mut frontier = VecDeque::from([SOURCE]);
        while reached_by[SINK].is_none() {
            for &edge in &self.exits[frontier.pop_front()?] {
                let (to, spare) = self.edges[edge];
                if spare > 1e-9 && to != SOURCE && reached_by[to].is_none() {
                    reached_by[to] = Some(edge);
                    frontier.push_back(to);
                }
            }
        }
        let before = |edge: &usize| reached_by[self.edges[edge ^ 1].0];
        let path: Vec<usize> = std::iter::successors(reached_by[SINK], before).collect();
        let flow = path.iter().map(|&edge| self.edges[edge].1).fold(f64::INFINITY, f64::min);
        for edge in path {
            self.edges[edge].1 -= flow;
            self.edges[edge ^ 1].1 += flow;
        }
        Some(flow)
    }
}
