//! Messages that cannot be sent yet: to rows that are not done, and behind ones that were lost.

use fleet_tests::{Sandbox, batch::batch_with, eventually};
use serde_json::json;

use crate::{
    batches::{THREE, pause_after_first},
    mcp::Client,
    support::*,
    talking::{start_held, until_logged},
};

#[test]
fn a_message_never_takes_the_place_of_a_rows_task() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    pause_after_first(&sandbox, &[]);
    let row = listed(&sandbox, &["--status=not_started"]).remove(0);
    sandbox.fleet(&["resume", &row, "SAY other"]).exits(2).says("has not begun");
    sandbox.fleet(&["resume", &row, "--now", "SAY other"]).exits(2).says("no message first");
    assert_eq!(
        sandbox.fleet(&["resume", "night"]).ok().outcomes(),
        ["a ok earlier", "b ok", "c ok"]
    );
}

#[test]
fn nor_that_of_a_row_which_was_cut_off() {
    let sandbox = claude_machine();
    sandbox.job_file([json!({"prompt": HELD})]);
    let running = sandbox.start_fleet(&batch_with(&[]));
    eventually("it runs", || !listed(&sandbox, &["--status=running"]).is_empty());
    let row = listed(&sandbox, &[]).remove(0);
    until_logged(&sandbox, &row, "first");
    running.kill();
    sandbox.fleet(&["resume", &row, "SAY other"]).exits(2).says("has not finished");
    release(&sandbox);
    sandbox.fleet(&["resume", &row]).ok();
    assert_eq!(sandbox.fleet(&["resume", &row, "SAY other"]).ok().stdout, "other\n");
}

#[test]
fn a_message_does_not_overtake_one_whose_sender_was_killed() {
    let sandbox = claude_machine();
    let job = start_held(&sandbox);
    let first = sandbox.start_fleet(&["resume", &job, "SAY one"]);
    first.until_it_says("queued until");
    let lost = listed(&sandbox, &[]).remove(0);
    let second = sandbox.start_fleet(&["resume", &job, "SAY two"]);
    second.until_it_says(&format!("queued until job {lost}"));
    first.kill();
    second.until_it_says(&format!("queued until job {job}"));
    release(&sandbox);
    second.finish().exits(1).says(&format!("job {lost}, is unsent"));
    assert_eq!(listed(&sandbox, &["--status=not_started"]).len(), 2);
    sandbox
        .fleet(&["resume", &job, "SAY three"])
        .ok()
        .says(&format!("job {lost}, is still unsent"));
}

#[test]
fn a_message_that_was_not_heard_comes_before_a_later_one() {
    let sandbox = claude_machine();
    let running = sandbox.start_fleet(&["run", HELD]);
    eventually("it runs", || !listed(&sandbox, &["--status=running"]).is_empty());
    let job = listed(&sandbox, &[]).remove(0);
    until_logged(&sandbox, &job, "first");
    detach(&sandbox, &["resume", &job, "--now", "SAY one"]);
    running.kill();
    assert_eq!(sandbox.fleet(&["resume", &job, "--now", "SAY two"]).ok().stdout, "onetwo\n");
}

#[test]
fn a_batch_and_its_report_name_a_message_that_is_unsent() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    detach(&sandbox, &batch_with(&["--name=night"]));
    sandbox.until_started(1);
    let row = listed(&sandbox, &["--status=queued"]).remove(0);
    let message = detach(&sandbox, &["resume", &row, "SAY more"]);
    sandbox.fleet(&["pause", "night"]).ok();
    release(&sandbox);
    sandbox.fleet(&["wait", &message]).exits(1).says("has not started");

    let advice = format!("`fleet resume {message}` sends it");
    let report = sandbox.fleet(&["report", "night"]).ok().stdout;
    assert_has(&report, &[&advice, "--status not_started", "Continue it with `fleet resume b-"]);
    sandbox.fleet(&["resume", "night"]).ok().says(&advice);
    sandbox.fleet(&["resume", &message]).ok();
    assert!(sandbox.fleet(&["report", "night", "--json"]).ok().json()["unsent"].is_null());
}

#[test]
fn an_agents_queued_message_outlasts_its_client() {
    let sandbox = claude_machine();
    let mut client = Client::connect(&sandbox, &["--reply-within=1s"]);
    let job = client.call("start", json!({"prompt": HELD}))["job"].clone();
    let message =
        client.call("resume", json!({"job": job, "message": "SAY quince"}))["job"].clone();
    drop(client);
    release(&sandbox);
    assert_eq!(sandbox.fleet(&["wait", &text(&message)]).ok().stdout, "quince\n");
}

#[test]
fn a_server_that_lacks_a_jobs_check_says_so() {
    let sandbox = claude_machine();
    let job = finished(&sandbox, &["SAY hi", "--check=true"]);
    let message = json!({"job": job, "message": "SAY more"});
    Client::connect(&sandbox, &[]).refuses("resume", message.clone(), "with the same `--check`");
    Client::connect(&sandbox, &["--check=true"]).call("resume", message);
}
