//! Pausing and resuming a batch while something else is going on.

use fleet_tests::{Sandbox, batch::batch_with};
use serde_json::json;

use crate::{
    batches::{THREE, elsewhere, pause_after_first},
    support::*,
};

#[test]
fn a_follow_up_does_not_keep_a_paused_batch_from_going_on() {
    let sandbox = Sandbox::with_batch(2, &THREE);
    let row = text(&pause_after_first(&sandbox, &["-j1"]).lines()[0]["job"]);
    let follow_up = detach(&sandbox, &["resume", &row, "AWAIT later"]);
    // The file may have changed that row.
    sandbox.fleet(&batch_with(&["--name=night", "-d"])).exits(2).says(&follow_up);
    let resumed = sandbox.fleet(&["resume", "night"]).ok();
    assert_eq!(resumed.outcomes(), ["a ok earlier", "b ok", "c ok"]);
    sandbox.write("project/later", "");
    sandbox.fleet(&["wait", &follow_up]).ok();
}

#[test]
fn the_outcomes_replace_no_file_that_the_batch_was_read_from() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let files =
        [("list", "a\n"), ("t", "SAY \"{{ line }}\""), ("guide.md", "Be brief"), ("s.json", "{}")];
    for (name, content) in files {
        sandbox.write(format!("project/{name}"), content);
    }
    sandbox.fleet(&[
        "batch",
        "list",
        "--name=night",
        "-t@t",
        "--system=@guide.md",
        "--schema=s.json",
    ]);
    // A resume stores the batch anew, and must keep what it knows.
    sandbox.fleet(&["resume", "night"]);
    for (name, content) in files {
        let path = format!("../project/{name}");
        elsewhere(&sandbox, &["resume", "night", "-o", &path]).exits(2).says("would be lost");
        assert_eq!(sandbox.read(format!("project/{name}")), content);
    }
}

#[test]
fn a_pause_during_the_last_job_leaves_the_batch_paused() {
    let sandbox = Sandbox::with_batch(1, &THREE[..1]);
    assert_eq!(pause_after_first(&sandbox, &[]).outcomes(), ["a ok"]);
    assert_eq!(latest_batch(&sandbox)["state"], "paused");
    sandbox.fleet(&["wait", "night"]).exits(1).says("it was paused");
    assert_eq!(sandbox.fleet(&["resume", "night"]).ok().outcomes(), ["a ok earlier"]);
}

#[test]
fn a_row_that_waits_for_its_repair_is_interrupted_everywhere() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    pause_after_first(&sandbox, &["--check=false"]).says("1 interrupted, 2 not started");
    sandbox.fleet(&["wait", "night"]).exits(1).says("1 interrupted, 2 not started");
    assert_eq!(listed(&sandbox, &["--status=interrupted"]).len(), 1);
}

#[test]
fn what_a_running_batch_will_not_take_up_is_said() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    detach(&sandbox, &batch_with(&["--name=night"]));
    sandbox.until_started(1);
    sandbox.fleet(&["pause", "night"]).ok();
    sandbox.fleet(&["resume", "night", "-d", "--halt=1"]).exits(2).says("already running");
    sandbox.job_file([json!({"prompt": "SAY d"})]);
    let added = sandbox.fleet(&batch_with(&["--name=night", "--add", "--json"])).ok();
    assert_eq!(added.says("it is paused").json()["running"], false);
    let refused = sandbox.fleet(&batch_with(&["--name=night", "--add", "--model=x"]));
    assert!(!refused.exits(2).says("--model").stderr.contains("--effort"));
    release(&sandbox);
    sandbox.fleet(&["wait", "night"]).exits(1);
}

#[tokio::test]
async fn a_batch_is_finished_with_its_last_job_unless_its_outcomes_are_dropped() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let (fleet, options) =
        (library(&sandbox), fleet::Job::default().cwd(sandbox.project()).options);
    let run =
        fleet.batch(fleet::Batch::new(["SAY a"]).name("night").options(options)).await.unwrap();
    fleet.wait_batch("night").await.unwrap();
    assert_eq!(latest_batch(&sandbox)["state"], "finished");
    drop(run);
    let is_unfinished = || latest_batch(&sandbox)["state"] == "unfinished";
    fleet_tests::eventually_async("it is left", is_unfinished).await;
}

#[test]
fn secrets_in_a_check_are_masked_wherever_it_is_shown() {
    let mut sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    sandbox.set("CHAT_TOKEN", "hush-4f9a81c07be2");
    let check =
        r#"true hush-4f9a81c07be2 --password 'a b' -u me:pw --token "$T" -c 'x --token t' -v"#;
    let masked = r#"true [redacted] --password '[redacted]' -u me:[redacted] --token "$T" -c 'x --token [redacted]' -v"#;
    let job = text(&sandbox.fleet(&batch_with(&["--check", check])).ok().json()["job"]);
    assert_eq!(latest_batch(&sandbox)["command"][4], masked);
    assert_eq!(sandbox.fleet(&["show", &job, "--json"]).ok().json()["options"]["check"], masked);
}
