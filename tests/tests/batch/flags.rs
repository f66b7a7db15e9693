//! How a batch is run: how many at once, in what order, and how hard it tries.

use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with},
    eventually,
    plan::Plan,
};
use serde_json::json;

use crate::HELD;

#[test]
fn jobs_fill_every_slot_unless_j_is_lower() {
    for (flags, at_once) in [(&[][..], 3), (&["-j", "2"], 2), (&["-j", "9"], 3)] {
        let sandbox = Sandbox::with_batch(3, &["a", "b", "c", "d"].map(|id| (id, HELD)));
        let running = sandbox.start_fleet(&batch_with(flags));
        sandbox.until_started(at_once);
        let sql = "SELECT count(*) FROM jobs WHERE state = 'running'";
        assert_eq!(sandbox.store().query_row(sql, [], |row| row.get(0)), Ok(at_once as i64));
        sandbox.write("project/go", "");
        assert_eq!(running.finish().ok().lines().len(), 4);
    }
}

#[test]
fn outcomes_come_as_they_end_unless_ordered() {
    for (flags, order) in [(&[][..], ["b ok", "a ok"]), (&["--ordered"], ["a ok", "b ok"])] {
        let sandbox = Sandbox::with_batch(2, &[("a", HELD), ("b", "SAY two")]);
        let running = sandbox.start_fleet(&batch_with(flags));
        eventually("b has ended", || sandbox.fleet(&["jobs", "--json"]).stdout.contains("\"ok\""));
        sandbox.write("project/go", "");
        assert_eq!(running.finish().ok().outcomes(), order);
    }
}

#[test]
fn higher_priority_goes_first() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.job_file([-1, 0, 5].map(|n| json!({"id": n, "prompt": "x", "priority": n})));
    assert_eq!(sandbox.fleet(&BATCH).ok().outcomes(), ["5 ok", "0 ok", "-1 ok"]);
}

#[test]
fn a_crash_is_retried_as_often_as_asked() {
    for (flags, runs) in [(&[][..], 3), (&["--retries", "0"], 1), (&["--retries", "1"], 2)] {
        let sandbox = Sandbox::with_batch(1, &[("a", "FAIL crash")]);
        let ran = sandbox.fleet(&batch_with(flags)).exits(1).says("failed as told");
        assert_eq!(ran.json()["attempts"].as_array().unwrap().len(), runs);
        assert_eq!(sandbox.agent_runs().len(), runs);
    }
}

#[test]
fn a_timeout_leaves_one_job_incomplete_and_the_batch_goes_on() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.job_file([
        json!({"id": "a", "prompt": "SLEEP 600", "timeout": "50ms"}),
        json!({"id": "b", "prompt": "SAY two"}),
    ]);
    assert_eq!(sandbox.fleet(&BATCH).exits(1).outcomes(), ["a incomplete", "b ok"]);
}

#[test]
fn blocked_jobs_halt_the_batch_and_run_again_with_more_access() {
    let sandbox = Sandbox::with_batch(1, &["a", "b", "c", "d"].map(|id| (id, "WRITE out.txt")));
    Plan::install(&sandbox, "claude", "claude");
    sandbox.config("[accounts.claude]\nslots = 1");
    let blocked = sandbox
        .fleet(&BATCH)
        .exits(1)
        .says("3 jobs in a row were blocked")
        .says("the same command with `--access edit` continues it");
    assert_eq!(blocked.outcomes(), ["a incomplete", "b incomplete", "c incomplete"]);
    let granted = sandbox.fleet(&batch_with(&["--access", "edit", "--ordered"])).ok();
    assert_eq!(granted.says("with edit access").outcomes(), ["a ok", "b ok", "c ok", "d ok"]);
}

#[test]
fn a_batch_budget_counts_every_run_of_the_batch() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one"), ("b", "SAY two")]);
    Plan::install(&sandbox, "claude", "claude");
    sandbox.config("[accounts.claude]\nslots = 1");
    let within = |budget| sandbox.fleet(&batch_with(&["--batch-budget", budget]));
    assert_eq!(
        within("1")
            .exits(1)
            .says("with a larger `--batch-budget` continues")
            .says("is spent")
            .outcomes(),
        ["a ok"]
    );
    assert_eq!(within("1").exits(1).outcomes(), ["a ok earlier"]);
    assert_eq!(within("1m").ok().outcomes(), ["a ok earlier", "b ok"]);
}

#[test]
fn the_examples_run() {
    let sandbox = Sandbox::with_batch(4, &[]);
    let example = |name| format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR"));
    let template = "RECALL\nReview {{ path }} for {{ focus }}";
    let table = sandbox.fleet(&["batch", &example("files.csv"), "-t", template, "--ordered"]).ok();
    assert_eq!(table.outcomes(), ["store ok", "queue ok", "exit ok"]);
    assert!(table.stdout.contains("queue.rs for ordering, and whether"), "{table:?}");
    assert_eq!(sandbox.fleet(&["batch", &example("prompts.txt")]).ok().lines().len(), 3);
    assert_eq!(sandbox.fleet(&["batch", &example("checklist.md")]).ok().lines().len(), 3);
    assert_eq!(sandbox.fleet(&["batch", &example("tasks.yaml")]).ok().lines().len(), 2);
    assert_eq!(sandbox.fleet(&["batch", &example("jobs.jsonl")]).ok().lines().len(), 24);
}

#[test]
fn a_job_files_timeout_cannot_beat_the_flag() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.job_file([serde_json::json!({"prompt": "AWAIT never", "timeout": "1h"})]);
    let ran = sandbox.fleet(&batch_with(&["--timeout", "200ms"])).exits(1);
    assert_eq!(ran.json()["error"]["kind"], "timeout");
}
