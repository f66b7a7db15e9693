//! Many fleet processes as one scheduler.

use fleet_tests::{Sandbox, cursor_quota::USAGE, eventually};
use serde_json::json;

use crate::support::*;

#[test]
fn forty_at_once_make_one_quota_request_and_keep_to_the_slots() {
    let (sandbox, login) = Login::set_up("cursor", "slots = 3");
    let script = "RUN echo in >> log; until [ -e go ]; do sleep 0.01; done; echo out >> log";
    let args = ["run", "--access", "full", "--workspace", "shared", script];
    let fleets = [(); 40].map(|()| sandbox.start_fleet(&args));
    eventually("three are at work, and the rest are queued", || {
        let queued = fleets.iter().filter(|fleet| fleet.stderr().contains("queued for a slot"));
        sandbox.read("project/log").lines().count() >= 3 && queued.count() >= 37
    });
    sandbox.write("project/go", "");
    fleets.into_iter().for_each(|fleet| drop(fleet.finish().ok()));

    let log = sandbox.read("project/log");
    let at_once = log.lines().scan(0, |running, line| {
        *running += if line == "in" { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!((log.lines().count(), at_once.max()), (80, Some(3)));
    assert_eq!(login.cursor().dashboard.requests(USAGE).len(), 1);
}

#[test]
fn a_refused_probe_is_not_repeated_and_the_last_reading_serves() {
    let (sandbox, login) = Login::set_up("cursor", "quota_interval = \"100ms\"");
    let dashboard = &login.cursor().dashboard;
    let before = sandbox.fleet(&["quota", "--json"]).ok().json();
    dashboard.answer(USAGE, 429, json!({}));
    sandbox.fleet(&["quota", "--refresh"]).ok();
    for running in [(); 5].map(|()| sandbox.start_fleet(&["run", "hi"])) {
        running.finish().ok();
    }
    let after = sandbox.fleet(&["quota", "--json"]).ok().json();
    assert_fields(&after[0], &json!({"state": "ok", "windows": before[0]["windows"]}));
    assert_eq!(dashboard.requests(USAGE).len(), 2);
}

#[test]
fn with_warm_caches_only_the_agent_is_started() {
    for_each_vendor(|vendor| {
        let (sandbox, login) = Login::set_up(vendor, "");
        let requests = || match &login {
            Login::Cursor(cursor) => cursor.dashboard.requests("").len(),
            Login::Plan(_) => 0,
        };
        ask(&sandbox, "run --strategy fastest", "hi").ok();
        let (starts, asked) = (login.starts(), requests());
        ask(&sandbox, "run --strategy fastest", "hi").ok();
        assert_eq!((login.starts(), requests()), (starts + 1, asked));
    });
}

#[test]
fn the_slot_of_a_killed_fleet_is_freed() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("local") + "slots = 1"));
    let holder = sandbox.start_fleet(&["run", "SLEEP 600"]);
    eventually("the slot is taken", || sandbox.agent_runs().len() == 1);
    let route = sandbox.fleet(&["route", "--json"]).ok().json();
    assert_has(&route["candidates"][0]["reason"], "no slot is free");
    let next = sandbox.start_fleet(&["run", "SAY my turn"]);
    next.until_it_says("queued for a slot on local");
    holder.kill();
    assert_eq!(next.finish().ok().stdout, "my turn\n");
}

#[test]
fn the_probe_of_a_killed_fleet_is_taken_over() {
    let sandbox = Sandbox::default();
    let probe = "[ -e asked ] && exec cat local.quota; touch asked; sleep 600";
    sandbox.config(&format!("{}quota_command = [\"sh\", \"-c\", {probe:?}]", agent("local")));
    reads(&sandbox, "local", &week(10.0, 30));
    let prober = sandbox.start_fleet(&["quota"]);
    eventually("the probe has begun", || sandbox.path("home/asked").exists());
    let next = sandbox.start_fleet(&["quota", "--json"]);
    prober.kill();
    assert_eq!(next.finish().ok().json()[0]["state"], "ok");
}

#[test]
fn runs_beside_a_batch_take_their_turn_by_priority() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("local") + "slots = 1"));
    sandbox.write("project/jobs.txt", "AWAIT go\nb2\nb3\nb4\n");
    let batch = sandbox.start_fleet(&["batch", "jobs.txt"]);
    eventually("the batch has the slot", || sandbox.agent_runs().len() == 1);
    let queue = |(priority, prompt)| {
        let running = sandbox.start_fleet(&["run", "--priority", priority, prompt]);
        running.until_it_says("queued for a slot");
        running
    };
    queue(("9", "killed")).kill();
    let runs = [("-1", "low"), ("0", "equal"), ("5", "high")].map(queue);
    sandbox.write("project/go", "");
    runs.into_iter().chain([batch]).for_each(|running| drop(running.finish().ok()));
    let order = Vec::from_iter(sandbox.agent_runs().into_iter().map(|run| run["prompt"].clone()));
    assert_eq!(order, ["AWAIT go", "high", "b2", "equal", "b3", "b4", "low"]);
}
