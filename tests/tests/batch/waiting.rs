//! Batches that outlast their quota or their logins.

use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with, command_account},
    model::{Account, Fault},
    plan::Plan,
};
use serde_json::json;

fn count(outcomes: &[String], ending: &str) -> usize {
    outcomes.iter().filter(|outcome| outcome.ends_with(ending)).count()
}

#[test]
fn a_limit_uses_up_no_retries_and_leaves_the_rest_waiting() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let prompt = |n| if n == 4 { "RUN echo resets in 9h > ~/a.limit" } else { "SAY done" };
    sandbox.job_file((1..=50).map(|n| json!({"id": n, "prompt": prompt(n)})));
    // The default wait, six hours, is too short for this reset.
    let ran = sandbox.fleet(&batch_with(&["--retries", "1"])).exits(75);
    assert_eq!((count(&ran.outcomes(), " ok"), count(&ran.outcomes(), " waiting")), (4, 46));
    assert!(ran.lines()[49]["error"]["retry_at"].is_string());
    ran.says("46 jobs cannot run yet").says("The earliest reset is at ").says("(in 8h ");
    assert_eq!(sandbox.agent_runs().len(), 5);

    sandbox.config(&(command_account("a", 1) + &command_account("b", 4)));
    let outcomes = sandbox.fleet(&BATCH).ok().outcomes();
    assert_eq!((count(&outcomes, " ok earlier"), count(&outcomes, " ok")), (4, 46));
}

#[test]
fn a_batch_waits_for_a_near_reset_unless_told_not_to() {
    let sandbox = Sandbox::with_batch(2, &[("a", "SAY one"), ("b", "SAY two")]);
    let limit = sandbox.write("home/a.limit", "resets in 2s");
    let running = sandbox.start_fleet(&batch_with(&["--ordered"]));
    running.until_it_says("waiting: ");
    std::fs::remove_file(limit).unwrap();
    assert_eq!(running.finish().ok().outcomes(), ["a ok", "b ok"]);

    sandbox.write("home/a.limit", "resets in 1h");
    let impatient = sandbox.fleet(&batch_with(&["--ordered", "--wait", "0"])).exits(75);
    assert_eq!(impatient.outcomes(), ["a waiting", "b waiting"]);
}

#[test]
fn jobs_move_to_an_account_that_has_room() {
    let sandbox = Sandbox::with_batch(1, &[("x", "SAY one"), ("y", "SAY two")]);
    sandbox.config(&(command_account("a", 1) + &command_account("b", 1)));
    sandbox.write("home/a.limit", "resets in 1h");
    let ran = sandbox.fleet(&batch_with(&["--prefer", "a,b"])).ok().says("a failed (quota)");
    assert!(ran.lines().iter().all(|outcome| outcome["account"] == "b"), "{ran:?}");
}

#[test]
fn a_lost_login_fails_no_job_and_promises_no_reset() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one"), ("b", "SAY two")]);
    Plan::install(&sandbox, "claude", "claude").set(Account::failing(Fault::Auth));
    sandbox.config("[accounts.claude]");
    let ran = sandbox.fleet(&batch_with(&["--ordered"])).exits(69).says("same command continues");
    assert_eq!(ran.outcomes(), ["a waiting", "b waiting"]);
    assert!(!ran.stderr.contains("reset"), "{}", ran.stderr);
}

#[test]
fn a_plan_forecasts_and_spends_nothing() {
    let sandbox = Sandbox::with_batch(2, &[]);
    sandbox.config(&(command_account("a", 2) + "allowance = { jobs = 3, per = \"week\" }"));
    sandbox.job_file((0..5).map(|n| json!(format!("SAY {n}"))));
    let plan = sandbox.fleet(&batch_with(&["--plan", "--json", "-o", "out.csv"])).ok().json();
    assert_eq!(plan["accounts"], json!([{"account": "a", "now": 3, "later": 2}]));
    assert!(plan["finishes_at"].is_string(), "{plan}");
    let words = sandbox.fleet(&batch_with(&["--plan"])).ok().stdout;
    assert!(words.starts_with("5 jobs: 3 fit now, 2 wait for a reset\n"), "{words}");
    assert!(words.contains("This forecast guesses:\n  a: "), "{words}");
    assert!(sandbox.agent_runs().is_empty() && !sandbox.path("project/out.csv").exists());

    sandbox.fleet(&batch_with(&["--wait", "0"])).exits(75);
    let words = sandbox.fleet(&batch_with(&["--plan"])).ok().stdout;
    assert!(words.starts_with("5 jobs: 3 done already, 2 wait for a reset\n"), "{words}");
}
