//! Any ids and `after` names give the edges that a plain search gives, or are rightly refused.
//!
//! Each line of the input is a job: its id, and then its names, with spaces between.
#![no_main]

use std::collections::BTreeSet;

use fleet_core::batch::{LinkError, link};

fn matches(pattern: &str, id: &str) -> bool {
    // Whether the pattern so far matches each start of the id.
    let mut reached = vec![false; id.len() + 1];
    reached[0] = true;
    for byte in pattern.bytes() {
        let before = reached.clone();
        reached[0] &= byte == b'*';
        for (at, own) in id.bytes().enumerate() {
            reached[at + 1] = match byte {
                b'*' => before[at + 1] || reached[at],
                _ => before[at] && byte == own,
            };
        }
    }
    reached[id.len()]
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut ids, mut after) = (Vec::new(), Vec::new());
    for line in text.lines().take(12) {
        let mut words = line.split(' ').filter(|word| word.len() <= 20).take(5);
        // A batch refuses an id that is used twice before it links them.
        let id = words.next().filter(|id| !id.is_empty() && !ids.contains(&Some(*id)));
        ids.push(id);
        after.push(Vec::from_iter(words.map(str::to_owned)));
    }
    let meant = |job: usize, name: &str| -> Vec<usize> {
        if let Some(exact) = ids.iter().position(|id| *id == Some(name)) {
            return vec![exact];
        }
        let others = (0..ids.len()).filter(|&other| other != job);
        others.filter(|&other| ids[other].is_some_and(|id| matches(name, id))).collect()
    };
    let parents = |job: usize| -> BTreeSet<usize> {
        after[job].iter().flat_map(|name| meant(job, name)).collect()
    };

    match link(&ids, |job| &after[job]) {
        Ok(graph) => {
            let mut placed = BTreeSet::new();
            for job in graph.order().into_iter().filter(|&node| graph.is_job(node)) {
                let mut linked = BTreeSet::new();
                for &node in graph.parents(job) {
                    if graph.is_job(node) {
                        linked.insert(node);
                    } else {
                        linked.extend(graph.parents(node));
                    }
                }
                assert_eq!(linked, parents(job));
                assert!(linked.is_subset(&placed));
                assert!(after[job].iter().all(|name| !meant(job, name).is_empty()));
                placed.insert(job);
            }
            assert_eq!(placed.len(), ids.len());
        }
        Err(LinkError::Unknown { job, name }) => assert!(meant(job, &name).is_empty()),
        Err(LinkError::Cycle(jobs)) => {
            assert!(!jobs.is_empty());
            for (place, &job) in jobs.iter().enumerate() {
                assert!(parents(job).contains(&jobs[(place + 1) % jobs.len()]), "{jobs:?}");
            }
        }
        Err(LinkError::TooBroad(_)) => panic!("so few jobs are never too many"),
    }
});
