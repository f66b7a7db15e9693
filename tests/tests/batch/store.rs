//! Databases that other versions of fleet wrote.

use std::fs;

use fleet::{Fleet, Freshness};
use fleet_tests::{
    Sandbox,
    batch::{BATCH, command_account},
    plan::Plan,
};
use serde_json::json;

const UNFINISHED: &str = "id,prompt\na,SAY one\nb,FAIL crash\nc,SAY three";

fn machine() -> (Sandbox, Plan) {
    let sandbox = Sandbox::default();
    let plan = Plan::install(&sandbox, "claude", "claude");
    sandbox.config(&(command_account("a", 1) + "[accounts.claude]"));
    (sandbox, plan)
}

fn unfinished_batch(sandbox: &Sandbox) -> Vec<String> {
    let args = ["batch", "-", "--name", "unfinished", "--prefer", "a", "--halt=1", "--retries=0"];
    sandbox.fleet_with_input(&args, UNFINISHED).exits(1).outcomes()
}

#[tokio::test]
async fn a_version_1_store_opens_whole_and_continues() {
    let (sandbox, plan) = machine();
    sandbox.restore_store("store-v1.db");

    let fleet = Fleet::builder().host(sandbox.host()).config().unwrap().build().unwrap();
    let quotas = fleet.quotas(&["claude".into()], Freshness::Stored).await.unwrap();
    assert!(quotas[0].read_at.is_some(), "{quotas:?}");
    fleet.close().await;

    let jobs = sandbox.fleet(&["jobs", "--json"]).ok().json();
    assert_eq!(jobs.as_array().unwrap().len(), 4, "{jobs}");
    for job in jobs.as_array().unwrap() {
        sandbox.fleet(&["show", job["job"].as_str().unwrap()]).ok();
    }
    let chat = sandbox.fleet(&["wait", "finished"]).ok().json();
    let (job, conversation) = (chat["job"].as_str().unwrap(), &chat["conversation"]);
    assert_eq!((&chat["text"], &chat["account"]), (&json!("hello"), &json!("claude")));
    assert!(chat["usage"]["output"].as_u64() > Some(0), "{chat}");
    assert!(sandbox.fleet(&["logs", job]).ok().stdout.contains("hello"));
    assert!(sandbox.fleet(&["usage"]).ok().stdout.contains("claude"));

    // The vendor's side of the conversation.
    fs::write(plan.home().join(conversation.as_str().unwrap()), "\"SAY hello\"\n").unwrap();
    let reply = sandbox.fleet(&["resume", job, "RECALL", "--json"]).ok().json();
    assert_eq!(
        (&reply["conversation"], &reply["text"]),
        (conversation, &json!("SAY hello\nRECALL"))
    );
    assert_eq!(unfinished_batch(&sandbox), ["a ok earlier", "b failed earlier", "c ok"]);
}

#[test]
fn a_newer_store_is_refused_and_left_alone() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
    sandbox.fleet(&BATCH).ok();
    sandbox.store().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(sandbox.path("state/store/fleet.db")).unwrap();
    for command in [&BATCH[..], &["jobs"]] {
        sandbox.fleet(command).exits(1).says("fleet.db: a newer fleet wrote it").says("Upgrade");
    }
    assert!(before == fs::read(sandbox.path("state/store/fleet.db")).unwrap());
    assert_eq!(sandbox.agent_runs().len(), 1);
}

/// fleet 0.1.0 ran each of the files below, by name and through a pipe, and halted at `stop`.
const HALTED: &str = "store-0.1-unfinished.db";
const VALUES: &str = r#"{"id": 1.10, "task": "first", "v": 3.10}
{"id": "b", "task": "stop", "v": true}
{"id": "c", "task": "last", "v": [2.50]}
"#;

#[test]
fn a_batch_that_an_older_fleet_read_otherwise_repeats_no_job() {
    let template = ["-t", "{{ task }} {{ v }}"];
    let files = [
        (
            "list.md",
            "# Tasks\n- [ ] first\n- [ ] stop\n---\n- [ ] last\n",
            &[][..],
            ["last", "stop"],
        ),
        ("list.yaml", "- first\n- stop\n- last\n", &[], ["last", "stop"]),
        ("values.jsonl", VALUES, &template, ["last [2.50]", "stop true"]),
    ];
    for (file, content, flags, expected) in files {
        for name in [file, "-"] {
            let sandbox = Sandbox::with_batch(1, &[]);
            sandbox.restore_store(HALTED);
            sandbox.write(format!("project/{file}"), content);
            let args = [&["batch", name, "--ordered"], flags].concat();

            let continued =
                sandbox.fleet_with_input(&args, content).exits(1).says("2 carried over");
            if content == VALUES {
                assert_eq!(continued.outcomes(), ["1.10 ok earlier", "b failed earlier", "c ok"]);
            }
            sandbox.fleet_with_input(&[&args[..], &["--retry-failed"]].concat(), content).ok();
            let runs = sandbox.agent_runs();
            assert_eq!(Vec::from_iter(runs.iter().map(|run| &run["prompt"])), expected, "{name}");
        }
    }
}

#[test]
fn a_busy_store_is_waited_for_and_costs_no_answer() {
    let sandbox =
        Sandbox::with_batch(2, &[("a", crate::HELD), ("b", crate::HELD), ("c", "SAY three")]);
    let running = sandbox.start_fleet(&["batch", "jobs.jsonl", "--ordered"]);
    sandbox.until_started(2);
    let other = sandbox.store();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    sandbox.write("project/go", "");
    running.until_it_says("which is holding fleet's store");
    other.execute_batch("COMMIT").unwrap();
    assert_eq!(running.finish().ok().outcomes(), ["a ok", "b ok", "c ok"]);
    assert_eq!(sandbox.agent_runs().len(), 3);
}
