//! Other merges, and a person, while a merge is under way.

use crate::support::{KEEP_BOTH, Project, RIVALS, results};

#[test]
fn two_merges_at_once_land_and_repair_each_row_once() {
    let project = Project::new();
    project.batch(&RIVALS, &[]);
    project.repairs_with(&format!("{}; {KEEP_BOTH}", project.gate("gate")));
    let first = project.start_merge(&[]);
    project.until_at("gate");
    let second = project.start_merge(&[]);
    second.until_it_says("waiting for another merge");
    project.open("gate");
    assert_eq!(first.finish().ok().json()["added"], 2);
    assert_eq!(second.finish().ok().json()["added"], 0);
    assert_eq!((project.commits().len(), project.turns("repair")), (2, 1));
}

#[test]
fn a_persons_commit_is_kept_and_the_work_is_checked_again_on_it() {
    let project = Project::new();
    project.batch(&[("a", "touch a"), ("b", "touch b")], &[]);
    let check = format!("{}; ! {{ [ -e mine ] && [ -e b ]; }}", project.gate("gate"));
    let running = project.start_merge(&["--check", &check, "--repairs", "0"]);
    project.until_at("gate");
    project.sh(
        "git switch -qc all; touch mine; git add mine; git commit -qm mine; git switch -q main",
    );
    project.open("gate");
    assert_eq!(results(&running.finish().exits(1).says("has been moved")), ["a landed", "b check"]);
    assert_eq!(project.commits(), ["mine", "a"]);
}

#[test]
fn a_branch_that_is_checked_out_meanwhile_is_not_moved() {
    let project = Project::new();
    project.batch(&[("a", "touch a")], &[]);
    let running = project.start_merge(&["--check", &project.gate("gate")]);
    project.until_at("gate");
    project.sh("git switch -qc all");
    project.open("gate");
    assert_eq!(results(&running.finish().exits(1).says("checked out")), ["a undecided"]);
    assert_eq!(project.sh("git log --oneline main..all; git status --porcelain"), "");
    project.sh("git switch -q main");
    project.merge(&[]).ok();
}

#[test]
fn a_row_whose_follow_up_is_running_waits_for_a_later_merge() {
    let project = Project::new();
    let jobs = project.batch(&[("a", "touch a"), ("b", "touch b")], &[]);
    let follow_up = project.start_fleet(&["resume", &jobs[0], &project.gate("gate")]);
    project.until_at("gate");
    assert_eq!(results(&project.merge(&[]).exits(1)), ["a not_ok", "b landed"]);
    project.open("gate");
    follow_up.finish().ok();
    project.merge(&[]).ok();
}

#[test]
fn a_batchs_own_merge_waits_for_a_message_to_its_last_row() {
    let project = Project::new();
    project.job_file([
        serde_json::json!({"id": "a", "prompt": format!("{}; touch a", project.gate("row"))}),
    ]);
    let flags = ["--name=night", "--access=edit", "--workspace=worktree", "--into=all"];
    let batch = project.start_fleet(&fleet_tests::batch::batch_with(&flags));
    project.until_at("row");
    let row = project.fleet(&["jobs", "--json"]).ok().json()[0]["job"].clone();
    let message = format!("{}; touch more", project.gate("message"));
    project.fleet(&["resume", row.as_str().unwrap(), "--detach", &message]).ok();
    project.open("row");
    batch.until_it_says("to end before merging");
    project.fleet(&["pause", "night"]).ok().says("is being merged");
    project.open("message");
    batch.finish().ok();
    project.sh("git cat-file -e all:a && git cat-file -e all:more");
}
