//! `fleet batch --add`.

use std::sync::Arc;

use fleet::Fleet;
use fleet_tests::{Sandbox, batch::batch_with, cli::Ran};
use serde_json::{Value, json};

use crate::support::*;

fn add(sandbox: &Sandbox, jobs: &[Value]) -> Ran {
    let lines = Vec::from_iter(jobs.iter().map(Value::to_string)).join("\n");
    sandbox.fleet_with_input(&["batch", "-", "--name=night", "--add", "--json"], lines)
}

#[test]
fn a_running_batch_takes_jobs_under_its_template_and_options() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/list.txt", "a\n");
    let flags = ["--name=night", "--ordered", "--access=edit", "-t", "AWAIT go\nSAY {{ line }}"];
    let running = sandbox.start_fleet(&[&["batch", "list.txt"], &flags[..]].concat());
    sandbox.until_started(1);
    sandbox.write("project/list.txt", "a\nb\nc\n");
    let adding = ["batch", "list.txt", "--name=night", "--add"];
    sandbox.fleet(&adding).ok().says("added 2 jobs").says("1 of them already");
    sandbox.fleet(&adding).ok().says("added 0 jobs");
    release(&sandbox);
    let ran = running.finish().ok().says("3 jobs in");
    assert_eq!(ran.outcomes(), ["a ok", "b ok", "c ok"]);
    assert_eq!(ran.lines()[2]["access"], "edit");
    assert_eq!(latest_batch(&sandbox)["state"], "finished");
}

#[test]
fn jobs_added_to_a_batch_at_rest_are_run_by_resume_or_by_its_own_command() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    let command = batch_with(&["--name=night"]);
    sandbox.fleet(&command).ok();
    let added = add(&sandbox, &[json!({"id": "b", "prompt": "SAY b"})]).ok().says("fleet resume");
    assert_eq!(added.json()["running"], false);
    assert_eq!(latest_batch(&sandbox)["states"], json!({"ok": 1, "not_started": 1}));
    assert_eq!(sandbox.fleet(&["resume", "night"]).ok().outcomes(), ["a ok earlier", "b ok"]);

    add(&sandbox, &[json!({"id": "c", "prompt": "SAY c"})]).ok();
    assert_eq!(sandbox.fleet(&command).ok().outcomes(), ["a ok earlier", "b ok earlier", "c ok"]);
    assert_eq!(sandbox.agent_runs().len(), 3);
}

#[test]
fn added_jobs_wait_for_their_parents_and_are_waited_for() {
    let sandbox = Sandbox::with_batch(4, &[]);
    sandbox.job_file([
        json!({"id": "bad", "prompt": "FAIL crash"}),
        json!({"id": "part-1", "prompt": "AWAIT go\nSAY one"}),
        json!({"id": "sum", "prompt": "RECALL", "after": ["part-*"]}),
    ]);
    let running = sandbox.start_fleet(&batch_with(&["--name=night", "--ordered", "--retries=0"]));
    running.until_it_says("failed bad");
    let second = json!({"id": "part-2", "prompt": "SAY two", "after": ["part-1"]});
    add(&sandbox, &[second, json!({"id": "late", "prompt": "SAY no", "after": ["bad"]})]).ok();
    release(&sandbox);
    let ran = running.finish().exits(1);
    assert_eq!(ran.outcomes(), ["bad failed", "part-1 ok", "sum ok", "part-2 ok", "late skipped"]);
    assert_has(&text(&ran.lines()[2]["text"]), &["one", "two"]);

    add(&sandbox, &[json!({"id": "part-3", "prompt": "SAY three"})]).exits(2).says("has begun");
    sandbox.fleet(&["resume", "night"]).exits(1);
    assert_eq!(sandbox.agent_runs().len(), 4);
}

#[test]
fn jobs_that_are_added_at_the_same_time_all_run_once() {
    let sandbox = Sandbox::with_batch(1, &[("a", "AWAIT go")]);
    let running = sandbox.start_fleet(&batch_with(&["--name=night"]));
    sandbox.until_started(1);
    let start = |number| {
        let file = sandbox.write(format!("project/{number}.txt"), format!("SAY {number}\nSAY all"));
        sandbox.start_fleet(&["batch", file.to_str().unwrap(), "--name=night", "--add"])
    };
    for adding in Vec::from_iter((0..5).map(start)) {
        adding.finish().ok();
    }
    release(&sandbox);
    assert_eq!((running.finish().ok().lines().len(), sandbox.agent_runs().len()), (7, 7));
}

#[test]
fn a_bad_addition_changes_nothing() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    let good = json!({"id": "b", "prompt": "SAY b"});
    add(&sandbox, std::slice::from_ref(&good)).exits(2).says("no batch `night`");
    sandbox.fleet(&batch_with(&["--name=night"])).ok();
    add(&sandbox, &[good.clone(), json!({"id": "a", "prompt": "other"})]).exits(2).says("stdin:2");
    add(&sandbox, &[good, json!({"prompt": "x", "access": "full"})]).exits(2).says("stdin:2");
    for flag in ["--access=edit", "--fresh", "--into=all", "-oout.csv", "--wait=1h"] {
        sandbox
            .fleet(&batch_with(&["--name=night", "--add", flag]))
            .exits(2)
            .says("cannot be used");
    }
    sandbox.fleet(&batch_with(&["--add"])).exits(2).says("--name");
    let batch = latest_batch(&sandbox);
    assert_eq!((&batch["state"], &batch["jobs"]), (&json!("finished"), &json!(1)));
}

#[test]
fn a_file_that_jobs_were_added_from_is_not_replaced_by_the_outcomes() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    sandbox.fleet(&batch_with(&["--name=night"])).ok();
    sandbox.write("project/more.txt", "SAY b\n");
    sandbox.fleet(&["batch", "more.txt", "--name=night", "--add"]).ok();
    sandbox.fleet(&batch_with(&["--name=night", "-o", "more.txt"])).exits(2).says("would be lost");
    sandbox.fleet(&["resume", "night"]).ok();
    sandbox.fleet(&["resume", "night", "-o", "more.txt"]).exits(2).says("would be lost");
    assert_eq!(sandbox.read("project/more.txt"), "SAY b\n");
}

#[tokio::test]
async fn a_job_that_is_added_just_as_the_batch_is_resumed_is_run_too() {
    let sandbox = Arc::new(Sandbox::with_batch(1, &[]));
    sandbox.job_file([json!({"prompt": "SAY a"}), json!({"prompt": "SAY b", "priority": 1})]);
    sandbox.fleet(&batch_with(&["--name=night"])).ok();

    // The note about priorities comes after the batch has been read, and before it starts.
    let other_process = sandbox.clone();
    let add_one = move |_: &str| _ = add(&other_process, &[json!({"prompt": "SAY c"})]).ok();
    let fleet = Fleet::builder().host(sandbox.host()).config().unwrap().build().unwrap();
    let batch = fleet.stored_batch("night").await.unwrap().on_note(add_one);
    let mut run = fleet.batch(batch).await.unwrap();
    let mut answers = Vec::new();
    while let Some(outcome) = run.next().await {
        answers.push(outcome.unwrap().text);
    }
    assert_eq!(answers, ["a", "b", "c"]);
}
