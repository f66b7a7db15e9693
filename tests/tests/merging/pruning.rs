//! Showing a job's work, and pruning one batch or job.

use serde_json::json;

use crate::support::{APART, KEEP_BOTH, Project, RIVALS};

fn branches(project: &Project) -> String {
    project.sh("git branch --list 'fleet/*' --format='%(refname:short)'")
}

fn stored(project: &Project) -> usize {
    project.fleet(&["jobs", "--json"]).json().as_array().unwrap().len()
}

#[test]
fn a_diff_is_a_patch_of_the_whole_conversation() {
    let project = Project::new();
    let jobs = project.batch(&[("a", "echo a >> shared"), ("idle", ":")], &[]);
    project.follow_up(&jobs[0], "echo new > file").ok();
    project.write("patch", project.fleet(&["show", &jobs[0], "--diff"]).ok().stdout);
    assert_eq!(project.sh("git apply ../patch; cat shared file"), "first\na\nnew");
    assert_eq!(
        project.fleet(&["show", &jobs[1], "--diff"]).ok().says("changed nothing").stdout,
        ""
    );

    project.sh(&format!("git branch -D fleet/{}", jobs[0]));
    project.fleet(&["show", &jobs[0], "--diff"]).exits(2).says("is not there");
    let in_place = project.fleet(&["run", "--json", ":"]).json();
    project
        .fleet(&["show", in_place["job"].as_str().unwrap(), "--diff"])
        .exits(2)
        .says("no branch");
}

#[test]
fn a_merged_batch_goes_with_its_branches_and_nothing_else_does() {
    let project = Project::new();
    project.repairs_with(KEEP_BOTH);
    let jobs =
        project.batch(&[RIVALS[0], RIVALS[1], ("same", "echo a >> shared"), ("idle", ":")], &[]);
    project.fleet(&["run", ":"]).ok();
    let unmerged = project.fleet(&["prune", "work", "--json"]).ok().json();
    assert_eq!((&unmerged["jobs"], unmerged["unmerged"].as_array().unwrap().len()), (&json!(0), 3));
    project.merge(&[]).ok();

    let before = branches(&project);
    let listed = project.fleet(&["prune", "work", "--dry-run"]).ok().stdout;
    assert!(listed.contains(&format!("job {}\n", jobs[3])), "{listed}");
    assert!(listed.contains(&format!("branch fleet/{}\n", jobs[1])), "{listed}");
    assert!(listed.ends_with("Would delete 5 jobs and 3 branches.\n"), "{listed}");
    assert_eq!(
        project.fleet(&["prune", "--older-than", "0s", "--dry-run", "--json"]).json()["jobs"],
        6
    );
    assert_eq!((branches(&project), stored(&project)), (before, 6));

    assert_eq!(project.fleet(&["prune", "work"]).ok().stdout, "Deleted 5 jobs and 3 branches.\n");
    assert_eq!((branches(&project).as_str(), stored(&project)), ("", 1));
    assert_eq!(project.commits(), ["a", "b"]);
}

#[test]
fn work_counts_as_merged_only_while_its_commit_is_kept_and_it_has_nothing_newer() {
    let project = Project::new();
    let jobs = project.batch(&[("a", "touch a"), ("b", "touch b")], &[]);
    let tip = project.merge(&[]).ok().json()["tip"].as_str().unwrap().to_owned();
    project.follow_up(&jobs[1], "touch newer").ok();
    project.sh("git branch -D all");
    project.fleet(&["prune", "--older-than", "0s"]).ok();
    assert_eq!(branches(&project).lines().count(), 2);

    project.sh(&format!("git merge -q {tip}"));
    project.fleet(&["prune", "--older-than", "0s"]).ok();
    assert_eq!((branches(&project), stored(&project)), (format!("fleet/{}", jobs[1]), 3));
}

#[test]
fn discarding_takes_unmerged_work_but_no_branch_that_is_checked_out() {
    let project = Project::new();
    project.sh("echo '*.log' > .gitignore; git add .; git commit -qm ignore");
    let run = project.fleet(&[&["run", "--json", "touch a a.log"], &APART[..]].concat()).json();
    let job = run["job"].as_str().unwrap();
    let aside = project.path("state/set-aside").join(job);
    project.fleet(&["prune", "--discard"]).exits(2);
    project.fleet(&["prune", job]).ok().says("nowhere else");
    project.fleet(&["prune", job, "--discard", "--dry-run"]).ok();
    project.sh(&format!("git switch -q fleet/{job}"));
    project.fleet(&["prune", job, "--discard"]).ok().says("in use");
    assert!(aside.exists());

    project.sh("git switch -q main");
    assert_eq!(
        project.fleet(&["prune", job, "--discard"]).ok().stdout,
        "Deleted 1 job and 1 branch.\n"
    );
    assert!(!aside.exists() && branches(&project).is_empty());
}

#[test]
fn a_row_loses_only_its_branch_and_an_unfinished_batch_needs_a_flag() {
    let project = Project::new();
    let gate = project.gate("gate");
    let running =
        project.start_batch(&[("a", "touch a"), ("b", &format!("touch b; {gate}"))], &["-j", "1"]);
    project.until_at("gate");
    project.fleet(&["prune", "work", "--discard"]).exits(2).says("being run");
    fleet_tests::eventually("the first outcome is printed", || running.stdout().ends_with('\n'));
    let first = running.kill().lines()[0]["job"].as_str().unwrap().to_owned();

    project.fleet(&["prune", &first, "--discard"]).ok().says("stays with its batch");
    assert_eq!((branches(&project).as_str(), stored(&project)), ("", 2));
    assert_eq!(crate::support::results(&project.merge(&[]).exits(1)), ["a no_branch", "b not_ok"]);
    project.fleet(&["prune", "work"]).exits(2).says("--unfinished");
    project.fleet(&["prune", "work", "--discard"]).ok();
    assert_eq!((branches(&project).as_str(), stored(&project)), ("", 0));
}
