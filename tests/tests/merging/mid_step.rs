//! A fleet that is killed or suspended at the worst moment of a step.

use std::os::unix::fs::PermissionsExt;

use fleet_process::suspension::is_suspended;
use fleet_tests::eventually;
use rustix::process::Signal;
use serde_json::json;

use crate::support::Project;

const JOB: [(&str, &str); 1] = [("a", "echo a > a")];

/// Has the first git that changes a ref under `refs` stand at a gate, with that ref's lock.
fn slow_down_git(project: &Project, refs: &str) {
    let (git, gate) = (project.sh("command -v git"), project.gate("gate"));
    let (common, done) = (project.path("project/.git"), project.path("done"));
    let script = format!(
        r#"#!/bin/sh
for word; do case $word in {refs}*) lock={common:?}/$word.lock ;; esac; done
case "$*" in *update-ref*{refs}*) mkdir ~/slowed 2> /dev/null ;; *) false ;; esac || exec {git} "$@"
mkdir -p "${{lock%/*}}"; touch "$lock"; {gate}; rm "$lock"
{git} "$@"; touch {done:?}
"#
    );
    let program = project.write("bin/git", script);
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_kill_while_git_changes_a_ref_leaves_no_lock_and_no_spare_branch() {
    for refs in ["refs/fleet/checkouts", "refs/heads/fleet", "refs/heads/all"] {
        let project = Project::new();
        slow_down_git(&project, refs);
        let running = project.start_batch(&JOB, &["--into", "all"]);
        project.until_at("gate");
        running.kill();
        // This ends whatever the dead fleet left running.
        project.fleet(&["run", "true"]).ok();
        project.open("gate");
        eventually("git has finished", || project.path("done").exists());

        // So that the same work makes another commit.
        project.sh("git config --global user.name Later");
        project.start_batch(&JOB, &["--into", "all"]).finish().ok();
        assert_eq!(project.commits(), ["a"]);
        assert_eq!(project.sh("git branch --list 'fleet/*' | wc -l"), "1", "{refs}");
    }
}

#[test]
fn no_agent_writes_until_the_store_knows_where() {
    let project = Project::new();
    let gate = project.path("gate");
    let setup = format!("touch ready; until [ -e {gate:?} ]; do sleep 0.02; done; rm ready");
    let running = project.start_batch(&JOB, &["--setup", &setup]);
    eventually("`setup` has begun", || project.path("state/checkouts/1/tree/ready").exists());
    let store = project.store();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.open("gate");
    running.until_it_says("waiting for another process");
    running.kill();
    drop(store);

    assert_eq!(project.turns("task"), 0);
    project.start_batch(&JOB, &["--setup", &setup, "--into", "all"]).finish().ok();
    assert_eq!(project.commits(), ["a"]);
}

#[test]
fn a_job_that_was_killed_gets_its_parents_work_again_after_a_gc() {
    let project = Project::new();
    let child = format!("Do it\n{}; cat a b > c", project.gate("gate"));
    let rows = [
        json!({"id": "a", "prompt": "Do it\necho a > a"}),
        json!({"id": "b", "prompt": "Do it\necho b > b"}),
        json!({"id": "c", "prompt": child, "after": ["a", "b"]}),
    ];
    let running = project.start_rows(&rows, &[]);
    project.until_at("gate");
    running.kill();
    project.fleet(&["prune"]).ok();
    project.sh("git gc -q --prune=now");

    project.open("gate");
    project.start_rows(&rows, &["--into", "all"]).finish().ok();
    assert_eq!(project.sh("git show all:c"), "a\nb");
}

#[test]
fn a_merge_goes_on_after_ctrl_z() {
    let project = Project::new();
    project.batch(&JOB, &[]);
    let running = project.start_merge(&["--check", &project.gate("gate")]);
    project.until_at("gate");
    running.signal(Signal::TSTP);
    eventually("fleet is suspended", || is_suspended(running.id()));
    project.open("gate");
    running.signal(Signal::CONT);
    running.finish().ok();
    assert_eq!(project.commits(), ["a"]);
}
