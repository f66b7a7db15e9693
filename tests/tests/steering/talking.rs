//! Messages to a job that has not ended.

use fleet_tests::{Sandbox, batch::batch_with, cursor::StandIn, eventually};
use serde_json::json;

use crate::{mcp::Client, support::*, terminal::Terminal};

#[track_caller]
pub(crate) fn until_logged(sandbox: &Sandbox, job: &str, words: &str) {
    eventually(words, || sandbox.fleet(&["logs", job]).stdout.contains(words));
}

/// Starts a job that says `first` and then waits to be released.
pub(crate) fn start_held(sandbox: &Sandbox) -> String {
    let job = detach(sandbox, &["run", HELD]);
    until_logged(sandbox, &job, "first");
    job
}

fn message_state(sandbox: &Sandbox) -> String {
    sandbox.store().query_row("SELECT state FROM messages", [], |row| row.get(0)).unwrap()
}

#[test]
fn messages_to_a_running_job_wait_for_its_end_and_keep_their_order() {
    let sandbox = claude_machine();
    let job = start_held(&sandbox);
    let one = detach(&sandbox, &["resume", &job, "SAY marmalade"]);
    let two = sandbox.start_fleet(&["resume", &job, "RECALL"]);
    two.until_it_says(&format!("queued until job {one} has ended"));
    assert_eq!(state_of(&sandbox, &one), "queued");
    sandbox.fleet(&["resume", &job]).exits(2).says("has not ended");
    release(&sandbox);
    assert_eq!(two.finish().ok().stdout, format!("{HELD}\nSAY marmalade\nRECALL\n"));
}

#[test]
fn a_queued_message_outlasts_its_sender_and_a_stop() {
    let sandbox = claude_machine();
    let job = start_held(&sandbox);
    let sender = sandbox.start_fleet(&["resume", &job, "RECALL"]);
    sender.until_it_says("queued until");
    sender.kill();
    let message = listed(&sandbox, &["--status=not_started"]).remove(0);
    let sender = sandbox.start_fleet(&["resume", &message]);
    sender.until_it_says("queued until");
    sandbox.fleet(&["stop", &job]).ok();
    sender.finish().exits(1).says("kept unsent");
    assert_eq!(state_of(&sandbox, &message), "not_started");
    assert_eq!(sandbox.fleet(&["resume", &message]).ok().stdout, format!("{HELD}\nRECALL\n"));
}

#[test]
fn the_sender_of_an_unsent_message_is_given_no_outcome() {
    let sandbox = claude_machine();
    let job = start_held(&sandbox);
    let sender = sandbox.start_fleet(&["resume", &job, "--json", "RECALL"]);
    eventually("it is queued", || !listed(&sandbox, &["--status=queued"]).is_empty());
    let message = listed(&sandbox, &["--status=queued"]).remove(0);
    sandbox.fleet(&["stop", &job]).ok();
    let ran = sender.finish().exits(1).says(&format!("kept unsent as job {message}"));
    assert_eq!(ran.stdout, "");
    assert_eq!(state_of(&sandbox, &message), "not_started");
}

#[test]
fn a_vendor_that_steers_takes_the_message_in_the_same_process() {
    let sandbox = claude_machine();
    let job = start_held(&sandbox);
    assert_eq!(detach(&sandbox, &["resume", &job, "--now", "RECALL"]), job);
    eventually("it is sent", || message_state(&sandbox) == "sent");
    release(&sandbox);
    let outcome = sandbox.fleet(&["wait", &job, "--json"]).ok().json();
    assert_eq!(text(&outcome["text"]).matches("RECALL").count(), 1, "{outcome}");
    assert_eq!(
        (&outcome["usage"]["output"], message_state(&sandbox)),
        (&json!(40), "heard".into())
    );
    // A job that has ended gets a follow-up.
    assert_eq!(sandbox.fleet(&["resume", &job, "--now", "SAY more"]).ok().stdout, "more\n");
    sandbox.fleet(&["resume", &job, "--now"]).exits(2).says("needs a message");
    sandbox.fleet(&["resume", &job, "--now", "--access=full", "hi"]).exits(2);
}

#[test]
fn the_record_that_a_fork_is_handed_has_what_its_parent_was_told() {
    let sandbox = Sandbox::default();
    let plan = fleet_tests::plan::Plan::install(&sandbox, "claude", "work");
    sandbox.config(&format!(
        "[defaults]\nprefer = ['work']\n[accounts.work]\nvendor = 'claude'\nhome = {:?}\n\
                 [accounts.echo]\nvendor = 'command'\ncommand = ['cat']",
        plan.home()
    ));
    let job = start_held(&sandbox);
    detach(&sandbox, &["resume", &job, "--now", "SAY marmalade"]);
    eventually("it is sent", || message_state(&sandbox) == "sent");
    release(&sandbox);
    sandbox.fleet(&["wait", &job]).ok();
    let prompt = sandbox.fleet(&["resume", &job, "--fork", "--prefer=echo", "next"]).ok().stdout;
    assert!(prompt.contains("User: SAY marmalade"), "{prompt}");
}

#[test]
fn any_other_is_stopped_and_resumed_in_its_conversation() {
    let sandbox = Sandbox::default();
    let cursor = StandIn::install(&sandbox, "cursor");
    sandbox.config(&cursor.config());
    let job = detach(&sandbox, &["run", "RUN true\nAWAIT never", "--access=full"]);
    until_logged(&sandbox, &job, "true");
    let outcome = sandbox.fleet(&["resume", &job, "--now", "--json", "RECALL"]).ok().json();
    assert_has(&text(&outcome["text"]), &["AWAIT never", "The user adds"]);
    assert_eq!((&outcome["job"], outcome["attempts"].as_array().unwrap().len()), (&json!(job), 1));
}

#[test]
fn a_message_that_comes_during_the_check_is_answered_before_the_job_ends() {
    let sandbox = claude_machine();
    let check = "grep -q first || exit 0; touch checking; until [ -e go ]; do sleep 0.05; done";
    let job = detach(&sandbox, &["run", "SAY first", "--access=full", "--check", check]);
    eventually("it is checked", || sandbox.path("project/checking").exists());
    detach(&sandbox, &["resume", &job, "--now", "SAY second"]);
    release(&sandbox);
    let outcome = sandbox.fleet(&["wait", &job, "--json"]).ok().json();
    assert_eq!((&outcome["text"], &outcome["check"]["runs"]), (&json!("second"), &json!(2)));
}

#[test]
fn a_kill_loses_no_message_and_repeats_none_that_was_heard() {
    let sandbox = claude_machine();
    let running = sandbox.start_fleet(&["run", HELD]);
    eventually("it runs", || !listed(&sandbox, &["--status=running"]).is_empty());
    let job = listed(&sandbox, &[]).remove(0);
    until_logged(&sandbox, &job, "first");
    detach(&sandbox, &["resume", &job, "--now", "SAY marmalade\nAWAIT on"]);
    running.kill();

    release(&sandbox);
    let running = sandbox.start_fleet(&["resume", &job]);
    eventually("it is heard", || message_state(&sandbox) == "heard");
    running.kill();
    sandbox.fleet(&["resume", &job]).ok();
    let heard = sandbox.fleet(&["resume", &job, "RECALL"]).ok().stdout;
    assert_eq!(heard.matches("marmalade").count(), 1, "{heard}");
}

#[tokio::test]
async fn a_program_steers_a_row_that_is_queued_and_one_that_has_no_conversation() {
    let sandbox = Sandbox::with_batch(1, &[("a", "AWAIT go"), ("b", "SAY b")]);
    let running = sandbox.start_fleet(&batch_with(&["--ordered"]));
    sandbox.until_started(1);
    let (fleet, jobs) = (library(&sandbox), listed(&sandbox, &[]));
    for job in &jobs {
        assert!(fleet.steer(job, "SAY more").await.unwrap());
    }
    sandbox.until_started(2);
    release(&sandbox);
    let outcomes = running.finish().ok().lines();
    assert_eq!([&outcomes[0]["text"], &outcomes[1]["text"]], ["more", "bmore"]);
    assert_eq!(sandbox.agent_runs().len(), 3);
    assert!(!fleet.steer(&jobs[0], "late").await.unwrap());
}

#[test]
fn top_sends_a_message_now_or_queues_one_that_outlasts_it() {
    let sandbox = claude_machine();
    let job = start_held(&sandbox);
    let mut top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["1 running"]);
    top.press("mSAY quince\r");
    top.until_it_shows(&["has the message"]);
    top.press("m\tRECALL\r");
    top.until_it_shows(&["is queued as job"]);
    top.press("q");
    assert_eq!(top.finish(), Some(0));
    release(&sandbox);
    assert_eq!(sandbox.fleet(&["wait", &job]).ok().stdout, "quince\n");
    let queued = listed(&sandbox, &[]).remove(0);
    assert_has(&sandbox.fleet(&["wait", &queued]).ok().stdout, &["SAY quince"]);
}

#[test]
fn an_agent_steers_only_the_jobs_that_it_started() {
    let sandbox = claude_machine();
    let users = start_held(&sandbox);
    let mut client = Client::connect(&sandbox, &[]);
    let own = client.call("start", json!({"prompt": HELD}))["job"].clone();
    client.refuses("resume", json!({"job": users, "message": "hi", "now": true}), "only the user");
    client.call("resume", json!({"job": own, "message": "SAY quince", "now": true}));
    release(&sandbox);
    assert_eq!(sandbox.fleet(&["wait", &text(&own)]).ok().stdout, "quince\n");
    assert_eq!(sandbox.fleet(&["wait", &users]).ok().stdout, "firstsecond\n");
}
