//! What scripts rely on: stdout, the JSON shapes and the exit codes.

use fleet_tests::{Sandbox, model::USAGE};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn stdout_has_the_answer_and_nothing_else() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        let ran = sandbox.fleet(&["run", "THINK hmm\nSAY the answer"]).ok();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("the answer\n", ""));
        assert_eq!(sandbox.fleet_with_input(&["run"], "SAY piped").ok().stdout, "piped\n");
    });
}

#[test]
fn an_outcome_has_every_field() {
    let (sandbox, _login) = Login::set_up("claude", "");
    let outcome = ask(&sandbox, "run --model opus", "SAY hi").ok().json();
    assert_fields(
        &outcome,
        &json!({
            "id": null, "status": "ok", "text": "hi", "data": null, "account": "main",
            "vendor": "claude", "model": "opus", "access": "read", "usage": USAGE, "error": null,
            "attempts": [{"account": "main", "error": null}], "notes": [],
        }),
    );
    assert_fields(&outcome["cost"], &json!({"usd": 0.001, "source": "reported"}));
    assert!(!text(&outcome["job"]).is_empty() && !text(&outcome["conversation"]).is_empty());
    text(&outcome["finished_at"]).parse::<Timestamp>().unwrap();
    assert!(outcome["duration_ms"].is_u64());
}

#[test]
fn what_is_unknown_is_null() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent("local"));
    let outcome = ask(&sandbox, "run", "SAY hi").ok().json();
    assert_fields(&outcome, &json!({"usage": null, "cost": null, "model": null}));
    let quota = sandbox.fleet(&["quota", "--json"]).ok().json();
    assert_fields(&quota[0], &json!({"state": "unknown", "read_at": null, "windows": []}));
}

#[test]
fn events_tell_the_text_once_and_end_with_the_outcome() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        let script = "THINK hmm\nSAY before\nWRITE a.txt\nSAY after";
        let events = sandbox.fleet(&["run", "--access", "edit", "--events", script]).ok().lines();
        let types: Vec<_> = events.iter().map(|event| text(&event["type"])).collect();
        assert_eq!((types[0], types[types.len() - 1]), ("started", "done"));
        for expected in ["thinking", "tool", "usage"] {
            assert!(types.contains(&expected), "no {expected} in {types:?}");
        }
        let said = events.iter().filter(|event| event["type"] == "text");
        let said: String = said.map(|event| text(&event["text"])).collect();
        assert_eq!(said, "beforeafter");
        assert_eq!(events[events.len() - 1]["outcome"]["text"], "after");
    });
}

#[test]
fn quota_and_route_say_what_is_full_and_until_when() {
    let sandbox = Sandbox::default();
    sandbox.config(&(gauged("full") + &gauged("free")));
    let (full, free) = (week(100.0, 30), week(12.5, 50));
    reads(&sandbox, "full", &full);
    reads(&sandbox, "free", &free);

    let quota = sandbox.fleet(&["quota", "--json"]).ok().json();
    assert_fields(
        &quota[0],
        &json!({"account": "full", "vendor": "command", "state": "exhausted"}),
    );
    assert_fields(&quota[1], &json!({"state": "ok", "windows": free["windows"]}));
    text(&quota[1]["read_at"]).parse::<Timestamp>().unwrap();
    let bars = sandbox.fleet(&["quota"]).ok().stdout;
    assert!(bars.contains("█ 100%  resets") && bars.contains("░  12%  resets"), "{bars}");

    let route = sandbox.fleet(&["route", "--json"]).ok().json();
    assert_eq!(route["account"], "free");
    assert_fields(&route["candidates"][0], &json!({"account": "full", "eligible": false}));
    assert_has(&route["candidates"][0]["reason"], "7d window full until");

    let waiting = ask(&sandbox, "run --prefer full", "SAY hi").exits(75).json();
    assert_fields(&waiting, &json!({"status": "waiting", "account": null, "attempts": []}));
    let reset = &full["windows"][0]["resets_at"];
    assert_fields(&waiting["error"], &json!({"kind": "quota", "retry_at": reset}));
    let ran =
        sandbox.fleet(&["run", "--prefer", "full", "hi"]).exits(75).says("the earliest reset");
    assert_eq!(ran.stdout, "");
    sandbox.fleet(&["route", "--prefer", "full"]).exits(75);
    assert_eq!(sandbox.agent_runs(), [] as [Value; 0]);
}

#[test]
fn bad_arguments_run_nothing() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent("local"));
    for (flags, cause) in [
        ("--prefer locl", "local"),
        ("--strategy cheapest", "expiring"),
        ("--ceiling 0.9", "from 1 to 100"),
        ("--timeout soon", "not a duration"),
        ("--timeout 0", "longer than 0"),
        ("--cwd absent", "absent"),
        ("--model=-x", "not a valid model"),
        ("--mcp absent", "[mcp.absent]"),
        ("--tools read", "cannot keep to a list of tools"),
    ] {
        assert_eq!(ask(&sandbox, &format!("run {flags}"), "hi").exits(2).says(cause).stdout, "");
    }
    sandbox.fleet(&["run"]).exits(2).says("the prompt is empty");
    assert_eq!(sandbox.agent_runs(), [] as [Value; 0]);
}

#[test]
fn a_prompt_is_text_whatever_it_starts_with() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        for start in ["--help", "/logout"] {
            let ran = sandbox.fleet(&["run", "--", &format!("{start}\nRECALL")]).ok();
            assert!(ran.stdout.contains(start), "{ran:?}");
        }
    });
}
