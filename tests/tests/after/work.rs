//! The commit that a job starts from.

use fleet_process::confine;
use fleet_tests::cli::Ran;

use crate::*;

const APART: [&str; 4] = ["--access", "edit", "--workspace", "worktree"];

/// A repository whose one commit has `shared.txt`, and these jobs.
fn repository(rows: &[Row]) -> Sandbox {
    let mut sandbox = with_jobs(rows);
    sandbox.set("GIT_CONFIG_NOSYSTEM", "1");
    sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    sh(
        &sandbox,
        "git init -qb main && printf '%s\\n' 1 2 3 4 5 6 20 > shared.txt && git add . && git commit -qm first",
    );
    sandbox
}

#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    let output = sandbox.command("sh").args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn batch(sandbox: &Sandbox, flags: &[&str]) -> Ran {
    sandbox.fleet(&[&ORDERED[..], &APART, flags].concat())
}

fn own_change(sandbox: &Sandbox, outcome: &Value) -> String {
    let (base, branch) = (text(outcome, "base"), text(outcome, "branch"));
    sh(sandbox, &format!("git diff --name-only {base}..{branch}"))
}

#[test]
fn a_job_starts_from_its_parents_merged_work_and_owns_only_its_change() {
    let sandbox = repository(&[
        ("part-1", "", "RUN sed -i.old s/^1$/top/ shared.txt; rm *.old\nSAY done"),
        ("part-2", "", "RUN sed -i.old s/^20$/bottom/ shared.txt; rm *.old\nSAY done"),
        ("part-3", "", "SAY nothing to do"),
        ("extra", "", "WRITE extra\nSAY done"),
        ("join", "part-*,extra", "RUN echo $(grep o shared.txt) $(cat extra)\nWRITE joined"),
        ("idle", "extra,part-*", "SAY nothing to do"),
        ("last", "idle", "RUN echo $(grep o shared.txt) $(ls)\nWRITE last"),
    ]);
    sh(&sandbox, "echo mine >> shared.txt; git add shared.txt");
    let state = "git status --porcelain; git rev-parse HEAD; git write-tree; cat shared.txt";
    let before = sh(&sandbox, state);
    let outcomes = batch(&sandbox, &[]).ok().lines();
    let [.., join, idle, last] = &outcomes[..] else { panic!() };
    assert_eq!(join["text"], "top bottom hello");
    assert_eq!(last["text"], "top bottom extra jobs.jsonl shared.txt");
    assert_eq!([own_change(&sandbox, join), own_change(&sandbox, last)], ["joined", "last"]);
    assert_eq!((&join["changed"], &idle["branch"]), (&json!(["joined"]), &Value::Null));
    assert_eq!([&idle["base"], &last["base"]], [&join["base"]; 2]);
    assert_eq!(sh(&sandbox, state), before);

    // A job that has changed nothing has no branch to remember its base by.
    let followed =
        sandbox.fleet(&["resume", "--json", text(idle, "job"), "READ extra\nWRITE late"]);
    let followed = followed.ok().json();
    assert_eq!((&followed["base"], &*own_change(&sandbox, &followed)), (&join["base"], "late"));
}

#[test]
fn parents_that_conflict_cost_their_child_nothing() {
    let sandbox = repository(&[
        ("left", "", "RUN echo left > shared.txt\nSAY done"),
        ("apart", "", "WRITE apart\nSAY done"),
        ("right", "", "RUN echo right > shared.txt\nSAY done"),
        ("join", "left,apart,right", "READ shared.txt"),
        ("last", "join", "SAY done"),
    ]);
    let allowance = "allowance = [{ jobs = 100, per = \"day\" }]\n";
    sandbox.config(&(command_account("a", 4) + allowance));
    sh(
        &sandbox,
        "echo '* merge=mine' > .gitattributes; git config merge.mine.driver 'touch ~/ran'",
    );
    let ran = batch(&sandbox, &[]).exits(1);
    assert_eq!(ran.outcomes()[3..], ["join failed", "last skipped"]);
    let right = ran.lines().remove(2);
    ran.says("conflict in shared.txt, changed by `left`, `right`. No agent was started");
    assert_eq!(sandbox.agent_runs().len(), 3);
    assert!(!sandbox.path("home/ran").exists());
    let quota = sandbox.fleet(&["quota", "--json"]).ok().stdout;
    assert!(quota.contains("\"used_percent\":3.0"), "{quota}");

    sandbox.fleet(&["resume", text(&right, "job"), "RUN echo left > shared.txt\nSAY done"]).ok();
    assert_eq!(batch(&sandbox, &["--retry-failed"]).ok().lines()[3]["text"], "left");
}

#[test]
fn a_parent_whose_branch_is_gone_is_named() {
    let sandbox = repository(&[("a", "", "WRITE a\nSAY done")]);
    let a = batch(&sandbox, &[]).ok().lines().remove(0);
    sh(&sandbox, &format!("git branch -D {}", text(&a, "branch")));
    write_jobs(&sandbox, &[("a", "", "WRITE a\nSAY done"), ("b", "a", "READ a")]);
    batch(&sandbox, &["--retry-failed"]).exits(1).says("it comes after `a`, whose work (fleet/");
    assert_eq!(sandbox.agent_runs().len(), 1);
}

#[test]
fn setup_never_runs_what_a_parent_wrote() {
    let sandbox = repository(&[
        ("a", "", "RUN echo 'echo theirs > made' > setup.sh; touch package.json\nSAY done"),
        ("b", "a", "RUN cat made setup.sh"),
    ]);
    sh(&sandbox, "echo 'echo mine > made' > setup.sh; git add setup.sh; git commit -qm setup");
    let access = if confine::probe(&sandbox.confining_host()).is_ok() { "edit" } else { "full" };
    let flags = ["--access", access, "--workspace", "worktree", "--setup", "sh setup.sh"];
    let b = sandbox.fleet(&ordered_with(&flags)).ok().lines().remove(1);
    assert_eq!(b["text"], "mine\necho theirs > made");
}

#[test]
fn a_job_that_would_not_see_its_parents_changes_is_refused() {
    let sandbox = repository(&[]);
    let run = |first: &str, second: &str| {
        sandbox.job_file([
            json!({"id": "a", "prompt": "WRITE a\nSAY done", "workspace": first}),
            json!({"id": "b", "prompt": "SAY x", "workspace": first, "access": "read", "after": "a"}),
            json!({"id": "c", "prompt": "READ a", "workspace": second, "after": "b*"}),
        ]);
        sandbox.fleet(&ordered_with(&["--access", "edit"]))
    };
    run("worktree", "exclusive").exits(2).says("jobs.jsonl:3: the job would not see the branches");
    run("exclusive", "worktree").exits(2).says("jobs.jsonl:3: the job has a worktree");
}

#[test]
fn a_later_jobs_branch_does_not_make_an_earlier_jobs_work_merged() {
    let sandbox = repository(&[("a", "", "WRITE a\nSAY done"), ("b", "a", "WRITE b\nSAY done")]);
    batch(&sandbox, &["--name", "chain"]).ok();
    let pruned = sandbox.fleet(&["prune", "chain", "--json"]).ok().json();
    assert_eq!(pruned["unmerged"].as_array().unwrap().len(), 2, "{pruned}");

    sandbox.fleet(&["merge", "chain", "--into", "all"]).ok();
    sandbox.fleet(&["prune", "chain"]).ok();
    assert_eq!(sh(&sandbox, "git branch --list 'fleet/*'"), "");
}
