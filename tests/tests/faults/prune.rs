//! `prune` leaves no trace of a job in the store's files, and gives their space back.

use std::{fs, time::Duration};

use fleet::Fleet;
use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with},
    built,
    cli::Ran,
};
use serde_json::json;

pub(crate) const PRUNE: [&str; 3] = ["prune", "--older-than=0", "--json"];
const PRIVATE: &str = "a-private-matter";
const UNFINISHED: [&str; 6] = ["batch", "-", "--name=kept", "--halt=1", "--retries=0", "--ordered"];
const UNFINISHED_JOBS: &str = "id,prompt\na,SAY one\nb,FAIL crash\nc,SAY three";

/// A store with megabytes of finished jobs, and a small batch that is unfinished.
fn used_machine() -> Sandbox {
    let sandbox = Sandbox::with_batch(1, &[]);
    let say = |times| json!(format!("SAY {}", PRIVATE.repeat(times)));
    sandbox.job_file([1, 2, 9_000, 9_001, 9_002, 9_003].map(say));
    sandbox.fleet(&batch_with(&["--system", PRIVATE])).ok();
    sandbox.fleet_with_input(&UNFINISHED, UNFINISHED_JOBS).exits(1);
    assert!(holds(&sandbox, PRIVATE) && store_files(&sandbox).len() > 2_000_000);
    sandbox
}

fn store_files(sandbox: &Sandbox) -> Vec<u8> {
    let read = |name| fs::read(sandbox.path("state/store").join(name)).unwrap_or_default();
    ["fleet.db", "fleet.db-wal"].map(read).concat()
}

fn holds(sandbox: &Sandbox, text: &str) -> bool {
    String::from_utf8_lossy(&store_files(sandbox)).contains(text)
}

#[track_caller]
fn assert_only_the_unfinished_batch_is_left(sandbox: &Sandbox) {
    assert!(!holds(sandbox, PRIVATE));
    assert!(store_files(sandbox).len() < 200_000);
    let continued = sandbox.fleet_with_input(&UNFINISHED, UNFINISHED_JOBS).exits(1);
    assert_eq!(continued.outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
    let check = sandbox.store().query_row("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()));
}

/// Runs fleet where no file can be written past this many kilobytes.
pub(crate) fn with_room_for(sandbox: &Sandbox, kilobytes: usize, args: &[&str]) -> Ran {
    let line = format!("trap '' XFSZ; ulimit -f {kilobytes}; exec \"$@\"");
    let mut shell = sandbox.command("bash");
    sandbox.start(shell.args(["-c", &line, "bash"]).arg(built("fleet")).args(args)).finish()
}

#[test]
fn prompts_and_answers_are_erased() {
    let sandbox = used_machine();
    assert_eq!(sandbox.fleet(&PRUNE).ok().json()["jobs"], 6);
    assert_only_the_unfinished_batch_is_left(&sandbox);
}

#[tokio::test]
async fn a_fleet_that_is_open_erases_too_and_goes_on() {
    let sandbox = used_machine();
    let fleet = Fleet::builder().host(sandbox.host()).config().unwrap().build().unwrap();
    assert_eq!(fleet.prune(Duration::ZERO).await.unwrap().jobs, 6);
    assert!(fleet.run(fleet::Job::new("SAY hi").cwd(sandbox.project())).await.unwrap().is_ok());
    fleet.close().await;
    assert!(!holds(&sandbox, PRIVATE));
}

#[test]
fn what_was_only_deleted_before_is_erased() {
    let sandbox = used_machine();
    let delete = "PRAGMA secure_delete = OFF; DELETE FROM events; DELETE FROM jobs WHERE batch = 1";
    sandbox.store().execute_batch(delete).unwrap();
    assert!(holds(&sandbox, &PRIVATE.repeat(100)));
    assert_eq!(sandbox.fleet(&PRUNE).ok().json()["jobs"], 0);
    assert_only_the_unfinished_batch_is_left(&sandbox);
}

#[test]
fn a_full_disk_is_no_obstacle() {
    let sandbox = used_machine();
    assert_eq!(with_room_for(&sandbox, 250, &PRUNE).ok().json()["jobs"], 6);
    assert_only_the_unfinished_batch_is_left(&sandbox);
}

#[test]
fn with_no_room_for_the_jobs_that_are_kept_nothing_is_lost() {
    let sandbox = used_machine();
    with_room_for(&sandbox, 150, &["prune"]).exits(1).says("no room for the jobs that are kept");
    let carried_over =
        sandbox.fleet(&[&BATCH[..], &["--system", PRIVATE, "--retry-failed"]].concat());
    carried_over.ok().says("6 carried over");
}

#[test]
fn on_a_full_disk_a_store_that_is_in_use_is_not_rewritten() {
    let sandbox = used_machine();
    sandbox.job_file([json!("AWAIT go")]);
    let runs = sandbox.agent_runs().len();
    let other = sandbox.start_fleet(&BATCH);
    sandbox.until_started(runs + 1);
    with_room_for(&sandbox, 150, &PRUNE).exits(1).says("another fleet has the store open");
    sandbox.write("project/go", "");
    other.finish().ok();
}
