//! Which worker gets a job.

use fleet_tests::plan::Plan;
use serde_json::json;

use crate::rig::{Cluster, column, finish, until};

#[test]
#[ignore = "needs Temporal"]
fn a_worker_gets_only_the_jobs_that_its_accounts_can_serve() {
    let cluster = Cluster::default();
    let (desk, lap) = (cluster.machine("desk", "models = ['small']"), cluster.machine("lap", ""));
    Plan::install(&lap.sandbox, "claude", "claude");
    lap.sandbox.config("[accounts.personal]\nvendor = 'claude'");
    let (workers, me) = ([desk.worker(&[]), lap.worker(&[])], cluster.submitter());
    me.jobs([
        json!({"prompt": "SAY 1", "prefer": "claude"}),
        json!({"prompt": "SAY 2", "prefer": "codex,desk"}),
        json!({"prompt": "SAY 3", "model": "haiku"}),
        json!({"prompt": "SAY 4", "tools": ["read"]}),
    ]);

    let outcomes = me.batch(&["--ordered"]).ok().lines();
    assert_eq!(column(&outcomes, "/worker"), json!(["lap", "desk", "lap", "lap"]));
    assert!(!workers[0].stderr().contains("handed back"));

    me.jobs([json!({"prompt": "SAY 1"}), json!({"prompt": "SAY 2", "prefer": "codex"})]);
    me.batch(&[]).exits(2).says("desk: it has no account or vendor among `codex`; lap:");
    assert_eq!(desk.runs(), 1);
}

#[test]
#[ignore = "needs Temporal"]
fn a_busy_worker_leaves_jobs_for_others() {
    let cluster = Cluster::default();
    let (desk, lap) = (cluster.machine("desk", "slots = 2"), cluster.machine("lap", ""));
    let (_busy, me) = (desk.worker(&[]), cluster.submitter());
    // Two lanes, which must not each claim the same slot.
    me.jobs((0..8).map(|n| json!({"prompt": "AWAIT gate", "effort": (["low", "high"][n % 2])})));
    let submitter = me.start_batch(&[]);
    desk.until_runs(2);

    lap.set_gate(true);
    let _idle = lap.worker(&[]);
    until("the others have ended", || submitter.stdout().lines().count() == 6);
    desk.set_gate(true);
    finish(submitter).ok();
    assert_eq!((desk.runs(), lap.runs()), (2, 6));
}

#[test]
#[ignore = "needs Temporal"]
fn a_job_that_runs_out_of_quota_is_handed_over_at_no_cost_in_retries() {
    let cluster = Cluster::default();
    let (desk, lap) = (cluster.machine("desk", ""), cluster.machine("lap", ""));
    desk.sandbox.config(
        "[accounts.desk]\nvendor = 'command'
         command = ['sh', '-c', 'echo Half is done.; echo resets in 2h >&2; exit 75']",
    );
    let (_spent, me) = (desk.worker(&[]), cluster.submitter());
    me.jobs(["RECALL"]);

    let unserved = me.batch(&["--retries", "0", "--wait", "1h"]).exits(75);
    assert_eq!(unserved.says("The earliest reset").json()["status"], "waiting");

    let submitter = me.start_batch(&["--retries", "0"]);
    until("it says why it waits", || submitter.stderr().contains("waiting: on desk"));
    assert_eq!(desk.own_row().unwrap()["state"], "blocked");
    let _fresh = lap.worker(&[]);
    let outcome = finish(submitter).ok().json();
    assert!(outcome["text"].as_str().unwrap().contains("> Agent: Half is done."), "{outcome}");
    let attempts =
        json!([{"account": "desk", "error": "quota"}, {"account": "lap", "error": null}]);
    assert_eq!((&outcome["worker"], &outcome["attempts"]), (&json!("lap"), &attempts));
}

#[test]
#[ignore = "needs Temporal"]
fn a_batch_that_needs_a_person_says_so() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    desk.sandbox.config("[accounts.desk]\nvendor = 'command'\ncommand = 'not-installed'");
    let _worker = desk.worker(&[]);
    me.jobs(["SAY hello"]);
    assert_eq!(me.batch(&[]).exits(69).json()["error"]["kind"], "not_installed");
}
