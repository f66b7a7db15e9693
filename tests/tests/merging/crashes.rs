//! A merge that is killed or interrupted goes on, and pays for nothing twice.

use rustix::process::Signal;

use crate::support::{KEEP_BOTH, Project, RIVALS, results};

#[test]
fn the_same_batch_command_continues_after_a_kill_while_a_repair_is_checked() {
    let project = Project::new();
    project.repairs_with(KEEP_BOTH);
    let check = format!("if [ $(wc -l < shared) = 3 ]; then {}; fi", project.gate("gate"));
    let flags = ["--check", &check, "--into", "all"];
    let running = project.start_batch(&RIVALS, &flags);
    project.until_at("gate");
    running.kill();
    assert_eq!(project.commits(), ["a"]);

    project.open("gate");
    project.start_batch(&RIVALS, &flags).finish().ok().says("continuing the repair");
    assert_eq!(project.commits(), ["a", "b"]);
    assert_eq!((project.turns("task"), project.turns("repair")), (2, 1));
    // Only now is the batch finished, so that the same command is a new run.
    project.start_batch(&RIVALS, &[]).finish().ok();
    assert_eq!(project.turns("task"), 4);
}

#[test]
fn a_repair_that_is_cut_off_goes_on_as_the_same_job() {
    for signal in [Signal::KILL, Signal::INT] {
        let project = Project::new();
        project.batch(&RIVALS, &["--repairs", "1"]);
        project.repairs_with(&format!("{}; {KEEP_BOTH}", project.gate("gate")));
        let running = project.start_merge(&[]);
        project.until_at("gate");
        running.signal(signal);
        assert_eq!(running.finish().code, (signal == Signal::INT).then_some(130));

        project.open("gate");
        project.merge(&[]).ok();
        assert_eq!(project.sh("git show all:shared"), "first\na\nb");
        assert_eq!(project.fleet(&["jobs", "--json"]).json().as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_commit_that_the_store_never_heard_of_is_not_made_again() {
    let project = Project::new();
    project.batch(&[("a", "touch a"), ("b", "touch b")], &[]);
    let tip = project.merge(&[]).ok().json()["tip"].clone();
    project.store().execute_batch("DELETE FROM merged_rows; DELETE FROM merges").unwrap();
    let again = project.merge(&[]).ok();
    assert_eq!(
        (results(&again), &again.json()["tip"]),
        (vec!["a landed".into(), "b landed".into()], &tip)
    );
}

#[test]
fn stopping_a_batch_stops_its_merge_and_the_same_command_continues() {
    let project = Project::new();
    project.repairs_with(&format!("{}; {KEEP_BOTH}", project.gate("gate")));
    let running = project.start_batch(&RIVALS, &["--into", "all"]);
    project.until_at("gate");
    assert_eq!(project.fleet(&["stop", "work", "--json"]).ok().json()["stopped"], true);
    running.finish().exits(1).says("the merge was stopped");

    project.open("gate");
    let report = project.path("report.json");
    let notify = format!("cat > {}", report.display());
    project.start_batch(&RIVALS, &["--into", "all", "--notify", &notify]).finish().ok();
    assert_eq!((project.commits().len(), project.turns("task")), (2, 2));
    assert!(project.read("report.json").contains("2 landed"));
}

#[test]
fn a_batch_whose_merge_was_killed_is_reported_finished_once_another_has_ended() {
    let project = Project::new();
    project.repairs_with(&format!("{}; {KEEP_BOTH}", project.gate("gate")));
    let running = project.start_batch(&RIVALS, &["--into", "all"]);
    project.until_at("gate");
    running.kill();
    let state = || project.fleet(&["report", "work", "--json"]).ok().json()["state"].clone();
    assert_eq!(state(), "unfinished");
    project.fleet(&["wait", "work"]).exits(1);

    project.open("gate");
    project.merge(&[]).ok();
    assert_eq!(state(), "finished");
    assert_eq!(project.fleet(&["batches", "--json"]).ok().json()[0]["state"], "finished");
}

#[test]
fn wait_exits_as_the_batchs_own_merge_did() {
    let project = Project::new();
    project.start_batch(&RIVALS, &["--into", "all", "--repairs", "0"]).finish().exits(1);
    project.fleet(&["wait", "work"]).exits(1).says("left out");

    project.repairs_with(KEEP_BOTH);
    project.merge(&["--repairs", "1"]).ok();
    project.fleet(&["wait", "work"]).ok();
}

#[test]
fn a_merge_leaves_no_lock_file_and_sweeps_up_old_ones() {
    let project = Project::new();
    let left_over = std::fs::File::create(project.write("state/merges/b-gone.wanted", "")).unwrap();
    left_over.set_modified(std::time::UNIX_EPOCH).unwrap();
    project.start_batch(&[("a", "touch a")], &["--into", "all"]).finish().ok();
    assert_eq!(std::fs::read_dir(project.path("state/merges")).unwrap().count(), 0);
}

#[test]
fn wait_does_not_take_a_store_that_it_cannot_read_for_a_batch_with_no_merge() {
    let project = Project::new();
    let flags = ["--into", "all", "--repairs", "0"];
    project.start_batch(&crate::support::RIVALS, &flags).finish().exits(1);
    project.fleet(&["wait", "work"]).exits(1).says("left out");
    project.store().execute("UPDATE definitions SET settings = 'torn'", []).unwrap();
    project.fleet(&["wait", "work"]).exits(1).says("cannot use");
}
