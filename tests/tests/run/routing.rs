//! Which account gets a job: strategies, ceilings, pools and consent.

use fleet_tests::{Sandbox, plan::Plan};
use serde_json::{Value, json};

use crate::support::*;

/// `soon` has 40% left for three hours, and `roomy` has 70% left for six days.
fn two_plans(more: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.config(&format!("{}{}{}{more}", agent("blind"), gauged("roomy"), gauged("soon")));
    reads(&sandbox, "soon", &week(60.0, 3));
    reads(&sandbox, "roomy", &week(30.0, 144));
    sandbox
}

#[test]
fn each_strategy_makes_its_own_choice() {
    let sandbox = two_plans("");
    let route = sandbox.fleet(&["route", "--json"]).ok().json();
    assert_eq!(route["account"], "soon");
    assert_has(&route["candidates"][2]["reason"], "expire unused");
    assert_eq!(ask(&sandbox, "run", "hi").ok().json()["account"], "soon");
    assert_eq!(routed(&sandbox, "--strategy headroom"), "roomy");
    assert_eq!(routed(&sandbox, "--strategy fastest"), "soon");
    assert_eq!(routed(&sandbox, "--strategy prefer"), "blind");
    assert_eq!(routed(&sandbox, "--prefer roomy,soon"), "roomy");
    assert_eq!(routed(&sandbox, "--prefer blind,roomy --strategy expiring"), "roomy");
}

#[test]
fn the_lower_ceiling_holds() {
    assert_eq!(routed(&two_plans(""), "--ceiling 50"), "roomy");
    let sandbox = two_plans("ceiling = 55");
    assert_eq!(routed(&sandbox, "--ceiling 100"), "roomy");
    sandbox.fleet(&["run", "--prefer", "soon", "hi"]).exits(75).says("at its ceiling (60% used)");
}

#[test]
fn a_job_is_judged_by_its_models_own_windows() {
    let sandbox = Sandbox::default();
    sandbox.config(&(gauged("a") + &gauged("b")));
    let reading = |all: f64, big: f64| {
        json!({"windows": [
            {"label": "all", "used_percent": all},
            {"label": "big", "used_percent": big, "models": ["big*"]},
        ]})
    };
    reads(&sandbox, "a", &reading(20.0, 99.0));
    reads(&sandbox, "b", &reading(60.0, 60.0));
    assert_eq!(routed(&sandbox, "--model big-1"), "b");
    assert_eq!(routed(&sandbox, "--model small-1"), "a");
}

#[test]
fn one_full_pool_at_cursor_leaves_the_other() {
    let (sandbox, login) = Login::set_up("cursor", "");
    login.cursor().dashboard.set_used(10.0, 100.0, in_hours(48));
    ask(&sandbox, "run --model gpt-5.3-codex", "hi").exits(75);
    assert_eq!(ask(&sandbox, "run", "hi").ok().json()["model"], "auto");
}

#[test]
fn only_candidates_are_probed() {
    let (sandbox, login) = Login::set_up("cursor", &agent("spare"));
    ask(&sandbox, "run --prefer spare", "hi").ok();
    assert_eq!((login.starts(), login.cursor().dashboard.requests("").len()), (0, 0));
}

#[test]
fn an_installed_vendor_sees_nothing_until_it_is_named() {
    let sandbox = Sandbox::default();
    let claude = Plan::install(&sandbox, "claude", "claude");
    sandbox.fleet(&["run", "hi"]).exits(69).says("Found claude").says("fleet init");

    sandbox.config(&agent("local"));
    sandbox.write("home/local.limit", "resets in 2h");
    ask(&sandbox, "run", "hi").exits(75);
    let jobs = sandbox.write("project/jobs.jsonl", r#"{"prompt": "hi", "prefer": ["claude"]}"#);
    sandbox.fleet(&["batch", jobs.to_str().unwrap()]).exits(2).says("--prefer claude");
    sandbox.write("project/.fleet.toml", "vendors = [\"claude\"]");
    ask(&sandbox, "run", "hi").exits(2).says(".fleet.toml");
    assert_eq!(claude.starts(), [] as [String; 0]);

    assert_eq!(ask(&sandbox, "run --prefer claude", "hi").ok().json()["account"], "claude");
}

#[test]
fn a_job_goes_where_its_needs_can_be_met() {
    let (sandbox, _login) = Login::set_up("claude", &agent("spare"));
    let route = ask(&sandbox, "route --prefer spare,main --tools read", "hi").ok().json();
    assert_eq!(route["account"], "main");
    assert_has(&route["candidates"][1]["reason"], "list of tools");
    assert_eq!(
        ask(&sandbox, "route --prefer spare --tools read", "hi").exits(2).json()["account"],
        Value::Null
    );
}
