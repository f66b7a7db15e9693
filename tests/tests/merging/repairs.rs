//! Work that cannot land goes back to its job.

use fleet_tests::{built, plan::Plan};
use serde_json::json;

use crate::support::{KEEP_BOTH, NOTHING_BAD, Project, RIVALS, evidence, results};

#[test]
fn conflicts_are_repaired_one_after_another_on_the_new_tip() {
    let project = Project::new();
    let scripts = ["a", "b", "c", "d"].map(|id| (id, format!("echo {id} >> shared; touch {id}")));
    let jobs = project
        .batch(&scripts.each_ref().map(|(id, script)| (*id, &**script)), &["--repairs", "1"]);
    let first = project.sh(&format!("git rev-parse fleet/{}", jobs[3]));
    project.repairs_with(KEEP_BOTH);

    let merge = project.merge(&[]).ok();
    assert_eq!(project.commits(), ["a", "b", "c", "d"]);
    assert_eq!(
        (project.sh("git show all:shared").as_str(), project.turns("repair")),
        ("first\na\nb\nc\nd", 3)
    );
    assert!(project.read("home/repair-prompt").contains("in conflict:\n\n> shared\n"));
    project.sh(&format!("git merge-base --is-ancestor {first} fleet/{}", jobs[3]));

    let repair = merge.json()["rows"][3]["repairs"][0].as_str().unwrap().to_owned();
    let outcome = &project.fleet(&["show", &repair, "--json"]).json()["outcome"];
    assert_eq!(outcome["base"], project.sh("git rev-parse all~1"));
    let patch = project.fleet(&["show", &jobs[3], "--diff"]).ok().stdout;
    let added = patch.lines().filter(|line| line.starts_with('+') && !line.starts_with("+++"));
    assert_eq!(Vec::from_iter(added), ["+d"]);
    assert_eq!(project.merge(&[]).ok().json()["added"], 0);
}

#[test]
fn a_repaired_row_lists_what_its_job_and_the_repair_changed() {
    let project = Project::new();
    project.repairs_with(KEEP_BOTH);
    let rows = [("a", "echo a >> shared"), ("b", "echo b >> shared; touch b")];
    project.start_batch(&rows, &["--into", "all"]).finish().ok();
    assert_eq!(project.turns("repair"), 1);
    let carried = project.start_batch(&rows, &["--into", "all"]).finish().ok().lines();
    assert_eq!(carried[1]["changed"], json!(["b", "shared"]));
}

#[test]
fn a_change_that_fails_only_beside_another_is_told_what_the_check_said() {
    let project = Project::new();
    let check = "if [ -e a ] && [ -e b ]; then echo RUN a and b clash; exit 1; fi";
    project.repairs_with("[ -e a ] && mv b c");
    project
        .start_batch(&[("a", "touch a"), ("b", "touch b")], &["--check", check, "--into", "all"])
        .finish()
        .ok();
    assert_eq!(project.sh("git diff --name-only main all"), "a\nc");
    assert!(project.read("home/repair-prompt").contains("\n> RUN a and b clash\n"));
}

#[test]
fn the_others_work_is_not_held_against_a_job_and_setup_never_runs_on_it() {
    let project = Project::new();
    let rows = [
        json!({"id": "a", "prompt": "Do it\necho a >> shared; touch theirs"}),
        json!({"id": "b", "prompt": "Do it\necho b >> shared", "protect": ["theirs"]}),
    ];
    project.repairs_with(KEEP_BOTH);
    project.start_rows(&rows, &["--setup", "[ ! -e theirs ]", "--into", "all"]).finish().ok();
    assert_eq!(project.commits(), ["a", "b"]);
}

#[test]
fn a_repair_that_changes_nothing_is_the_last_and_is_undone() {
    let project = Project::new();
    let jobs = project.batch(&[RIVALS[0], RIVALS[1], ("c", "touch c")], &[]);
    let tip = || project.sh(&format!("git rev-parse fleet/{}", jobs[1]));
    let (before, patch) = (tip(), project.fleet(&["show", &jobs[1], "--diff"]).stdout);

    let merge = project.merge(&[]).exits(1);
    assert_eq!(results(&merge), ["a landed", "b conflict", "c landed"]);
    assert_eq!(evidence(&merge, 1), "shared\n\n(It was not repaired: its repair changed nothing)");
    assert_eq!((tip(), project.fleet(&["show", &jobs[1], "--diff"]).stdout), (before, patch));
    project.merge(&[]).exits(1);
    assert_eq!(project.turns("repair"), 1);

    project.repairs_with(KEEP_BOTH);
    project.merge(&["--repairs", "3"]).ok();
    assert_eq!(project.sh("git show all:shared"), "first\na\nb");
}

#[test]
fn markers_never_land_and_repairs_are_bounded_over_all_runs() {
    let project = Project::new();
    project.batch(&RIVALS, &[]);
    project.repairs_with("echo more >> beside");
    for _ in 0..2 {
        assert_eq!(results(&project.merge(&[]).exits(1)), ["a landed", "b conflict"]);
        assert_eq!(project.turns("repair"), 2);
    }
    project.fleet(&["merge", "work", "--into", "other", "--repairs", "0"]).exits(1);
    assert_eq!(project.sh("git show all:shared other:shared"), "first\na\nfirst\na");
}

#[test]
fn a_failed_repair_is_reported_and_a_persons_follow_up_then_lands() {
    let project = Project::new();
    let jobs = project.batch(&RIVALS, &["--check", NOTHING_BAD]);
    project.repairs_with(&format!("{KEEP_BOTH}; echo more >> bad"));
    let merge = project.merge(&[]).exits(1);
    assert_eq!(results(&merge), ["a landed", "b conflict"]);
    assert!(evidence(&merge, 1).contains("is `failed`"), "{merge:?}");
    assert_eq!(project.turns("repair"), 2, "its own check's repairs come out of the same number");

    project.follow_up(&jobs[1], "rm bad").ok();
    project.merge(&[]).ok();
    assert_eq!(project.sh("git show all:shared"), "first\na\nb");
}

#[test]
fn a_person_can_resolve_a_conflict_on_the_jobs_branch() {
    let project = Project::new();
    let jobs = project.batch(&RIVALS, &[]);
    project.sh(&format!("git switch -q fleet/{}", jobs[1]));
    let merge = project.merge(&[]).exits(1);
    assert!(evidence(&merge, 1).contains("is checked out"), "{merge:?}");
    project.sh("git merge -q all; echo both > shared; git commit -qam resolve");
    project.merge(&[]).ok();
    assert_eq!((project.sh("git show all:shared").as_str(), project.turns("repair")), ("both", 0));
}

#[test]
fn a_repair_that_gets_no_quota_leaves_the_work_as_it_was_and_costs_none_of_its_number() {
    let project = Project::new();
    let jobs = project.batch(&RIVALS, &["--repairs", "1"]);
    let tip = || project.sh(&format!("git rev-parse fleet/{}", jobs[1]));
    let before = tip();
    project.repairs_with("echo 'usage limit reached' >&2; exit 75");
    let merge = project.merge(&["--wait", "0s"]).exits(75);
    assert_eq!((results(&merge), tip()), (vec!["a landed".into(), "b conflict".into()], before));

    project.repairs_with(KEEP_BOTH);
    project.fleet(&["quota", "--lift"]).ok();
    project.merge(&[]).ok();
}

/// Two rivals on an account that counts tokens, and that answers a repair with `ok` alone.
fn counted_rivals(flags: &[&str]) -> (Project, Plan) {
    let project = Project::new();
    project.install("fleet", built("fleet"));
    let claude = Plan::install(&project, "claude", "claude");
    project.config("[accounts.claude]\n");
    let rows = RIVALS.map(|(id, script)| json!({"id": id, "prompt": format!("RUN {script}")}));
    project.start_rows(&rows, flags).finish();
    (project, claude)
}

#[test]
fn a_repair_is_in_the_jobs_conversation_and_has_what_is_left_of_its_budget() {
    let (project, _claude) = counted_rivals(&["--budget", "1m"]);
    let row = project.merge(&[]).exits(1).json()["rows"][1].clone();
    let show =
        |job: &serde_json::Value| project.fleet(&["show", job.as_str().unwrap(), "--json"]).json();
    let (first, repair) = (show(&row["job"]), show(&row["repairs"][0]));
    assert!(first["outcome"]["conversation"].is_string());
    assert_eq!(repair["outcome"]["conversation"], first["outcome"]["conversation"]);
    let left: u64 =
        repair["options"]["budget"].as_str().unwrap().trim_end_matches(" tokens").parse().unwrap();
    assert!((900_000..1_000_000).contains(&left), "{left}");
    let usage = project.fleet(&["usage", "--by", "batch", "--json"]).json();
    assert_eq!((usage.as_array().unwrap().len(), &usage[0]["attempts"]), (1, &json!(3)));
}

#[test]
fn a_spent_batch_budget_pays_for_no_repair() {
    let (project, _claude) = counted_rivals(&["--batch-budget", "1m"]);
    project.store().execute("UPDATE attempts SET weighted = 500000", []).unwrap();
    let merge = project.merge(&[]).exits(1);
    assert!(evidence(&merge, 1).contains("the batch has spent its budget"), "{merge:?}");
    assert_eq!(project.fleet(&["jobs", "--json"]).json().as_array().unwrap().len(), 2);
}
