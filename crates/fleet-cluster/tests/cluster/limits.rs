//! What a worker allows, and what Temporal can carry.

use serde_json::{Value, json};

use crate::rig::{Cluster, Machine, column, finish, temporal, until};

pub(crate) fn git(machine: &Machine, args: &[&str]) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    let output = machine.sandbox.command("git").args(identity).args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn make_repository(machine: &Machine) {
    git(machine, &["init", "--quiet"]);
    git(machine, &["commit", "--quiet", "--allow-empty", "--message", "Begin"]);
}

#[test]
#[ignore = "needs Temporal"]
fn jobs_stay_inside_the_roots_that_are_offered() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    for folder in ["api/src", "web", "private"] {
        desk.sandbox.write(format!("home/{folder}/name"), folder);
    }
    let private = desk.sandbox.path("home/private");
    std::os::unix::fs::symlink(&private, desk.sandbox.path("home/web/link")).unwrap();
    let _worker = desk.worker(&["--root", "api=~/api", "--root", "web=~/web"]);
    let job = |cwd: &str| json!({"prompt": "READ name", "cwd": cwd});

    let web = desk.sandbox.path("home/web").display().to_string();
    me.jobs(["api:src", "web:", &web, "api:../private", "web:link"].map(job));
    let outcomes = me.batch(&["--ordered"]).exits(1).lines();
    assert_eq!(column(&outcomes, "/text"), json!(["api/src", "web", "web", "", ""]));
    assert_eq!(column(&outcomes[3..], "/error/kind"), json!(["invalid", "invalid"]));

    for cwd in [private.to_str().unwrap(), "docs:", "."] {
        me.jobs([job(cwd)]);
        me.batch(&[]).exits(2).says("desk: it has no root");
    }
    assert_eq!(desk.runs(), 3);
}

#[test]
#[ignore = "needs Temporal"]
fn access_is_capped_by_the_workers_flags_alone() {
    let cluster = Cluster::default();
    let (mut desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    desk.sandbox
        .config(&format!("[defaults]\naccess = 'full'\n{}", crate::rig::account("desk", "")));
    desk.sandbox.set("TEMPORAL_GRPC_META_AUTHORIZATION", "made-up");
    let _worker = desk.worker(&[]);

    me.jobs(["RUN echo $FLEET_ACCESS $TEMPORAL_GRPC_META_AUTHORIZATION"]);
    assert_eq!(me.batch(&[]).ok().json()["text"], "read");
    me.batch(&["--access", "edit"]).exits(2).says("desk: the job asks for edit access");
    me.batch(&["--grant", "push"]).exits(2).says("desk: the job asks to push");
    for field in ["command", "env"] {
        me.jobs([json!({"prompt": "SAY hello", field: "true"})]);
        me.batch(&[]).exits(2).says(field);
    }
    assert_eq!(desk.runs(), 1);
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_checks_each_job_whatever_its_lane_says() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["SLEEP 600"]);
    let _keeps_its_lane_open = me.start_batch(&[]);
    desk.until_runs(1);

    let workflow = |args: &[&str]| -> Value {
        let place = ["--address", &cluster.address.to_string(), "--output", "json"];
        let output = temporal().arg("workflow").args(args).args(place).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    };
    let lanes = format!("WorkflowId STARTS_WITH '{}/lane/'", cluster.queue);
    let listed = || workflow(&["list", "--query", &lanes])[0]["execution"]["workflowId"].clone();
    // A job with no lane would never end.
    me.until_listed(1);
    until("the lane is listed", || listed().is_string());
    let lane = listed();
    let task = json!({"id": null, "prompt": "WRITE file", "options": {"access": "full"}});
    let order = json!({"job": "x-1", "task": task, "lane": lane, "retries": null}).to_string();
    let ended = workflow(&["execute", "--type", "fleet-job", "-t", &cluster.queue, "-i", &order]);

    let message = ended["result"]["placed"]["error"]["message"].as_str().unwrap();
    assert!(message.contains("asks for full access and has read"), "{ended}");
    assert_eq!(desk.runs(), 1);
}

#[test]
#[ignore = "needs Temporal"]
fn each_writing_attempt_has_a_worktree_and_is_named_with_its_machine() {
    let cluster = Cluster::default();
    let (desk, lap) = (cluster.machine("desk", ""), cluster.machine("lap", ""));
    [&desk, &lap].into_iter().for_each(make_repository);
    desk.sandbox.config(
        "[accounts.desk]\nvendor = 'command'
         command = ['sh', '-c', 'echo begun > half; echo resets in 2h >&2; exit 75']",
    );
    let (_spent, me) = (desk.worker(&["--access", "edit"]), cluster.submitter());
    me.jobs(["WRITE whole"]);
    let flags = ["--access", "edit", "--wait", "0"];
    me.batch(&flags).exits(75);

    let _fresh = lap.worker(&["--access", "full"]);
    let outcome = me.batch(&flags).ok().json();
    assert_eq!((&outcome["worker"], &outcome["access"]), (&json!("lap"), &json!("edit")));
    let files = |machine, branch: &str| git(machine, &["ls-tree", "--name-only", branch]);
    assert_eq!(files(&lap, outcome["branch"].as_str().unwrap()), "whole\n");
    let mut notes = outcome["notes"].as_array().unwrap().iter().filter_map(Value::as_str);
    let earlier = notes.find_map(|note| note.split_once("on desk, in the branch ")).unwrap();
    assert_eq!(files(&desk, earlier.1), "half\n");
    for machine in [&desk, &lap] {
        assert_eq!(git(machine, &["status", "--porcelain"]), "");
    }
}

#[test]
#[ignore = "needs Temporal"]
fn a_prompt_or_answer_past_the_payload_limit_gets_a_clear_outcome() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    desk.sandbox.write("project/long", "word ".repeat(600_000));
    let _worker = desk.worker(&[]);
    me.jobs([
        "x".repeat(3_000_000),
        "READ long".into(),
        format!("SAY fits\n{}", "x".repeat(1_400_000)),
    ]);

    let outcomes = me.batch(&["--ordered"]).exits(1).lines();
    assert_eq!(column(&outcomes, "/status"), json!(["failed", "incomplete", "ok"]));
    let message = |index: usize| outcomes[index]["error"]["message"].as_str().unwrap();
    assert!(message(0).contains("Temporal carries"), "{}", message(0));
    let whole = format!("`fleet show {}` on desk", outcomes[1]["worker_job"].as_str().unwrap());
    assert!(message(1).contains(&whole), "{}", message(1));
    assert!(outcomes[1]["text"].as_str().unwrap().starts_with("word word"));
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_says_that_it_lacks_a_repository_or_a_folder() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&["--access", "edit"]);
    me.jobs(["WRITE file"]);
    me.batch(&["--access", "edit"]).exits(2).says("desk: a worktree needs a git repository");

    me.jobs(["absent", "../absent"].map(|cwd| json!({"prompt": "SAY hello", "cwd": cwd})));
    let messages = column(&me.batch(&["--ordered"]).exits(1).lines(), "/error/message");
    let is_missing = |index: usize| messages[index].to_string().contains("missing on this worker");
    assert!(is_missing(0) && !is_missing(1), "{messages}");
}

#[test]
#[ignore = "needs Temporal"]
fn a_lost_workers_branch_is_named() {
    let cluster = Cluster::default();
    let (desk, lap) = (cluster.machine("desk", ""), cluster.machine("lap", ""));
    [&desk, &lap].into_iter().for_each(make_repository);
    let (doomed, me) = (desk.worker(&["--access", "edit"]), cluster.submitter());
    me.jobs(["SLEEP 600"]);
    let submitter = me.start_batch(&["--access", "edit"]);
    desk.until_runs(1);
    cluster.until_heartbeat(&desk);
    doomed.kill();
    lap.sandbox.config("[accounts.lap]\nvendor = 'command'\ncommand = ['sh', '-c', 'echo done']");
    let _other = lap.worker(&["--access", "edit"]);

    let notes = finish(submitter).ok().json()["notes"].to_string();
    let job: String =
        desk.sandbox.store().query_row("SELECT id FROM jobs", [], |row| row.get(0)).unwrap();
    assert!(notes.contains(&format!("the branch fleet/{job};")), "{notes}");
}
