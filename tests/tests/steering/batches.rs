//! Batches by name: listing, pausing and resuming them.

use fleet::{Batch, Halt, Job, report::BatchState};
use fleet_tests::{
    Sandbox,
    batch::{batch_with, command_account},
    built,
    cli::Ran,
    eventually,
};
use serde_json::json;

use crate::{support::*, terminal::Terminal};

pub(crate) const THREE: [(&str, &str); 3] =
    [("a", "AWAIT go\nSAY a"), ("b", "SAY b"), ("c", "SAY c")];

pub(crate) fn elsewhere(sandbox: &Sandbox, args: &[&str]) -> Ran {
    let mut command = sandbox.command(built("fleet"));
    sandbox.start(command.args(args).current_dir(sandbox.path("home"))).finish()
}

/// Runs the batch `night` until its first job has ended, and pauses it there.
pub(crate) fn pause_after_first(sandbox: &Sandbox, flags: &[&str]) -> Ran {
    let running = sandbox.start_fleet(&batch_with(&[&["--name", "night"], flags].concat()));
    sandbox.until_started(1);
    sandbox.fleet(&["pause", "night"]).ok().says("is paused");
    release(sandbox);
    running.finish().exits(1).says("it was paused")
}

#[test]
fn a_paused_batch_goes_on_from_any_folder_with_none_of_its_files() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    let guide = sandbox.write("project/guide.md", "Be brief");
    let paused = pause_after_first(&sandbox, &["--system", "@guide.md", "--access", "edit"]);
    assert_eq!(paused.says("as does `fleet resume b-").outcomes(), ["a ok"]);
    let batch = latest_batch(&sandbox);
    assert_eq!([&batch["name"], &batch["state"]], ["night", "paused"]);
    assert_eq!(batch["states"], json!({"ok": 1, "not_started": 2}));
    assert_eq!(listed(&sandbox, &["--status=not_started"]).len(), 2);
    assert_eq!(listed(&sandbox, &["--status=interrupted"]).len(), 0);

    std::fs::remove_file(guide).unwrap();
    std::fs::remove_file(sandbox.path("project/jobs.jsonl")).unwrap();
    let resumed = elsewhere(&sandbox, &["resume", "night"]).ok();
    assert_eq!(resumed.outcomes(), ["a ok earlier", "b ok", "c ok"]);
    assert_eq!(
        (&resumed.lines()[2]["access"], &resumed.lines()[2]["line"]),
        (&json!("edit"), &json!(3))
    );
    assert_has(&text(&sandbox.agent_runs()[2]["prompt"]), &["Be brief"]);

    // A finished batch only gives its outcomes again.
    assert_eq!(elsewhere(&sandbox, &["resume", "night"]).ok().lines().len(), 3);
    assert_eq!(sandbox.agent_runs().len(), 3);
    assert_eq!(latest_batch(&sandbox)["state"], "finished");
    sandbox.fleet(&["pause", "night"]).ok().says("was not running");
}

#[test]
fn a_resume_merges_writes_and_notifies_as_the_batch_was_told_to() {
    let sandbox = Sandbox::default();
    sandbox.config(&command_account("a", 1));
    let first = format!("AWAIT {}\nWRITE a", sandbox.path("project/go").display());
    sandbox
        .job_file([json!({"id": "a", "prompt": first}), json!({"id": "b", "prompt": "WRITE b"})]);
    let sh = |script: &str| sandbox.start(sandbox.command("sh").args(["-c", script])).finish();
    sh("git init -q && git config user.name T && git config user.email t@example.com && git commit -q --allow-empty -m base").ok();
    let flags = ["--access=edit", "--workspace=worktree", "--into=all", "-o", "../out.csv"];
    pause_after_first(&sandbox, &[&flags[..], &["--notify", "cat > part; mv part told"]].concat());
    sh("git rev-parse -q --verify all").exits(1);
    std::fs::remove_file(sandbox.path("project/told")).unwrap();

    let id = elsewhere(&sandbox, &["resume", "night", "--detach"]).ok().stdout;
    eventually("it is told", || sandbox.path("project/told").exists());
    assert_has(&sandbox.read("project/told"), &[id.trim(), "finished"]);
    assert_eq!(sh("git ls-tree --name-only all").ok().stdout, "a\nb\n");
    assert_eq!(sandbox.read("out.csv").lines().count(), 3);
}

#[test]
fn a_killed_batch_is_resumed_and_its_failures_are_retried_when_asked() {
    let jobs = [("a", "READ later"), ("b", "AWAIT go"), ("c", "SAY c")];
    let sandbox = Sandbox::with_batch(1, &jobs);
    let running = sandbox.start_fleet(&batch_with(&["--retries=0", "--ordered"]));
    sandbox.until_started(2);
    running.kill();
    let batch = latest_batch(&sandbox);
    assert_eq!(batch["states"], json!({"failed": 1, "interrupted": 1, "not_started": 1}));
    assert_has(&text(&batch["waits_for"]), &["its process has ended"]);

    release(&sandbox);
    sandbox.write("project/later", "now");
    let id = text(&batch["batch"]);
    assert_eq!(
        sandbox.fleet(&["resume", &id]).exits(1).outcomes(),
        ["a failed earlier", "b ok", "c ok"]
    );
    let retried = sandbox.fleet(&["resume", &id, "--retry-failed"]).ok();
    assert_eq!(retried.outcomes(), ["a ok", "b ok earlier", "c ok earlier"]);
}

#[test]
fn a_resume_takes_back_a_pause_that_has_yet_to_end_the_batch() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    detach(&sandbox, &batch_with(&["--name=night"]));
    sandbox.until_started(1);
    sandbox.fleet(&["pause", "night"]).ok();
    detach(&sandbox, &["resume", "night"]);
    release(&sandbox);
    assert_eq!(sandbox.fleet(&["wait", "night"]).ok().outcomes(), ["a ok", "b ok", "c ok"]);
}

#[test]
fn a_command_that_was_waiting_for_the_batch_does_not_undo_its_pause() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    detach(&sandbox, &batch_with(&["--name=night"]));
    sandbox.until_started(1);
    let waiting = sandbox.start_fleet(&["resume", "night"]);
    waiting.until_it_says("waiting for it");
    sandbox.fleet(&["pause", "night"]).ok();
    release(&sandbox);
    assert_eq!(waiting.finish().exits(1).says("it was paused").outcomes(), ["a ok earlier"]);
}

#[test]
fn a_default_that_has_changed_gives_a_resumed_batch_no_more_access() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    pause_after_first(&sandbox, &[]);
    sandbox.config(&format!("[defaults]\naccess = 'full'\n{}", command_account("a", 1)));
    let resumed = sandbox.fleet(&["resume", "night"]).ok();
    assert!(resumed.lines().iter().all(|outcome| outcome["access"] == "read"));
    assert_eq!(sandbox.agent_runs().len(), 3);
}

#[test]
fn what_does_not_fit_a_batch_or_a_job_is_refused() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    let job = text(&pause_after_first(&sandbox, &[]).lines()[0]["job"]);
    sandbox.fleet(&["resume", "night", "hello"]).exits(2).says("is a batch");
    sandbox.fleet(&["resume", "night", "--system=New"]).exits(2).says("new jobs");
    sandbox.fleet(&["resume", &job, "hi", "--retry-failed"]).exits(2).says("only for a batch");
    sandbox.fleet(&["resume", "night", "-o", "jobs.jsonl"]).exits(2).says("the job file");
    sandbox.fleet(&["pause", "day"]).exits(2).says("no batch").says("`fleet batches`");
    assert_eq!(sandbox.agent_runs().len(), 1);
}

#[test]
fn every_parked_job_is_waiting_and_its_batch_says_for_what() {
    let sandbox = Sandbox::with_batch(1, &THREE);
    sandbox.write("home/a.limit", "resets in 1h");
    let running = sandbox.start_fleet(&batch_with(&["--name=night"]));
    running.until_it_says("waiting: ");
    let parked = listed(&sandbox, &["--status=waiting"]);
    assert_eq!((parked.len(), listed(&sandbox, &["--status=queued"]).len()), (3, 0));
    assert_eq!(state_of(&sandbox, &parked[0]), "waiting");
    let batch = latest_batch(&sandbox);
    assert_eq!((&batch["state"], &batch["states"]), (&json!("running"), &json!({"waiting": 3})));
    assert_has(&text(&batch["waits_for"]), &["a: "]);
    running.kill();
    assert_eq!(listed(&sandbox, &["--status=waiting"]).len(), 0);
}

#[test]
fn names_progress_and_checks_are_shown() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY good"), ("b", "SAY bad")]);
    let flags = ["--name=night", "--check", "! grep -q bad", "--repairs=0"];
    let ran = sandbox.fleet(&batch_with(&flags)).exits(1).says("(night)");
    let table = sandbox.fleet(&["batches"]).ok().stdout;
    assert_has(&table, &["night", "finished", "2/2", "1 failed, 1 ok", "$ fleet batch jobs.jsonl"]);
    assert_has(&sandbox.fleet(&["jobs"]).ok().stdout, &["night"]);
    assert_has(&sandbox.fleet(&["usage", "--by=batch"]).ok().stdout, &["night (b-"]);
    Terminal::fleet(&sandbox, &["top"]).until_it_shows(&["night", "2/2", "1 passed, 1 failed"]);

    // A follow-up counts for its row.
    let failed = ran.lines().into_iter().find(|outcome| outcome["id"] == "b").unwrap();
    sandbox.fleet(&["resume", &text(&failed["job"]), "SAY good"]).ok();
    assert_eq!(latest_batch(&sandbox)["states"], json!({"ok": 2}));
    // No job of a finished batch is read.
    sandbox.store().execute("DELETE FROM jobs", []).unwrap();
    assert_eq!(latest_batch(&sandbox)["checks_passed"], 2);
}

#[test]
fn a_stored_command_holds_no_secret_and_notify_gets_its_own_back() {
    const SECRET: &str = "hush-4f9a81c07be2";
    let mut sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    sandbox.set("CHAT_TOKEN", SECRET);
    let notify = format!("echo {SECRET} >> told");
    sandbox.fleet(&batch_with(&["--name=night", "--notify", &notify])).ok();
    let other = "true https://me:pa55-w0rd-9@example.com API_KEY=k3y-0f-mine";
    sandbox.fleet(&batch_with(&["--name=day", "--notify", other])).ok();
    for file in ["fleet.db", "fleet.db-wal"] {
        let bytes = std::fs::read(sandbox.path("state/store").join(file)).unwrap();
        for secret in [SECRET, "pa55-w0rd-9", "k3y-0f-mine"] {
            assert!(!String::from_utf8_lossy(&bytes).contains(secret), "{file} has {secret}");
        }
    }
    sandbox.fleet(&["resume", "night"]).ok();
    assert_eq!(sandbox.read("project/told"), format!("{SECRET}\n{SECRET}\n"));
    sandbox.fleet(&["resume", "day"]).exits(2).says("give --notify again");
    sandbox.env.remove("CHAT_TOKEN");
    sandbox.fleet(&["resume", "night"]).exits(2).says("$CHAT_TOKEN");
    sandbox.fleet(&["resume", "night", "--notify="]).ok();

    sandbox.set("CHAT_TOKEN", SECRET);
    let check = format!("true {SECRET} https://me:pa55-w0rd-9@example.com");
    sandbox.fleet(&batch_with(&["--name=dusk", "--check", &check])).ok();
    assert_eq!(latest_batch(&sandbox)["command"][5], "true [redacted] [redacted]");
}

#[tokio::test]
async fn a_program_pauses_adds_to_lists_and_resumes_a_batch() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let fleet = library(&sandbox);
    let options = Job::default().cwd(sandbox.project()).options;
    let batch = Batch::new(["AWAIT go\nSAY a", "SAY b"]).name("night").options(options);
    let mut run = fleet.batch(batch.ordered(true)).await.unwrap();
    fleet_tests::eventually_async("it starts", || !sandbox.agent_runs().is_empty()).await;
    assert!(fleet.pause_batch("night").await.unwrap());
    release(&sandbox);
    while run.next().await.is_some() {}
    assert_eq!(run.halt(), Some(Halt::Paused));
    assert_eq!(fleet.add_jobs("night", ["SAY b", "SAY c"]).await.unwrap().added, 1);
    let listed = fleet.batches(None).await.unwrap().remove(0);
    assert_eq!((listed.state, listed.done, listed.jobs), (BatchState::Paused, 1, 3));

    let (mut run, mut answers) = (fleet.resume_batch("night").await.unwrap(), Vec::new());
    while let Some(outcome) = run.next().await {
        answers.push(outcome.unwrap().text);
    }
    assert_eq!(answers, ["a", "b", "c"]);
}
