//! Submitting, reattaching, watching and stopping.

use fleet_tests::plan::Plan;
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use crate::rig::{Cluster, Server, column, finish, temporal, until};

#[test]
#[ignore = "needs Temporal"]
fn outcomes_name_their_worker_and_only_failures_are_retried() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.sandbox.write("project/style.md", "Be brief.");
    me.jobs([json!({"id": "a", "prompt": "RECALL"}), json!({"id": "b", "prompt": "READ later"})]);
    let flags = ["--ordered", "--retries", "0", "--system", "@./style.md"];

    let first = me.batch(&flags).exits(1).lines();
    assert_eq!(column(&first, "/id"), json!(["a", "b"]));
    assert_eq!(column(&first, "/status"), json!(["ok", "failed"]));
    assert_eq!(column(&first, "/line"), json!([1, 2]));
    assert_eq!(column(&first, "/worker"), json!(["desk", "desk"]));
    assert!(first[0]["text"].as_str().unwrap().contains("Be brief."));

    desk.sandbox.write("project/later", "here now");
    let second = me.batch(&[&flags[..], &["--retry-failed"]].concat()).ok().lines();
    assert_eq!(column(&second, "/carried_over"), json!([true, null]));
    assert_eq!((&second[1]["text"], desk.runs()), (&json!("here now"), 3));

    // It is finished, so the same command runs it anew.
    me.batch(&[&flags[..], &["-o", "out.csv"]].concat()).ok();
    assert_eq!(desk.runs(), 5);
    let table = me.sandbox.read("project/out.csv");
    assert!(table.lines().next().unwrap().ends_with(r#""worker","worker_job","base""#), "{table}");
}

#[test]
#[ignore = "needs Temporal"]
fn submitting_twice_runs_nothing_twice() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs((0..10).map(|n| format!("AWAIT gate\nSAY {}", n / 2)));

    let twins = [me.start_batch(&["--ordered"]), me.start_batch(&["--ordered"])];
    twins.iter().for_each(|twin| until("it is sent", || twin.stderr().contains("has every job")));
    desk.set_gate(true);
    let [one, other] = twins.map(|twin| finish(twin).ok().lines());
    assert_eq!((one.len(), desk.runs()), (10, 10));
    assert_eq!(one, other);
}

#[test]
#[ignore = "needs Temporal"]
fn a_batch_goes_on_without_its_submitter_which_can_reattach() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 2"), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs((0..5).map(|n| format!("AWAIT gate\nSAY {n}")));
    let submitter = me.start_batch(&["--name", "night"]);
    until("it is sent", || submitter.stderr().contains("has every job"));
    submitter.kill();
    me.until_listed(5);

    let progress = || me.run(&["status", "night", "--json"]).ok().json()["batches"][0].clone();
    until("two run and three wait", || {
        let batch = progress();
        batch["running"] == 2 && batch["queued"] == 3
    });
    assert!(me.run(&["status"]).ok().stdout.contains("night"));
    desk.set_gate(true);
    until("all have ended", || progress()["ended"] == json!({"ok": 5}));

    let outcomes = me.batch(&["--name", "night", "--ordered"]).ok().says("continuing").lines();
    assert_eq!(column(&outcomes, "/text"), json!(["0", "1", "2", "3", "4"]));
    assert_eq!(column(&outcomes, "/carried_over"), json!(vec![true; 5]));
    assert_eq!(desk.runs(), 5);
}

#[test]
#[ignore = "needs Temporal"]
fn stop_ends_the_agents_and_the_same_command_continues() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 2"), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs((0..5).map(|n| format!("AWAIT gate\nSAY {n}")));
    let submitter = me.start_batch(&["--name", "night"]);
    until("the server lists them", || {
        let status = me.run(&["status", "--json"]).ok().json();
        status["batches"][0]["running"] == 2 && status["batches"][0]["queued"] == 3
    });
    desk.until_runs(2);

    me.run(&["stop", "night"]).ok().says("night is stopped");
    for run in desk.sandbox.agent_runs() {
        let agent = Pid::from_raw(run["pid"].as_i64().unwrap().try_into().unwrap()).unwrap();
        assert!(test_kill_process(agent).is_err(), "an agent is still running");
    }
    let stopped = finish(submitter).exits(1).says("not started").lines();
    assert_eq!(column(&stopped, "/status"), json!(vec!["stopped"; stopped.len()]));
    assert!(stopped.len() >= 2);

    desk.set_gate(true);
    let outcomes = me.batch(&["--name", "night", "--ordered"]).ok().says("continuing").lines();
    assert_eq!(column(&outcomes, "/text"), json!(["0", "1", "2", "3", "4"]));
    me.run(&["stop", "day"]).exits(2).says("no batch or job day");
}

#[test]
#[ignore = "needs Temporal"]
fn a_job_that_has_left_the_file_is_withdrawn_unless_it_is_running() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 1"), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["AWAIT gate\nWRITE ../finished", "AWAIT gate\nWRITE ../finished\nSAY twin"]);
    let submitter = me.start_batch(&[]);
    desk.until_runs(1);
    until("it is sent", || submitter.stderr().contains("has every job"));
    submitter.signal(Signal::INT);
    finish(submitter).exits(130).says("go on");
    me.until_listed(2);

    me.jobs(["SAY mended"]);
    let second = me.start_batch(&[]);
    until("it is sent", || second.stderr().contains("has every job"));
    desk.set_gate(true);
    let ran = finish(second).ok().says("continuing").says("is left to finish");
    assert_eq!((&ran.json()["text"], desk.runs()), (&json!("mended"), 2));
    assert!(desk.sandbox.path("finished").exists());
}

#[test]
#[ignore = "needs Temporal"]
fn bad_input_and_a_missing_server_are_told_plainly() {
    let cluster = Cluster::default();
    let mut me = cluster.submitter();
    me.jobs([json!({"id": "a", "prompt": "x"}), json!({"id": "a", "prompt": "y"})]);
    me.batch(&[]).exits(2).says("already used");
    me.jobs(["SAY hello"]);
    me.batch(&["--simulate"]).exits(2).says("real");
    me.batch(&["--retry-failed"]).exits(2).says("nothing to retry");
    let unserved = me.batch(&["--wait", "0"]).exits(75).says("no worker is connected");
    assert_eq!(unserved.json()["status"], "waiting");

    me.sandbox.set("TEMPORAL_NAMESPACE", "nowhere");
    me.batch(&[]).exits(1).says("nowhere");
    let not_temporal = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    me.sandbox.set("TEMPORAL_ADDRESS", not_temporal.local_addr().unwrap().to_string());
    drop(not_temporal);
    me.batch(&[]).exits(1).says("cannot reach Temporal");
}

#[test]
#[ignore = "needs Temporal"]
fn failures_or_blocked_jobs_halt_a_batch() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    Plan::install(&desk.sandbox, "claude", "claude");
    desk.sandbox.config("[accounts.claude]");
    let _worker = desk.worker(&[]);

    me.jobs(["WRITE a", "WRITE b", "WRITE c", "SLEEP 600"]);
    me.batch(&[]).exits(1).says("3 jobs in a row were blocked").says("--access edit");
    me.jobs(["WRITE a", "SLEEP 600"]);
    me.batch(&["--fresh", "--halt", "1"]).exits(1).says("unfinished: 1 job failed");
}

#[test]
#[ignore = "needs Temporal"]
fn a_detached_batch_can_be_stopped_by_its_id_beside_a_wrong_one_and_then_continued() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["AWAIT gate\nSAY done"]);
    let id = me.batch(&["--detach"]).ok().stdout.trim().to_owned();
    desk.until_runs(1);
    me.until_listed(1);
    let stopped = me.run(&["stop", "mistyped", &id]).exits(2);
    stopped.says("no batch or job mistyped").says(&format!("{id} is stopped"));

    desk.set_gate(true);
    let outcome = me.batch(&[]).ok().says(&format!("batch {id}")).json();
    assert_eq!(outcome["status"], "ok");
}

#[test]
#[ignore = "needs Temporal"]
fn a_failure_halts_a_batch_that_is_still_being_sent_and_is_waiting_for_an_earlier_outcome() {
    // On the shared server, so many jobs would hold up every other test's listings.
    let server = Server::with_flags(&[]);
    let cluster = Cluster::on(&server);
    let (desk, lap) = (cluster.machine("desk", "slots = 2"), cluster.machine("lap", "slots = 1"));
    let (_workers, me) = ([desk.worker(&[]), lap.worker(&[])], cluster.submitter());
    let on = |account, prompt| json!({"prompt": prompt, "prefer": account});
    // Elsewhere, since the server keeps no strict order, and one could take the failing job's slot.
    let sleepers = std::iter::repeat_n(on("lap", "SLEEP 600"), 20_000);
    me.jobs([on("desk", "SLEEP 600"), on("desk", "FAIL crash")].into_iter().chain(sleepers));
    let ran = me.batch(&["--halt", "1", "--retries", "0", "--ordered"]).exits(1);
    assert!(!ran.says("1 job failed").stderr.contains("has every job"));
    let runs = desk.runs() + lap.runs();
    assert!(runs <= 6, "{runs} ran");
    until("the batch is listed whole", || {
        me.run(&["status", "--json"]).ok().json()["batches"][0]["jobs"] == 20_002
    });
}

#[test]
#[ignore = "needs Temporal"]
fn a_job_that_no_worker_can_serve_is_named_by_its_line() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs([json!("SAY fine"), json!({"prompt": "SAY not", "prefer": ["codex"]})]);
    me.batch(&[]).exits(2).says("jobs.jsonl:2: no worker can serve");
    assert_eq!(desk.runs(), 0);
}

/// A halt does this to the jobs that were sent last.
#[test]
#[ignore = "needs Temporal"]
fn a_job_that_is_cancelled_before_its_first_step_ends() {
    let cluster = Cluster::default();
    let (id, address) = (format!("{}/job/x-1", cluster.queue), cluster.address.to_string());
    let workflow = |args: &[&str]| {
        let place = ["--workflow-id", &id, "--address", &address, "--output", "json"];
        let output = temporal().arg("workflow").args(args).args(place).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let task = json!({"id": null, "prompt": "SAY hello", "options": {}});
    let order = json!({"job": "x-1", "task": task, "lane": "closed", "retries": null}).to_string();
    workflow(&["start", "--type", "fleet-job", "-t", &cluster.queue, "-i", &order]);
    workflow(&["cancel"]);

    let desk = cluster.machine("desk", "");
    let _runs_the_workflows = desk.worker(&[]);
    until("it has ended", || workflow(&["describe"]).contains("STATUS_COMPLETED"));
}
