//! `--detach`, `wait`, `logs` and `stop`.

use fleet_tests::{built, eventually};
use serde_json::json;

use crate::{support::*, terminal::Terminal};

#[test]
fn a_detached_job_can_be_followed_and_waited_for() {
    let sandbox = machine();
    // Reading both pipes to their end shows that the job holds neither.
    let started = sandbox.command(built("fleet")).args(["run", "-d", HELD]).output().unwrap();
    let job = String::from_utf8(started.stdout).unwrap().trim().to_owned();
    let (logs, wait) =
        (sandbox.start_fleet(&["logs", "-f", &job]), sandbox.start_fleet(&["wait", &job[..3]]));
    eventually("the log shows the text so far", || logs.stdout().contains("first"));
    assert_eq!(sandbox.fleet(&["logs", &job]).ok().stdout, "● one\nfirst\n");
    assert_eq!(listed(&sandbox, &["--status=running"]), [&*job]);

    release(&sandbox);
    assert_eq!(wait.finish().ok().stdout, "firstsecond\n");
    assert!(logs.finish().ok().stdout.starts_with("● one\nfirstsecond\n✓ ok"));
    let events = sandbox.fleet(&["logs", &job, "--json"]).ok().lines();
    let outcome = sandbox.fleet(&["wait", &job, "--json"]).ok().json();
    assert_eq!(events.last(), Some(&json!({"type": "done", "outcome": outcome})));
}

#[test]
fn detached_work_outlives_its_terminal() {
    let sandbox = machine();
    sandbox.install("fleet", built("fleet"));
    let script = "fleet run -d 'AWAIT go' > id; echo started; cat";
    let mut terminal = Terminal::open(&sandbox, "sh", &["-c", script]);
    terminal.until_it_shows(&["started"]);
    terminal.hang_up();
    terminal.finish();
    release(&sandbox);
    sandbox.fleet(&["wait", sandbox.read("project/id").trim()]).ok();
}

#[test]
fn detaching_takes_stdin_and_reports_bad_input_at_once() {
    let sandbox = machine();
    let started = sandbox.fleet_with_input(&["run", "-d", "--json"], "SAY piped").ok().json();
    assert_eq!(sandbox.fleet(&["wait", &text(&started["job"])]).ok().stdout, "piped\n");
    let refused =
        sandbox.fleet(&["run", "-d", "--prefer=onne", "hi"]).exits(2).says("did you mean `one`");
    assert_eq!(refused.stdout, "");
}

#[test]
fn wait_exits_as_the_job_did() {
    let sandbox = machine();
    let endings: [(&[&str], i32); 3] = [
        (&["FAIL crash", "--retries=0"], 1),
        (&["SLEEP 600", "--timeout=1s"], 124),
        (&["FAIL limit", "--prefer=one"], 75),
    ];
    for (args, code) in endings {
        let job = detach(&sandbox, &[&["run"], args].concat());
        sandbox.fleet(&["wait", &job]).exits(code).says(&job);
    }
}

#[test]
fn a_job_whose_process_is_killed_ends_the_wait_and_can_be_resumed() {
    let sandbox = machine();
    let run = sandbox.start_fleet(&["run", HELD]);
    sandbox.until_started(1);
    let job = &listed(&sandbox, &[])[0];
    let (wait, logs) =
        (sandbox.start_fleet(&["wait", job]), sandbox.start_fleet(&["logs", "-f", job]));
    run.kill();
    wait.finish().exits(1).says(&format!("`fleet resume {job}`"));
    logs.finish().ok();
    assert_eq!(listed(&sandbox, &["--status=interrupted"]), [&**job]);
    assert!(listed(&sandbox, &["--status=running"]).is_empty());
}

#[test]
fn stop_reaches_running_and_queued_jobs_in_other_processes() {
    let sandbox = machine();
    let running = detach(&sandbox, &["run", "--prefer=one", HELD]);
    sandbox.until_started(1);
    let queued = detach(&sandbox, &["run", "--prefer=one", HELD]);
    assert_eq!(listed(&sandbox, &["--status=queued"]), [&*queued]);
    let stopped = sandbox.fleet(&["stop", &queued, "--json"]).ok().json();
    assert_eq!(stopped, json!({"id": queued, "stopped": true}));

    sandbox
        .fleet(&["stop", "nosuch", &running])
        .exits(2)
        .says("no job or batch `nosuch`")
        .says("is stopped");
    assert_eq!(listed(&sandbox, &["--status=stopped"]), [&*queued, &*running]);
    assert_eq!(sandbox.agent_runs().len(), 1);
    sandbox.fleet(&["stop", &running]).ok().says("was not running");
}

#[test]
fn a_detached_batch_is_stopped_continued_and_waited_for() {
    let sandbox = machine();
    sandbox.write("project/jobs.txt", "a\nb\n");
    let batch =
        ["batch", "jobs.txt", "--name=nightly", "--prefer=one", "-t", "AWAIT go\nSAY {{ line }}"];
    let id = detach(&sandbox, &batch);
    sandbox.until_started(1);
    assert_eq!(detach(&sandbox, &batch), id);
    sandbox.fleet(&[&batch[..], &["-d", "--fresh"]].concat()).exits(2).says("already running");
    sandbox.fleet(&["stop", "nightly"]).ok().says("nightly is stopped");
    sandbox
        .fleet(&["wait", &id])
        .exits(1)
        .says("2 jobs: ")
        .says("its `fleet batch` command continues");
    for command in ["show", "logs"] {
        sandbox.fleet(&[command, &id]).exits(2).says(&format!("`fleet jobs --batch {id}`"));
    }

    assert_eq!(detach(&sandbox, &batch), id);
    release(&sandbox);
    let outcomes = sandbox.fleet(&["wait", &id[..5]]).ok().lines();
    assert_eq!(Vec::from_iter(outcomes.iter().map(|outcome| &outcome["text"])), ["a", "b"]);
}

#[test]
fn a_detached_job_says_what_it_waits_for() {
    let sandbox = machine();
    sandbox.write("home/one.limit", "resets in 2h");
    let job = detach(&sandbox, &["run", "--prefer=one", "--wait=6h", "SAY hi"]);
    let log = || sandbox.fleet(&["logs", &job]).ok().stdout;
    eventually("the log says why", || log().contains("! waiting: one: "));
    let why = text(&sandbox.fleet(&["show", &job, "--json"]).ok().json()["waiting"]);
    assert_has(&log(), &[&why]);
    assert_has(&sandbox.fleet(&["show", &job]).ok().stdout, &["waiting", &why]);
    sandbox.fleet(&["stop", &job]).ok();
}
