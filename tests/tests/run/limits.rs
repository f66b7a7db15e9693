//! A limit in the middle of a job.

use fleet_tests::{
    Sandbox,
    cli::Running,
    eventually,
    model::{Account, Fault},
};
use serde_json::json;

use crate::support::*;

/// Starts a job that writes a file, and then finds that its account has run out.
fn run_out(sandbox: &Sandbox, login: &Login, flags: &[&str]) -> Running {
    let script = "WRITE a.txt\nRUN touch working; until [ -e go ]; do sleep 0.01; done\nRECALL";
    let running =
        sandbox.start_fleet(&[&["run", "--access", "full", "--json", script], flags].concat());
    eventually("the job is at work", || sandbox.path("project/working").exists());
    login.plan().set(Account::failing(Fault::Limit));
    sandbox.write("project/go", "");
    running
}

#[test]
fn the_job_moves_with_what_was_done() {
    let sandbox = Sandbox::default();
    let (claude, first) = Login::install(&sandbox, "claude", "main");
    let (_, second) = Login::install(&sandbox, "codex", "spare");
    sandbox.config(&(first + &second));
    let outcome = run_out(&sandbox, &claude, &["--prefer", "main,spare"]).finish().ok().json();
    assert_eq!(attempts(&outcome), "main:quota spare:ok");
    assert_has(&outcome["text"], "taking over");
    assert_has(&outcome["text"], "Files changed so far: ");
}

#[test]
fn a_parked_job_resumes_its_conversation_once_a_reading_shows_room() {
    for vendor in ["claude", "codex"] {
        let (sandbox, login) = Login::set_up(vendor, "quota_interval = \"200ms\"");
        let running = run_out(&sandbox, &login, &["--wait", "6h"]);
        running.until_it_says("waiting: ");
        login.plan().set(Account::default());
        let outcome = running.finish().ok().says("main has room again").json();
        assert_eq!(attempts(&outcome), "main:quota main:ok");
        assert_has(&outcome["text"], "RECALL\nYou were interrupted");
    }
}

#[test]
fn a_parked_job_survives_the_death_of_its_fleet() {
    let (sandbox, login) = Login::set_up("codex", "");
    let running = run_out(&sandbox, &login, &["--wait", "6h"]);
    running.until_it_says("waiting: ");
    running.kill();
    let early = sandbox.fleet(&["resume", "--last", "--json"]).exits(75).json();

    login.plan().set(Account::default());
    sandbox.fleet(&["quota", "--refresh"]).ok();
    let outcome = sandbox.fleet(&["resume", "--last", "--json"]).ok().json();
    assert_fields(&outcome, &json!({"job": early["job"], "conversation": early["conversation"]}));
    assert_eq!(attempts(&outcome), "main:quota main:ok");
    assert_has(&outcome["text"], "RECALL\nYou were interrupted");
}

#[test]
fn jobs_that_meet_a_limit_wait_and_none_fails() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("local") + "slots = 1"));
    let job =
        |n| json!({"id": format!("j{n}"), "prompt": if n == 5 { "FAIL limit" } else { "hi" }});
    sandbox
        .write("project/jobs.jsonl", String::from_iter((1..=50).map(|n| format!("{}\n", job(n)))));
    let outcomes = sandbox.fleet(&["batch", "jobs.jsonl", "--wait", "0"]).exits(75).lines();
    let count = |status: &str| outcomes.iter().filter(|o| o["status"] == status).count();
    assert_eq!((count("ok"), count("waiting"), sandbox.agent_runs().len()), (4, 46, 5));
}
