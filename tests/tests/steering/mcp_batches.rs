//! `fleet mcp`: batches, and work that takes longer than a call or a session.

use fleet_tests::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::{mcp::Client, support::*};

fn repository() -> Sandbox {
    let mut sandbox = machine();
    // Confinement has tests of its own, and not every machine has it.
    sandbox.set("FLEET_CONFINE", "off");
    sandbox.write("project/.gitignore", "ready\n");
    let commit =
        "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a";
    sandbox.start(sandbox.command("sh").args(["-c", commit])).finish().ok();
    sandbox
}

fn final_report(client: &mut Client, batch: &Value) -> Value {
    let mut report = Value::Null;
    eventually("the batch ends", || {
        report = client.call("report", json!({"batch": batch["batch"], "wait": "1h"}));
        // It is unfinished for a moment, between its last outcome and the record that it has ended.
        report["state"] == "finished"
    });
    report
}

fn names(rows: &Value) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| text(&row["name"])).collect()
}

#[test]
fn a_batch_runs_under_the_servers_setup_and_check_and_gives_its_report_and_diffs() {
    let sandbox = repository();
    let check = "--check=test -e ready && test -e {{ path }} && test {{ path }} != bad";
    let flags = ["--access=full", "--setup=touch ready", check, "--repairs=0"];
    let mut client = Client::connect(&sandbox, &flags);
    let jobs = json!([{"path": "good"}, {"path": "bad"}, {"path": "a;b"}]);
    let batch = client
        .call("batch", json!({"jobs": jobs, "template": "WRITE {{ path }}", "access": "full"}));

    let report = final_report(&mut client, &batch);
    assert_eq!(names(&report["done"]), ["good", "a;b"], "{report}");
    assert_eq!(report["needs_you"][0]["cause"], "check");
    assert_eq!(names(&report["needs_you"][0]["rows"]), ["bad"]);
    let rest = client.call("report", json!({"batch": batch["batch"], "skip": 1}));
    assert_eq!(names(&rest["done"]), ["a;b"]);
    let diff = client.call("diff", json!({"job": report["done"][0]["job"]}));
    assert_has(&text(&diff["patch"]), &["+++ b/good", "+hello"]);
    assert!(!sandbox.path("project/good").exists());

    // A question changes nothing, so neither command is for it.
    let answer = client.call("run", json!({"prompt": "SAY fine"}));
    assert_eq!((&answer["text"], &answer["check"]), (&json!("fine"), &Value::Null));
}

#[test]
fn a_batch_names_no_command_and_gets_no_more_than_was_granted() {
    let sandbox = repository();
    let mut client = Client::connect(&sandbox, &["--access=edit", "--check=true"]);
    let beyond = [
        ("check", json!("touch made"), "`check`"),
        ("check", json!(""), "`check`"),
        ("setup", json!("touch made"), "`setup`"),
        ("access", json!("full"), "asks for full access"),
        ("cwd", json!(".."), "inside"),
    ];
    for (option, value, why) in beyond {
        client.refuses("batch", json!({"jobs": ["hi"], option: value}), why);
    }
    let row = json!({"prompt": "hi", "cwd": "../home"});
    client.refuses("batch", json!({"jobs": ["hi", row]}), "jobs:2: ");
    client.refuses("batch", json!({"jobs": [{"prompt": "hi", "check": "touch made"}]}), "`check`");
    client.refuses("batch", json!({"jobs": ["hi"], "notify": "touch made"}), "`notify`");
    client.refuses("batch", json!({"jobs": []}), "no jobs");
    client.refuses("batch", json!({"jobs": vec!["hi"; 1001]}), "at most 1000");
    assert!(listed(&sandbox, &["--all"]).is_empty());
}

#[test]
fn the_users_other_batches_are_no_way_to_more() {
    let sandbox = machine();
    sandbox.write("project/jobs.txt", "hi\n");
    sandbox.fleet(&["batch", "jobs.txt", "--name=away", "--cwd=../home"]).ok();
    sandbox.fleet(&["batch", "jobs.txt", "--name=wide", "--access=full"]).ok();
    sandbox.write("project/held.txt", "AWAIT go\n");
    let running = detach(&sandbox, &["batch", "held.txt"]);
    let mut client = Client::connect(&sandbox, &[]);
    client.refuses("report", json!({"batch": "away"}), "outside this server's folder");
    client.refuses("report", json!({"batch": "wide"}), "more than the read access");
    client.refuses("stop", json!({"job": running}), "not started here");
    release(&sandbox);
    sandbox.fleet(&["wait", &running]).ok();
}

#[test]
fn a_batch_can_be_stopped_and_otherwise_outlasts_a_killed_server() {
    let sandbox = machine();
    let mut client = Client::connect(&sandbox, &["--prefer=one"]);
    let doomed = client.call("batch", json!({"jobs": [HELD, HELD]}));
    assert_eq!(client.call("status", json!({}))["batches"], json!([doomed["batch"]]));
    assert_ne!(client.call("stop", json!({"job": doomed["batch"]}))["state"], "running");

    let batch = client.call("batch", json!({"jobs": [HELD, HELD, HELD]}));
    drop(client);
    release(&sandbox);
    let report = final_report(&mut Client::connect(&sandbox, &[]), &batch);
    assert_eq!((&report["state"], names(&report["done"]).len()), (&json!("finished"), 3));
}

#[test]
fn a_long_run_gives_its_id_in_time_and_goes_on() {
    let sandbox = machine();
    let mut client = Client::connect(&sandbox, &["--reply-within=1s"]);
    let unended = client.call("run", json!({"prompt": HELD}));
    assert_has(&text(&unended["next"]), &["`status`"]);
    let wait = json!({"job": unended["job"], "wait": "1h"});
    assert_eq!(client.call("status", wait.clone())["next"], unended["next"]);
    release(&sandbox);
    eventually("it ends", || client.call("status", wait.clone())["text"] == "firstsecond");
}

#[test]
fn a_simulation_that_is_thrown_away_still_runs_a_batch() {
    let sandbox = machine();
    let mut client = Client::connect(&sandbox, &["--simulate"]);
    let batch = client.call("batch", json!({"jobs": ["hi"]}));
    let report = final_report(&mut client, &batch);
    assert_eq!((&report["simulated"], &report["jobs"]), (&json!(true), &json!(1)));
    assert!(sandbox.agent_runs().is_empty());
}
