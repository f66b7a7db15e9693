//! Whom the guard blames when others are at work in the same tree.

use fleet_tests::eventually;

use crate::site::{Checks, Site};

#[test]
fn a_persons_work_is_noted_and_fails_no_job() {
    let site = Site::new();
    site.sh("git init -q --bare ../remote && git remote add origin ../remote");
    let reads_git =
        "RUN git status; git stash list; git config user.name; git config --get a.b; true";
    let held = [("program", "one"), ("reader", "cursor"), ("writer", "one --access full")]
        .map(|(name, how)| site.hold(name, how, reads_git));
    site.sh("echo mine > a.txt; git commit -qam mine; git push -q origin main; git config a.b c");
    site.sh("echo more > b.txt; git stash -q; touch new .git/hooks/pre-push; git add new");
    for job in held {
        let outcome =
            job.release().ok().notes("git's config, git's hooks/pre-push, HEAD, the stash");
        assert!(!outcome.to_string().contains("grant"), "{outcome}");
    }
}

#[test]
fn collecting_garbage_is_no_change() {
    let site = Site::new();
    site.sh("echo x > a.txt; git stash -q");
    let reader = site.hold("reader", "one", "");
    site.sh("git gc -q --prune=now");
    assert_eq!(reader.release().ok()["notes"], serde_json::json!([]));
}

#[test]
fn a_commit_in_a_scratch_repository_is_no_evidence() {
    let site = Site::new();
    let elsewhere = "RUN git init -q ../scratch && git -C ../scratch commit -q --allow-empty -m x";
    let writer = site.hold("writer", "one --access full", elsewhere);
    site.sh("git commit -q --allow-empty -m mine");
    writer.release().ok().notes("HEAD changed");
}

#[test]
fn of_two_jobs_only_the_one_that_committed_fails() {
    let site = Site::new();
    let commit = "RUN git commit -q --allow-empty -m x; touch ../committed";
    let jobs = [format!("AWAIT {}", site.path("committed").display()), commit.to_owned()];
    let jobs = jobs.map(|prompt| serde_json::json!({"prompt": prompt}));
    let outcomes = site.batch("--prefer one --access full --workspace shared", &jobs).lines();
    outcomes[0].clone().ok();
    outcomes[1].clone().fails("guard", "commit");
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
    Site::new().job("cursor", nested).fails("guard", "a.txt");
}
