//! What lands, in what order, and what is refused.

use serde_json::json;

use crate::support::{APART, Project, RIVALS, evidence, results};

#[test]
fn each_ok_row_is_one_commit_in_the_files_order_and_the_checkout_is_untouched() {
    let project = Project::new();
    project.batch(
        &[
            ("slow", "sleep 0.3; sed 's/^line 2$/two/' long > x; mv x long"),
            ("idle", ":"),
            ("broken", "touch half; exit 1"),
            ("quick", "sed 's/^line 29$/last/' long > x; mv x long"),
            ("same", "sed 's/^line 29$/last/' long > x; mv x long"),
        ],
        &["--retries", "0"],
    );
    project.sh("echo mine >> shared; git add shared; touch loose");
    let before = project.sh("git status --porcelain; git rev-parse HEAD; git stash list");

    let merge = project.merge(&[]).exits(1).says("(broken): not_ok");
    let expected =
        ["slow landed", "idle unchanged", "broken not_ok", "quick landed", "same unchanged"];
    assert_eq!(results(&merge), expected);
    assert_eq!(project.commits(), ["slow", "quick"]);
    assert_eq!(merge.json()["tip"], project.sh("git rev-parse all"));
    assert_eq!(merge.json()["rows"][0]["commit"], project.sh("git rev-parse all~1"));
    assert_eq!(project.sh("git show all:long | grep -v line"), "two\nlast");
    assert_eq!(project.sh("git status --porcelain; git rev-parse HEAD; git stash list"), before);
    assert_eq!(
        project.sh("git fsck --strict --no-dangling; git for-each-ref refs/fleet/stack"),
        ""
    );
}

#[test]
fn the_tree_is_the_one_that_git_would_make_whatever_the_paths() {
    let project = Project::new();
    project.sh("mkdir folder; echo 1 > folder/in; echo 2 > file; git add .; git commit -qm more");
    let jobs = project.batch(
        &[
            (
                "odd",
                r#"echo x > "$(printf 'a "b"\nD long\\ é\377')"; ln -s long link; chmod +x shared"#,
            ),
            ("swap", "rm -r folder file; echo 3 > folder; mkdir file; echo 4 > file/in"),
            ("move", "mv long longer"),
            ("edit", "sed 's/^line 9$/nine/' long > x; mv x long"),
            ("deep", "mkdir -p new/er; echo 5 > new/er/in"),
            ("clash", "echo 6 > new"),
        ],
        &[],
    );
    let merge = project.merge(&["--repairs", "0"]).exits(1);
    assert_eq!(results(&merge)[4..], ["deep landed", "clash conflict"]);
    for job in &jobs[..5] {
        project.sh(&format!("git cherry-pick fleet/{job}"));
    }
    assert_eq!(project.sh("git rev-parse all^{tree}"), project.sh("git rev-parse main^{tree}"));
}

#[test]
fn running_again_adds_only_what_is_new() {
    let project = Project::new();
    let jobs = project.batch(&[("a", "echo 1 > a"), ("b", "exit 1")], &["--retries", "0"]);
    project.merge(&[]).exits(1);
    let first = project.sh("git rev-parse all");
    let again = project.merge(&["--check", "true"]).exits(1).json();
    assert_eq!(
        (&again["tip"], &again["added"], &again["checks"]),
        (&json!(first), &json!(0), &json!(0))
    );

    project.follow_up(&jobs[0], "echo 2 > a").ok();
    project.follow_up(&jobs[1], "touch b").ok();
    assert_eq!(results(&project.merge(&[]).ok()), ["a landed", "b landed"]);
    assert_eq!(project.commits(), ["a", "a", "b"]);
    assert_eq!(project.sh("git show all:a; git rev-parse all~2"), format!("2\n{first}"));

    // The commits say what has landed, and not the store.
    project
        .sh("echo 3 > c; git add c; git commit -qm c; git rebase -q main all; git switch -q main");
    assert_eq!(project.merge(&[]).ok().json()["added"], 0);
    project.sh("git branch -D all");
    assert_eq!(project.merge(&[]).ok().json()["added"], 2);
}

#[test]
fn into_on_a_batch_merges_it_and_a_subject_names_its_row() {
    let project = Project::new();
    let template = "Tidy {{ line }} up\ntouch {{ line }}";
    let batch = [&["batch", "-", "-t", template, "--into", "all"], &APART[..]].concat();
    let ran = project.fleet_with_input(&batch, "one\ntwo\n").ok().says("2 landed");
    assert_eq!(ran.lines().len(), 2);
    assert_eq!(project.commits(), ["Tidy one up", "Tidy two up"]);
}

#[test]
fn waiting_for_a_detached_batch_waits_for_its_merge() {
    let project = Project::new();
    project.repairs_with(&format!("{}; {}", project.gate("gate"), crate::support::KEEP_BOTH));
    project.start_batch(&RIVALS, &["--detach", "--into", "all"]).finish().ok();
    project.until_at("gate");
    let mut waiter = project.start_fleet(&["wait", "work"]);
    project.fleet(&["prune", "work", "--discard"]).exits(2).says("being run or merged");
    assert!(!waiter.has_ended());
    project.open("gate");
    waiter.finish().ok();
    assert_eq!(project.commits(), ["a", "b"]);
}

#[test]
fn a_bad_target_is_refused_before_any_job_runs() {
    let project = Project::new();
    project.sh("git branch taken/inner; git worktree add -q ../other -b elsewhere; \
                git worktree add -q --orphan -b unborn ../empty; \
                git symbolic-ref refs/heads/alias refs/heads/main");
    for (branch, why) in [
        ("main", "checked out"),
        ("elsewhere", "checked out"),
        ("unborn", "checked out"),
        ("alias", "another name"),
        ("taken", "beside `taken/inner`"),
        ("main/inner", "beside `main`"),
        ("fleet", "beside `fleet/JOB`"),
        ("a..b", "not a valid name"),
        ("-x", "not a valid name"),
        ("HEAD", "not a valid name"),
        ("", "not a valid name"),
    ] {
        project.start_batch(&RIVALS, &[&format!("--into={branch}")]).finish().exits(2).says(why);
    }
    project
        .start_batch(&RIVALS, &["--into=main", "--detach"])
        .finish()
        .exits(2)
        .says("checked out");
    let in_place = ["batch", "../jobs.jsonl", "--into", "all", "--access", "full"];
    project.fleet(&in_place).exits(2).says("--workspace worktree");
    assert_eq!(project.turns("task"), 0);

    let jobs = project.batch(&RIVALS, &[]);
    let own = format!("fleet/{}", jobs[0]);
    project.fleet(&["merge", "work", "--into", &own]).exits(2).says("is the branch of job");
    project.fleet(&["merge", "nothing", "--into", "all"]).exits(2).says("no batch");
    project.merge(&["--check", "test {{ line }}"]).exits(2).says("no value of a row");
    project.sh("git branch all; git switch -q all; git commit -q --allow-empty -m x; \
                GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi main");
    project.merge(&[]).exits(2).says("being rebased");
}

#[test]
fn no_hook_and_no_merge_driver_runs() {
    let project = Project::new();
    let edit = |line: u32| format!("sed 's/^line {line}$/new/' long > x; mv x long");
    project.batch(
        &[("a", &edit(2)), ("b", &edit(20)), ("c", "sed 's/^line 2$/other/' long > x; mv x long")],
        &[],
    );
    let ran = project.path("ran").display().to_string();
    project.sh(&format!(
        "echo '* merge=own' > .git/info/attributes; git config merge.own.driver 'touch {ran}'; \
         printf '#!/bin/sh\\ntouch {ran}' > .git/hooks/reference-transaction; chmod +x .git/hooks/*"
    ));
    let merge = project.merge(&["--repairs", "0"]).exits(1);
    assert!(!project.path("ran").exists());
    assert_eq!(results(&merge), ["a landed", "b landed", "c conflict"]);
    assert_eq!(evidence(&merge, 2), "long");
    assert_eq!(project.sh("git show all:long | grep -c new"), "2");
}

#[test]
fn a_child_lands_after_its_parents_and_is_left_out_with_them() {
    let project = Project::new();
    let row = |id: &str, script: &str, after: &[&str]| json!({"id": id, "prompt": format!("Do it\n{script}"), "after": after});
    let rows = [
        row("last", "touch last", &["p*"]),
        row("child", "echo child >> own", &["p1"]),
        row("p1", "echo a >> shared; echo p1 > own", &[]),
        row("p2", "touch bad", &[]),
    ];
    project.start_rows(&rows, &[]).finish().ok();
    let merge = project.merge(&["--repairs", "0", "--check", crate::support::NOTHING_BAD]).exits(1);
    let mut results = results(&merge);
    results.sort();
    assert_eq!(results, ["child landed", "last parent", "p1 landed", "p2 check"]);
    assert_eq!(project.commits(), ["p1", "child"]);
    assert_eq!(project.sh("git show all:own"), "p1\nchild");

    project.repairs_with("mv bad good");
    project.merge(&["--check", crate::support::NOTHING_BAD]).ok();
    assert_eq!(project.commits(), ["p1", "child", "p2", "last"]);
}

#[test]
fn the_summary_of_a_merged_batch_says_that_only_fresh_repeats_it() {
    let project = Project::new();
    let jobs = [("a", "touch a"), ("b", "exit 1")];
    let run = |more: &[&str]| {
        let flags = [&["--into", "all", "--retries", "0"], more].concat();
        project.start_batch(&jobs, &flags).finish().exits(1)
    };
    run(&[]).says("`fleet batch --fresh` runs all anew");
    run(&[]);
    assert_eq!(project.turns("task"), 2);
    run(&["--fresh"]);
    assert_eq!(project.turns("task"), 4);
}
