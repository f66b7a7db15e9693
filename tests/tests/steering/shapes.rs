//! The shape of each JSON output, which programs depend on.
//!
//! A snapshot has each field's path and type, and no value, so it is the same on any machine.
//! `INSTA_UPDATE=always cargo test --test steering` rewrites the snapshots.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::PermissionsExt,
};

use fleet_tests::{Sandbox, built, eventually, plan::Plan};
use serde_json::{Value, json};

use crate::{mcp::Client, support::*};

const WRITING: [&str; 4] = ["--access=full", "--workspace=worktree", "--repairs=0", "--retries=0"];

type Types = BTreeMap<String, BTreeSet<&'static str>>;

fn add_types(types: &mut Types, path: &str, value: &Value) {
    let name = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            // Whether a list of notes or warnings has any can depend on the machine.
            for item in items.iter().filter(|item| !item.is_string()) {
                add_types(types, &format!("{path}[]"), item);
            }
            "array"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                add_types(types, &format!("{path}.{name}"), field);
            }
            "object"
        }
    };
    types.entry(path.to_owned()).or_default().insert(name);
}

/// Compares the fields that any of `values` has with the snapshot called `name`.
fn pin<'a>(name: &str, values: impl IntoIterator<Item = &'a Value>) {
    let mut types = Types::new();
    for value in values {
        add_types(&mut types, "$", value);
    }
    let mut shape = String::new();
    for (path, names) in types {
        shape += &format!("{path}: {}\n", Vec::from_iter(names).join(" or "));
    }
    insta::assert_snapshot!(name, shape);
}

/// What a command that succeeds prints with `--json`.
#[track_caller]
fn printed(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.fleet(&[args, &["--json"]].concat()).ok().json()
}

/// A repository on a machine that confines nothing, whatever this one could do.
fn repository() -> Sandbox {
    let mut sandbox = claude_machine();
    sandbox.set("FLEET_CONFINE", "off");
    let script = "git init -q && git config user.name a && git config user.email a@b \
                  && git commit -qm a --allow-empty";
    sandbox.start(sandbox.command("sh").args(["-c", script])).finish().ok();
    sandbox
}

#[test]
fn a_job_and_its_history() {
    let sandbox = repository();
    let schema = sandbox.write("home/schema.json", r#"{"type": "array"}"#);
    let answered = printed(&sandbox, &["run", "SAY []", "--schema", schema.to_str().unwrap()]);
    let checked = [&["run", "WRITE a", "--check=true"], &WRITING[..]].concat();
    let checked = printed(&sandbox, &checked);
    let failed = sandbox.fleet(&["run", "FAIL crash", "--retries=0", "--json"]).exits(1).json();
    pin("outcome", [&answered]);
    pin("outcome_checked", [&checked]);
    pin("outcome_failed", [&failed]);

    let job = text(&checked["job"]);
    assert_eq!(printed(&sandbox, &["wait", &job]), checked);
    pin("show", [&printed(&sandbox, &["show", &job])]);
    pin("jobs", [&printed(&sandbox, &["jobs"])]);
    pin("usage", [&printed(&sandbox, &["usage"])]);
}

#[test]
fn events() {
    let sandbox = repository();
    let prompt = "THINK well\nWRITE a\nSAY done";
    let events = sandbox.fleet(&["run", prompt, "--access=full", "--events"]).ok().lines();
    let job = text(&events.last().unwrap()["outcome"]["job"]);
    let logged = sandbox.fleet(&["logs", &job, "--json"]).ok().lines();
    let of = |events: &[Value], kind: &str| {
        let found = Vec::from_iter(events.iter().filter(|event| event["type"] == kind).cloned());
        assert!(!found.is_empty(), "no {kind} in {events:?}");
        found
    };
    for kind in ["started", "thinking", "tool", "text", "usage", "quota", "done"] {
        pin(&format!("event_{kind}"), &of(&events, kind));
    }
    for kind in ["started", "tool", "text", "done"] {
        pin(&format!("event_{kind}"), &of(&logged, kind));
    }

    let spent = machine();
    spent.fleet(&["quota", "--refresh"]).ok();
    spent.write("home/one.limit", "resets in 2h");
    let moved = spent.fleet(&["run", "SAY done", "--events"]).ok().lines();
    pin("event_note", &of(&moved, "note"));
    let waiting = spent.start_fleet(&["run", "SAY done", "--prefer=one", "--wait=6h", "--events"]);
    let wait_for_reset = || {
        let stdout = waiting.stdout();
        let mut events = stdout.lines().flat_map(serde_json::from_str::<Value>);
        events.find(|event| event["type"] == "waiting" && event["kind"] == "quota")
    };
    eventually("it waits", || wait_for_reset().is_some());
    pin("event_waiting", &wait_for_reset());
}

#[test]
fn a_batch_and_what_became_of_it() {
    let sandbox = repository();
    let rows = [
        json!({"id": "lands", "step": "WRITE a"}),
        json!({"id": "fails", "step": "WRITE bad"}),
        json!({"id": "skipped", "step": "WRITE c", "after": "fails"}),
        json!({"id": "unchanged", "step": "SAY no"}),
    ];
    sandbox.write("project/rows.json", json!(rows).to_string());
    let batch = ["batch", "rows.json", "-t", "{{ step }}", "--name=night", "--jobs=1"];
    let batch = [&batch[..], &WRITING, &["--check=test ! -e bad"]].concat();
    pin("batch_outcome", &sandbox.fleet(&batch).exits(1).lines());
    pin("batches", [&printed(&sandbox, &["batches"])]);
    pin("report", [&printed(&sandbox, &["report", "night"])]);
    pin("merge", [&sandbox.fleet(&["merge", "night", "--into=all", "--json"]).json()]);
    pin("report_merge", [&printed(&sandbox, &["report", "night"])["merge"]]);
    pin("usage_by_batch", [&printed(&sandbox, &["usage", "--by=batch,model"])]);
    pin("prune", [&printed(&sandbox, &["prune", "night", "--discard", "--dry-run"])]);
}

#[test]
fn steering() {
    let sandbox = machine();
    sandbox.write("project/first.txt", "SLEEP 600");
    sandbox.write("project/more.txt", "SLEEP 601");
    let batch = ["batch", "first.txt", "--name=night", "--detach"];
    pin("batch_detach", [&printed(&sandbox, &batch)]);
    pin("batch_add", [&printed(&sandbox, &["batch", "more.txt", "--name=night", "--add"])]);
    pin("pause", [&printed(&sandbox, &["pause", "night"])]);
    pin("stop", [&printed(&sandbox, &["stop", "night"])]);
    sandbox.fleet(&["wait", "night"]);

    let detached = printed(&sandbox, &["run", "SAY done", "--detach"]);
    pin("run_detach", [&detached]);
    sandbox.fleet(&["wait", &text(&detached["job"])]).ok();
}

#[test]
fn accounts_and_forecasts() {
    let sandbox = repository();
    pin("quota", [&printed(&sandbox, &["quota", "--refresh"])]);
    pin("models", [&printed(&sandbox, &["models", "--refresh"])]);
    pin("doctor", [&printed(&sandbox, &["doctor"])]);

    let sandbox = machine();
    sandbox.fleet(&["quota", "--refresh"]).ok();
    pin("route", [&printed(&sandbox, &["route"])]);
    sandbox.write("project/jobs.txt", "SAY one\nSAY two");
    pin("plan", [&printed(&sandbox, &["batch", "jobs.txt", "--plan", "--by=72h"])]);
}

#[test]
fn setting_up() {
    let sandbox = Sandbox::default();
    let stand_in = built("stand-in-claude");
    let script = format!("#!/bin/sh\n[ \"$*\" = 'auth login' ] || exec {stand_in:?} \"$@\"\n");
    let claude = sandbox.write("bin/claude", script);
    fs::set_permissions(claude, PermissionsExt::from_mode(0o755)).unwrap();
    Plan::install(&sandbox, "claude", "claude");
    pin("init", [&printed(&sandbox, &["init", "--yes"])]);
    pin("login", [&printed(&sandbox, &["login", "claude", "--as=work"])]);
}

#[test]
fn the_mcp_servers_tools() {
    let sandbox = machine();
    let mut listed = Client::connect(&sandbox, &[]).ask("tools/list", json!({}));
    listed.sort_all_objects();
    insta::assert_snapshot!("mcp_tools", format!("{:#}", listed["tools"]));
}
