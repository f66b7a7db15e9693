//! One writer at a time, unless asked otherwise, and jobs within jobs.

use fleet_tests::plan::Plan;
use serde_json::json;

use crate::site::{Checks, Site};

#[test]
fn a_writer_waits_for_one_in_another_process_and_others_do_not() {
    let site = Site::new();
    site.sh("mkdir sub");
    let first = site.hold("first", "one --access edit", "");
    let second = site.begin("run --prefer one --access edit -C sub", "WRITE second");
    second.until_it_says("another job that is writing");
    site.job("one", "SAY a reader").ok();
    site.job("one --access edit --workspace shared", "SAY shared").ok();
    site.job("one --access edit --workspace worktree", "WRITE apart").ok();
    assert!(!site.path("project/sub/second").exists());
    first.release().ok().changed(&[]);
    second.finish().ok();
}

#[test]
fn a_batch_of_writers_takes_turns_and_says_so() {
    let site = Site::new();
    let job = |n| {
        let script =
            format!("RUN mkdir ../busy || touch ../clash; touch {n}; sleep 0.05; rm -r ../busy");
        json!({"prompt": script})
    };
    let ran = site.batch("--prefer one --access edit", &[job(0), job(1), job(2)]);
    for (n, outcome) in ran.ok().says("one at a time").lines().into_iter().enumerate() {
        outcome.changed(&[&n.to_string()]);
    }
    assert!(!site.path("clash").exists());
}

#[test]
fn a_parked_job_with_changes_keeps_the_tree() {
    let site = Site::new();
    let parked =
        site.begin("run --prefer claude --access edit --wait 9h", "WRITE a.txt\nFAIL limit");
    parked.until_it_says("waiting");
    let next = site.begin("run --prefer one --access edit", "WRITE b.txt");
    next.until_it_says("another job that is writing");
    parked.kill();
    next.finish().ok();
}

#[test]
fn a_parked_job_with_no_changes_lets_go() {
    let site = Site::new();
    let parked = site.begin("run --prefer claude --access edit --wait 9h", "FAIL limit");
    parked.until_it_says("waiting");
    site.job("one --access edit", "WRITE b.txt").ok();
}

#[test]
fn a_batch_builds_nothing_on_work_that_is_left_waiting() {
    let site = Site::new();
    let jobs = [
        json!({"prompt": "WRITE a.txt\nFAIL limit", "prefer": "one"}),
        json!({"prompt": "WRITE b.txt", "prefer": "two"}),
        json!({"prompt": "SAY a reader", "prefer": "two", "access": "read"}),
    ];
    let later = json!({"prompt": "WRITE c.txt", "prefer": "two", "priority": 9});
    for jobs in [&jobs[..], &[&jobs[..], &[later]].concat()] {
        let outcomes = site.batch("--access edit --wait 0 -j 1", jobs).exits(75).lines();
        assert_eq!(outcomes[1].clone().fails("quota", "half done")["status"], "waiting");
        assert_eq!(outcomes[2]["status"], "ok");
        assert_eq!(site.sh("git status -s"), "M a.txt");
    }
}

#[test]
fn a_nested_job_gets_its_parents_slot_and_tree() {
    let nested = "RUN fleet run --prefer two --access edit 'WRITE inner'\nWRITE outer";
    Site::new().job("two --access edit", nested).ok().changed(&["inner", "outer"]);
}

#[test]
fn nesting_has_a_limit() {
    let site = Site::new();
    let again = "RUN fleet run --prefer two < ../again 2>&1";
    site.write("again", again);
    let outcome = site.job("two", again).ok();
    assert!(outcome.get_str("text").contains("as deep as fleet nests"), "{outcome}");
    assert_eq!(site.agent_runs().len(), 3);
}

#[test]
fn a_nested_job_does_not_inherit_its_parents_login() {
    for (vendor, variable) in [("claude", "CLAUDE_CONFIG_DIR="), ("codex", "CODEX_HOME=")] {
        let site = Site::new();
        let plan = Plan::install(&site, vendor, "work");
        site.configure(&format!("[accounts.work]\nvendor = '{vendor}'\nhome = {:?}", plan.home()));
        let script = "RUN env > ../outer; fleet run -n --prefer one 'RUN env' > ../inner";
        site.job("work --access full", script).ok();
        let (outer, inner) = (site.read("outer"), site.read("inner"));
        assert!(outer.contains(variable) && inner.contains("PATH="), "{outer}\n{inner}");
        assert!(!inner.contains(variable), "{inner}");
    }
}
