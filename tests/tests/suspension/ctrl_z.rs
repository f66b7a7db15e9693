//! The real binary under Ctrl-Z.

use std::time::Duration;

use fleet_tests::{Sandbox, batch::BATCH, cli::Running, eventually, is_alive};
use rustix::process::Signal;

use crate::{is_stopped, outlast};

const HELD: &str = "AWAIT go\nSAY released";

fn agent(sandbox: &Sandbox, run: usize) -> u32 {
    sandbox.agent_runs()[run]["pid"].as_u64().unwrap() as u32
}

/// Starts fleet, and suspends it once it has started `agents`.
fn suspended(sandbox: &Sandbox, args: &[&str], agents: usize) -> Running {
    let fleet = sandbox.start_fleet(args);
    sandbox.until_started(agents);
    fleet.signal(Signal::TSTP);
    eventually("fleet and its agent are stopped", || {
        is_stopped(fleet.id()) && is_stopped(agent(sandbox, 0))
    });
    fleet
}

fn running_job(sandbox: &Sandbox) -> String {
    let jobs = sandbox.fleet(&["jobs", "--json", "--status", "running"]).ok().json();
    jobs[0]["job"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn its_slot_is_free_and_its_clock_stands_still() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let fleet = suspended(&sandbox, &["run", "--json", "--timeout", "3s", HELD], 1);
    assert_eq!(sandbox.fleet(&["run", "SAY meanwhile"]).ok().stdout.trim(), "meanwhile");
    outlast(Duration::from_secs(3)).await;
    sandbox.write("project/go", "");
    fleet.signal(Signal::CONT);
    assert_eq!(fleet.finish().ok().json()["text"], "released");
    assert_eq!(sandbox.agent_runs().len(), 2);
}

#[test]
fn it_goes_on_only_once_it_has_its_slot_back() {
    let sandbox = Sandbox::with_batch(1, &[("a", HELD), ("b", "SAY two")]);
    let fleet = suspended(&sandbox, &BATCH, 1);
    let other = sandbox.start_fleet(&["run", "AWAIT other"]);
    sandbox.until_started(2);
    sandbox.write("project/go", "");
    fleet.signal(Signal::CONT);
    fleet.until_it_says("waiting for the slots that other jobs took");
    assert!(is_stopped(agent(&sandbox, 0)));
    sandbox.write("project/other", "");
    other.finish().ok();
    assert_eq!(fleet.finish().ok().outcomes(), ["a ok", "b ok"]);
}

#[test]
fn stop_ends_its_job_however_it_was_suspended() {
    for signal in [Signal::TSTP, Signal::STOP] {
        let sandbox = Sandbox::with_batch(1, &[]);
        let fleet = sandbox.start_fleet(&["run", "--json", HELD]);
        sandbox.until_started(1);
        fleet.signal(signal);
        eventually("fleet is stopped", || is_stopped(fleet.id()));
        let waiter = sandbox.start_fleet(&["wait", &running_job(&sandbox)]);
        waiter.until_it_says("is suspended");
        sandbox.fleet(&["stop", &running_job(&sandbox)]).ok().says("is stopped");
        assert_eq!(fleet.finish().json()["status"], "stopped");
        assert!(!is_alive(agent(&sandbox, 0)));
    }
}

#[test]
fn stopping_one_job_leaves_the_rest_of_its_batch_suspended() {
    let sandbox = Sandbox::with_batch(2, &[("a", HELD), ("b", HELD)]);
    let fleet = suspended(&sandbox, &BATCH, 2);
    sandbox.fleet(&["stop", &running_job(&sandbox)]).ok();
    eventually("fleet is stopped again", || is_stopped(fleet.id()));
    sandbox.write("project/go", "");
    fleet.signal(Signal::CONT);
    assert_eq!(fleet.finish().exits(1).outcomes(), ["b stopped", "a ok"]);
}

#[test]
fn its_tree_stays_its_own_and_others_are_told_why() {
    let sandbox = Sandbox::with_batch(2, &[]);
    let fleet = suspended(&sandbox, &["run", "--access", "edit", HELD], 1);
    let other = sandbox.start_fleet(&["run", "--access", "edit", "SAY next"]);
    other.until_it_says("waiting for a suspended fleet");
    fleet.kill();
    other.finish().ok();
    assert!(!is_alive(agent(&sandbox, 0)));
}
