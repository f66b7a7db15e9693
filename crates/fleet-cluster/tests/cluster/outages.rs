//! Workers and servers that go away.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    relay::Relay,
    rig::{Cluster, Server, account, column, finish, until},
};

/// As `AWAIT gate`, but with no limit on its patience.
const GATE: &str = "RUN until [ -e gate ]; do sleep 0.1; done";

#[test]
#[ignore = "needs Temporal"]
fn five_hundred_jobs_outlast_a_killed_worker_a_restarted_server_and_spent_quota() {
    let mut server = Server::durable();
    let cluster = Cluster::on(&server);
    let resets = Timestamp::now() + SignedDuration::from_hours(72);
    let allowance =
        |jobs| format!("allowance = {{ jobs = {jobs}, per = 'week', resets = '{resets}' }}");
    let laptop = cluster.machine("laptop", &allowance(40));
    let desktop = cluster.machine("desktop", &allowance(1000));
    let rack = cluster.machine("rack", "");
    rack.sandbox.config(&(account("small", &allowance(20)) + &account("large", &allowance(1000))));
    let (_first, doomed, _third) = (laptop.worker(&[]), desktop.worker(&[]), rack.worker(&[]));
    let me = cluster.submitter();
    me.jobs((0..500).map(|n| json!({"id": n.to_string(), "prompt": format!("{GATE}\nSAY {n}")})));
    let submitter = me.start_batch(&[]);

    // Each blow falls while jobs are held at a gate, and so in the middle of their work.
    laptop.set_gate(true);
    laptop.until_runs(40);
    desktop.set_gate(true);
    desktop.until_runs(60);
    desktop.set_gate(false);
    until("the desktop is held up", || {
        desktop.runs() >= doomed.stderr().matches("\nok ").count() + 4
    });
    doomed.kill();
    rack.set_gate(true);
    rack.until_runs(100);
    rack.set_gate(false);
    server.restart();
    rack.set_gate(true);

    let outcomes = finish(submitter).ok().lines();
    let ids: BTreeSet<_> = outcomes.iter().map(|outcome| outcome["id"].to_string()).collect();
    assert_eq!((outcomes.len(), ids.len()), (500, 500));
    assert_eq!(column(&outcomes, "/text"), column(&outcomes, "/id"));
    let done_by = |account: &str| outcomes.iter().filter(|o| o["account"] == account).count();
    assert!((36..=40).contains(&done_by("laptop")), "{}", done_by("laptop"));
    assert!(done_by("small") <= 20 && done_by("large") > 200, "{}", done_by("large"));
    // What the desktop was running, or had yet to report, ended elsewhere.
    assert!((1..desktop.runs()).contains(&done_by("desktop")), "{}", done_by("desktop"));

    // Only a job that was in a slot when a blow fell, or the server stalled, can have run again.
    let runs = laptop.runs() + desktop.runs() + rack.runs();
    assert!(runs < 550, "{runs}");
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_that_is_cut_off_stops_its_agent_before_another_gets_the_job() {
    let cluster = Cluster::default();
    let relay = Relay::to(cluster.address);
    let (mut lap, desk) = (cluster.machine("lap", ""), cluster.machine("desk", ""));
    lap.sandbox.set("TEMPORAL_ADDRESS", relay.address.to_string());
    let (cut_off, me) = (lap.worker(&[]), cluster.submitter());
    let first = me.sandbox.path("first-agent").display().to_string();
    me.jobs([format!(
        "RUN if [ ! -e {first} ]; then echo $PPID > {first}; sleep 600; \
         elif kill -0 $(cat {first}); then echo together; else echo alone; fi"
    )]);
    let submitter = me.start_batch(&[]);
    until("the first agent runs", || !me.sandbox.read("first-agent").is_empty());
    let _other = desk.worker(&[]);

    relay.set_dead(true);
    let outcome = finish(submitter).ok().json();
    assert_eq!((&outcome["worker"], &outcome["text"]), (&json!("desk"), &json!("alone")));
    assert!(cut_off.stderr().contains("cut off from the server"));

    relay.set_dead(false);
    until("it has joined again", || cut_off.stderr().matches("has joined").count() > 1);
    me.jobs(["SAY back"]);
    until("it is in the roster", || lap.own_row().is_some());
    assert_eq!(me.batch(&["--prefer", "lap"]).ok().json()["text"], "back");
}

#[test]
#[ignore = "needs Temporal"]
fn an_answer_that_could_not_be_delivered_is_not_paid_for_twice() {
    let cluster = Cluster::default();
    let relay = Relay::to(cluster.address);
    let (mut lap, me) = (cluster.machine("lap", ""), cluster.submitter());
    lap.sandbox.set("TEMPORAL_ADDRESS", relay.address.to_string());
    let worker = lap.worker(&[]);
    me.jobs(["AWAIT gate\nSAY once"]);
    let submitter = me.start_batch(&[]);
    cluster.until_heartbeat(&lap);

    relay.set_dead(true);
    lap.set_gate(true);
    until("the job has ended there", || worker.stderr().contains("\nok b"));
    worker.kill();
    lap.sandbox.set("TEMPORAL_ADDRESS", cluster.address.to_string());
    let _restarted = lap.worker(&[]);
    assert_eq!(finish(submitter).ok().json()["text"], "once");
    assert_eq!(lap.runs(), 1);
}

#[test]
#[ignore = "needs Temporal"]
fn sigterm_drains_and_a_second_one_hands_the_jobs_back() {
    let cluster = Cluster::default();
    let [desk, lap, rack] = ["desk", "lap", "rack"].map(|name| cluster.machine(name, "slots = 1"));
    let ([patient, hurried], me) = ([desk.worker(&[]), lap.worker(&[])], cluster.submitter());
    me.jobs(["AWAIT gate"; 4]);
    let submitter = me.start_batch(&["--retries", "0"]);
    for (machine, worker) in [(&desk, &patient), (&lap, &hurried)] {
        machine.until_runs(1);
        worker.signal(Signal::TERM);
        until("it drains", || worker.stderr().contains("waiting for 1 running job"));
    }

    hurried.signal(Signal::TERM);
    finish(hurried).exits(143).says("handed back");
    desk.set_gate(true);
    finish(patient).ok();
    rack.set_gate(true);
    let _last = rack.worker(&[]);
    assert_eq!(finish(submitter).ok().lines().len(), 4);
    assert_eq!([desk.runs(), lap.runs(), rack.runs()], [1, 1, 3]);
}

#[test]
#[ignore = "needs Temporal"]
fn a_stop_that_a_worker_never_confirms_says_so() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let worker = desk.worker(&[]);
    me.jobs(["SLEEP 600"]);
    me.batch(&["--detach", "--name", "night"]).ok();
    cluster.until_heartbeat(&desk);
    me.until_listed(1);
    worker.signal(Signal::STOP);
    me.run(&["stop", "night"]).ok().says("desk was lost while it ran");
}
