//! More work than any scheduler could finish, even one that knew the future.
//!
//! Work flows from each batch, through the short windows that it could open, into the long windows
//! around them. Jobs may be split, slots are unlimited and the person uses nothing. Short windows are
//! counted as if each were opened at the best moment, which turns a packing problem into a maximum
//! flow.

use std::collections::{HashMap, VecDeque};

use crate::mix::{Cycle, Scenario};

const SOURCE: usize = 0;
const SINK: usize = 1;

/// A batch's node, and the time in which its jobs can draw quota.
#[derive(Clone, Copy)]
struct Stretch {
    node: usize,
    from: i64,
    until: i64,
}

pub(crate) fn most_work(Scenario { mix, windows, batches, personal }: &Scenario) -> f64 {
    let mut network = Network { edges: Vec::new(), exits: vec![Vec::new(); 2] };
    let mut stretches = Vec::new();
    let mut until = 0;
    for batch in batches {
        let node = network.node();
        network.join(SOURCE, node, batch.costs.iter().sum());
        let longest = mix.draws * mix.draw_time(batch.costs.iter().copied().fold(0.0, f64::max));
        until = until.max(batch.arrives + mix.deadline + longest);
        stretches.push(Stretch { node, from: batch.arrives, until });
    }
    for (account, cycles) in windows.iter().enumerate() {
        let (entries, long) = match cycles[..] {
            [long] => (stretches.clone(), long),
            [short, long] => {
                let personal = if account == 0 { &personal[..] } else { &[] };
                (through_short(&mut network, &stretches, short, personal), long)
            }
            _ => unreachable!("a plan has one window or two"),
        };
        into_long(&mut network, &entries, long);
    }
    std::iter::from_fn(|| network.augment()).sum()
}

/// Limits each batch, and each group of batches that could share a window, to the windows that fit.
fn through_short(
    network: &mut Network,
    stretches: &[Stretch],
    cycle: Cycle,
    personal: &[(i64, f64)],
) -> Vec<Stretch> {
    let most = |from: i64, until: i64, follows_a_batch: bool| {
        let follows_the_person =
            personal.iter().any(|(at, _)| (from - cycle.length..from).contains(at));
        let already_open = i64::from(follows_a_batch || follows_the_person);
        cycle.capacity * ((until - from) / cycle.length + 1 + already_open) as f64
    };
    let mut exits = Vec::new();
    for group in stretches.chunk_by(|earlier, later| later.from < earlier.until + cycle.length) {
        let (entry, exit) = (network.node(), network.node());
        for (place, stretch) in group.iter().enumerate() {
            network.join(stretch.node, entry, most(stretch.from, stretch.until, place > 0));
        }
        let (from, until) = (group[0].from, group[group.len() - 1].until);
        network.join(entry, exit, most(from, until, false));
        exits.push(Stretch { node: exit, from, until });
    }
    exits
}

fn into_long(network: &mut Network, stretches: &[Stretch], cycle: Cycle) {
    let mut periods = HashMap::new();
    for stretch in stretches {
        let mut at = stretch.from;
        while at <= stretch.until {
            at = cycle.next_reset(at);
            let period = *periods.entry(at).or_insert_with(|| {
                let period = network.node();
                network.join(period, SINK, cycle.capacity);
                period
            });
            network.join(stretch.node, period, f64::INFINITY);
        }
    }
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
