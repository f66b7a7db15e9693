//! Linking jobs by their `after`, and following their ends.

use fleet_core::{
    Status,
    batch::{Answer, Graph, LinkError, briefing, link},
    lifecycle::{Pending, Sequel},
};
use proptest::prelude::*;

fn graph(jobs: &[(String, Vec<String>)]) -> Result<Graph, LinkError> {
    let ids = Vec::from_iter(jobs.iter().map(|(id, _)| Some(id.as_str())));
    link(&ids, |job| &jobs[job].1)
}

/// What a pattern means, worked out in the slow and plain way.
fn matches(pattern: &str, id: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == id,
        Some((start, rest)) => id.strip_prefix(start).is_some_and(|id| {
            (0..=id.len()).filter_map(|at| id.get(at..)).any(|end| matches(rest, end))
        }),
    }
}

proptest! {
    #[test]
    fn a_pattern_means_the_other_jobs_that_it_matches(
        ids in prop::collection::btree_set("[abé]{1,4}", 1..20),
        pattern in "[abé*]{0,2}\\*[abé*]{0,2}",
    ) {
        let mut jobs = Vec::from_iter(ids.into_iter().map(|id| (id, Vec::new())));
        jobs[0].1.push(pattern.clone());
        let expected = Vec::from_iter((1..jobs.len()).filter(|&i| matches(&pattern, &jobs[i].0)));
        let found = match graph(&jobs) {
            Ok(graph) => graph.parents(graph.parents(0)[0]).to_vec(),
            Err(_) => Vec::new(),
        };
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn a_job_starts_if_all_its_parents_are_ok_and_is_else_skipped(
        picks in prop::collection::vec((prop::collection::vec(0..30_usize, 0..3), 0..5), 1..30),
    ) {
        let parents = |job: usize| picks[job].0.iter().copied().filter(move |it| *it < job);
        let name = |it: usize| if it.is_multiple_of(2) { format!("<{it}>") } else { format!("*<{it}>") };
        let job = |job: usize| (format!("<{job}>"), parents(job).map(name).collect());
        let graph = graph(&Vec::from_iter((0..picks.len()).map(job))).unwrap();
        let mut pending = Pending::new(&graph, |_| false);
        let mut ready = Vec::from_iter((0..picks.len()).filter(|&job| !pending.waits(job)));
        let mut ends = vec![None; picks.len()];
        while let Some(job) = ready.pop() {
            prop_assert!(parents(job).all(|parent| ends[parent] == Some(Status::Ok)));
            let status = if picks[job].1 == 0 { Status::Failed } else { Status::Ok };
            prop_assert_eq!(ends[job].replace(status), None);
            match pending.end(job, status) {
                Sequel::Start(jobs) => ready.extend(jobs),
                Sequel::Skip(jobs) => {
                    for job in jobs {
                        prop_assert_eq!(ends[job].replace(Status::Skipped), None);
                    }
                }
            }
        }
        for job in 0..picks.len() {
            let could_run = parents(job).all(|parent| ends[parent] == Some(Status::Ok));
            prop_assert_eq!(ends[job].map(|end| end != Status::Skipped), Some(could_run));
        }
    }
}

#[test]
fn a_long_chain_of_patterns_is_put_in_order() {
    let job = |n: usize| (format!("step/{n}"), vec![format!("*/{}", n + 1)]);
    let mut jobs = Vec::from_iter((0..100_000).map(job));
    jobs[99_999].1.clear();
    let chain = graph(&jobs).unwrap();
    let order = chain.order().into_iter().filter(|&node| chain.is_job(node));
    assert!(order.eq((0..100_000).rev()));
    assert_eq!(chain.longest_chain(|_| true), 100_000);
}

#[test]
fn patterns_that_each_need_every_id_tried_are_refused_in_time() {
    let job = |n: usize| (format!("<{n}>"), vec![format!("*<{}>*", n + 1)]);
    let found = graph(&Vec::from_iter((0..100_000).map(job)));
    assert!(matches!(found, Err(LinkError::TooBroad(_))));
}

#[test]
fn a_briefing_is_bounded_and_no_answer_gets_out_of_its_quotes() {
    let answer = Answer::new("a\nb", None, &"one\rtwo\u{2028}three\r\n".repeat(10_000));
    let text = briefing(std::iter::repeat_n(&answer, 1000), 1000);
    assert!(text.len() < 56_000 && text.ends_with("no room for 800 more answers."));
    let lines = Vec::from_iter(text.split(['\n', '\r', '\u{2028}']));
    let is_safe = |line: &&str| matches!(*line, "" | "Job `a b`:" | "…") || line.starts_with('>');
    assert!(lines[1..lines.len() - 1].iter().all(is_safe));
}
