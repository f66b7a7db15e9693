//! Attaching to a batch with other flags than it was sent with.

use fleet_tests::cli::Running;
use serde_json::json;

use crate::rig::{Cluster, Machine, column, finish, temporal, until};

fn attach(me: &Machine, flags: &[&str]) -> Running {
    let mut submitter = me.start_batch(flags);
    until("it is sent", || {
        assert!(!submitter.has_ended(), "{}", submitter.stderr());
        submitter.stderr().contains("has every job")
    });
    submitter
}

#[test]
#[ignore = "needs Temporal"]
fn new_flags_spare_running_jobs_and_apply_to_the_rest() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 1"), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["AWAIT gate"]);
    let first = attach(&me, &[]);
    desk.until_runs(1);
    first.kill();
    me.jobs(["AWAIT gate", "SLEEP 600"]);
    let _second = attach(&me, &[]);

    me.batch(&["--access", "edit"]).exits(2).says("asks for edit access");
    let last = attach(&me, &["--timeout", "1s", "--retries", "0", "--ordered"]);
    desk.set_gate(true);
    let outcomes = finish(last).exits(1).says("keeps the options").lines();
    assert_eq!(column(&outcomes, "/error/kind"), json!([null, "timeout"]));
    assert!(desk.runs() <= 2);
}

#[test]
#[ignore = "needs Temporal"]
fn narrower_permissions_stop_a_running_job() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&["--grant", "commit"]);
    me.jobs(["AWAIT gate"]);
    let first = attach(&me, &["--grant", "commit"]);
    desk.until_runs(1);
    first.kill();

    let second = attach(&me, &[]);
    assert!(second.stderr().contains("narrower permissions"), "{}", second.stderr());
    until("it goes on", || desk.runs() == 2 || !second.stdout().is_empty());
    assert_eq!(desk.runs(), 2, "{}", second.stdout());
}

#[test]
#[ignore = "needs Temporal"]
fn no_queued_job_starts_with_permissions_that_have_been_taken_back() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 2"), cluster.submitter());
    crate::limits::make_repository(&desk);
    let _worker = desk.worker(&["--access", "edit"]);
    let job = "RUN [ $FLEET_ACCESS = read ] || { echo >> ~/wide; sleep 600; }";
    me.jobs([job; 12]);
    let first = attach(&me, &["--access", "edit"]);
    until("two have begun", || desk.sandbox.read("home/wide").len() == 2);
    me.until_listed(12);

    let outcomes = me.batch(&[]).ok().lines();
    assert_eq!(column(&outcomes, "/access"), json!(vec!["read"; 12]));
    assert_eq!(desk.sandbox.read("home/wide").len(), 2);
    finish(first).exits(1);
}

#[test]
#[ignore = "needs Temporal"]
fn a_short_wait_leaves_the_jobs_to_a_longer_one() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    me.jobs(["SAY hello"]);
    let patient = attach(&me, &[]);
    until("it waits", || patient.stderr().contains("waiting: no worker"));

    let hurried = me.batch(&["--wait", "0"]).exits(75).says("stay on the server");
    assert_eq!(hurried.json()["status"], "waiting");
    let _worker = desk.worker(&[]);
    assert_eq!(finish(patient).ok().json()["text"], "hello");
}

#[test]
#[ignore = "needs Temporal"]
fn an_earlier_submitter_that_is_done_leaves_a_later_ones_jobs_alone() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 2"), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["AWAIT gate"]);
    let first = attach(&me, &["--name", "night"]);
    me.jobs(["AWAIT gate", "AWAIT later"]);
    let second = attach(&me, &["--name", "night"]);
    me.until_listed(2);
    let progress = || me.run(&["status", "night", "--json"]).ok().json()["batches"][0].clone();
    until("both run", || progress()["running"] == 2);

    desk.set_gate(true);
    finish(first).ok();
    assert_eq!(progress()["finished"], false);
    desk.sandbox.write("project/later", "");
    assert_eq!(column(&finish(second).ok().lines(), "/status"), json!(["ok", "ok"]));
}

#[test]
#[ignore = "needs Temporal"]
fn a_job_that_the_server_has_forgotten_is_run_again_only_on_request() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["SAY done", "AWAIT gate"]);
    let first = attach(&me, &[]);
    until("one job has ended", || first.stdout().ends_with('\n'));
    let done: serde_json::Value = serde_json::from_str(&first.stdout()).unwrap();
    first.kill();

    let id = format!("{}/job/{}", cluster.queue, done["job"].as_str().unwrap());
    let address = cluster.address.to_string();
    let succeeds = |verb: &str| {
        let mut command = temporal();
        command.args(["workflow", verb, "-w", &id, "--address", &address]);
        command.output().unwrap().status.success()
    };
    assert!(succeeds("delete"));
    until("it is forgotten", || !succeeds("describe"));

    let second = attach(&me, &["--ordered", "--halt", "1"]);
    desk.set_gate(true);
    let outcomes = finish(second).exits(1).lines();
    assert!(outcomes[0]["error"]["message"].to_string().contains("forgotten"), "{outcomes:?}");
    assert_eq!((column(&outcomes, "/status"), desk.runs()), (json!(["failed", "ok"]), 2));
    me.batch(&["--retry-failed"]).ok();
    assert_eq!(desk.runs(), 3);
}
