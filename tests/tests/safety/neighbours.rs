//! Whom the guard blames when others are at work in the same tree.

use fleet_tests::eventually;

use crate::site::{Checks, Site};

#[test]
fn a_writer_that_came_and_went_excuses_only_its_own_files() {
    let site = Site::new();
    let (good, bad) = (site.hold("good", "one", ""), site.hold("bad", "one", ""));
    let work = "WRITE a.txt\nRUN git commit -qam x";
    site.job("one --access full --grant commit", work).ok().changed(&["a.txt"]);
    good.release().ok().notes("another job");
    site.sh("touch stray");
    bad.release().fails("guard", "stray").changed(&["stray"]);
}

#[test]
fn a_writer_that_is_still_at_work_does_not_hide_a_readers_own_edits() {
    let site = Site::new();
    let (good, bad) = (site.hold("good", "one", ""), site.hold("bad", "cursor", "WRITE b.txt"));
    let writer = site.hold("writer", "one --access edit", "WRITE a.txt");
    good.release().ok();
    bad.release().fails("guard", "b.txt").changed(&["b.txt"]);
    writer.release().ok().changed(&["a.txt"]);
}

#[test]
fn of_two_readers_only_the_one_that_edited_fails() {
    let site = Site::new();
    let good = site.hold("good", "one", "");
    let bad = site.hold("bad", "cursor", "WRITE a.txt");
    let jobs = site.fleet(&["jobs", "--json"]).ok().json();
    let bad_job = jobs[0].get_str("job");
    eventually("the edit is on record", || {
        site.fleet(&["logs", "--json", bad_job]).stdout.contains("bad.reached")
    });
    good.release().ok();
    bad.release().fails("guard", "a.txt");
}

#[test]
fn a_change_that_either_of_two_readers_could_have_made_is_not_missed() {
    let site = Site::new();
    let (first, second) =
        (site.hold("first", "one", ""), site.hold("second", "one", "WRITE a.txt"));
    first.release().fails("guard", "--workspace worktree");
    second.release().fails("guard", "a.txt");
}

#[test]
fn a_writer_whose_fleet_was_killed_is_still_an_excuse() {
    let site = Site::new();
    let reader = site.hold("reader", "one", "");
    site.hold("writer", "one --access edit", "WRITE a.txt").running.kill();
    site.job("one --access edit", "SAY the tree is free again").ok();
    reader.release().ok();
}

#[test]
fn a_writer_in_a_submodule_is_an_excuse() {
    let site = Site::new();
    site.sh(
        "git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib",
    );
    let reader = site.hold("reader", "one", "");
    site.job("one --access edit -C lib", "WRITE a.txt").ok();
    reader.release().ok();
}

#[test]
fn a_persons_work_does_not_fail_a_job_that_could_not_write() {
    let site = Site::new();
    let gate = site.path("gate");
    let prompt = format!("READ a.txt\nAWAIT {}", gate.display());
    let running = site.begin("run --events --prefer cursor", &prompt);
    eventually("it has read", || running.stdout().contains("\"tool\""));
    site.sh("echo mine > a.txt; git commit -qam mine; git config a.b c; touch new ../gate");
    running.finish().ok();
}

#[test]
fn a_commit_that_another_was_granted_does_not_fail_a_shared_writer() {
    let site = Site::new();
    let plain = site.hold("plain", "one --access edit --workspace shared", "");
    let granted = "one --access full --workspace shared --grant commit";
    site.job(granted, "RUN git commit -q --allow-empty -m x").ok();
    plain.release().ok();
}

#[test]
fn a_reader_cannot_have_a_nested_job_write_for_it() {
    let nested = "RUN fleet run --prefer one --access edit 'WRITE a.txt'";
    Site::new().job("one", nested).fails("guard", "a.txt");
}
