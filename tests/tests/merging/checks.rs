//! The branch moves only to a commit that passes, and only a job that is at fault is blamed.

use crate::support::{NOTHING_BAD, Project, evidence, results};

#[test]
fn bisecting_finds_the_bad_changes_in_few_checks() {
    let project = Project::new();
    let name = |n: usize| if [5, 17].contains(&n) { format!("bad{n}") } else { format!("good{n}") };
    let rows = Vec::from_iter((0..32).map(|n| (name(n), format!("touch {}", name(n)))));
    project.batch(&Vec::from_iter(rows.iter().map(|(id, script)| (&**id, &**script))), &[]);

    let merge = project.merge(&["--check", NOTHING_BAD, "--repairs", "0"]).exits(1);
    let mut left_out = results(&merge);
    left_out.retain(|row| !row.ends_with("landed"));
    assert_eq!(left_out, ["bad5 check", "bad17 check"]);
    assert_eq!((evidence(&merge, 5), project.commits().len()), ("bad5".to_owned(), 30));
    assert!(merge.json()["checks"].as_u64() <= Some(18), "{merge:?}");
    for tip in project.sh("git reflog --format=%H all").lines() {
        assert!(!project.sh(&format!("git ls-tree {tip}")).contains("bad"));
    }
}

#[test]
fn the_batchs_check_is_the_default_unless_it_has_values() {
    let project = Project::new();
    let not_both = "! { [ -e a ] && [ -e b ]; }";
    project.batch(&[("a", "touch a"), ("b", "touch b")], &["--check", not_both, "--repairs", "0"]);
    let merge = project.merge(&[]).exits(1);
    assert_eq!(results(&merge), ["a landed", "b check"]);
    assert_eq!((project.turns("repair"), &merge.json()["check"]), (0, &not_both.into()));
    project.merge(&["--check", ""]).ok();

    let batch =
        ["batch", "-", "-t", "touch {{ line }}", "--check", "[ -e {{ line }} ]", "--into", "more"];
    let ran = project.fleet_with_input(&[&batch[..], &crate::support::APART].concat(), "c\n");
    ran.ok().says("will not be checked").says("1 landed; 0 checks");

    let quiet = [&batch[..], &crate::support::APART, &["--quiet", "--name", "quiet"]].concat();
    project.fleet_with_input(&quiet, "d\n").ok().says("but not more as a whole");
    let report = project.fleet(&["report", "quiet"]).ok().stdout;
    assert!(report.contains("`more`, which was not checked as a whole"), "{report}");
}

#[test]
fn a_check_that_is_at_fault_blames_nobody() {
    let project = Project::new();
    project.batch(&[("a", "touch a"), ("b", "touch b")], &[]);
    for (check, how) in
        [("echo broken; false", "the check fails on"), ("no-such-program", "cannot tell")]
    {
        let merge = project.merge(&["--check", check]).exits(1).says(how).says("Mend `--check`");
        assert_eq!(results(&merge), ["a undecided", "b undecided"]);
    }
    assert_eq!((project.sh("git branch --list all").as_str(), project.turns("repair")), ("", 0));
    // It may fail on the base, if the whole passes.
    project.merge(&["--check", "[ -e a ] && [ -e b ]"]).ok();
}

#[test]
fn a_change_with_which_the_check_cannot_tell_is_left_out_and_not_repaired() {
    let project = Project::new();
    project.sh("echo true > check; chmod +x check; git add check; git commit -qm check");
    project.batch(&[("a", "rm check"), ("b", "touch b")], &[]);
    let merge = project.merge(&["--check", "./check"]).exits(1);
    assert_eq!(results(&merge), ["a undecided", "b landed"]);
    assert_eq!(project.turns("repair"), 0);
}

#[test]
fn a_change_that_needs_a_later_one_lands_without_a_repair() {
    let project = Project::new();
    project.batch(&[("user", "touch user"), ("bad", "touch bad"), ("lib", "touch lib")], &[]);
    let check = format!("{NOTHING_BAD} && {{ [ ! -e user ] || [ -e lib ]; }}");
    project.repairs_with("rm bad; touch good");
    project.merge(&["--check", &check]).ok();
    assert_eq!(project.commits(), ["lib", "user", "bad"]);
    assert_eq!(project.turns("repair"), 1);
}

#[test]
fn a_merges_check_takes_a_core_and_waits_for_one() {
    let project = Project::new();
    project.batch(&[("a", "touch a")], &[]);
    let other = [&["batch", "-", "--name", "other"], &crate::support::APART[..]].concat();
    project.fleet_with_input(&other, "touch b\n").ok();
    let first = project.start_merge(&["--check", &project.gate("check")]);
    project.until_at("check");

    // As if its fleet had a check on every other core too.
    let store = project.store();
    let sql = "INSERT INTO locks SELECT ?, job, holder FROM locks WHERE name = 'core 0'";
    for core in 1..=std::thread::available_parallelism().unwrap().get() {
        assert_eq!(store.execute(sql, [format!("core {core}")]).unwrap(), 1);
    }
    let second = project.start_fleet(&["merge", "other", "--into", "more", "--check", "true"]);
    second.until_it_says("waiting for a core");
    project.open("check");
    first.finish().ok();
    second.finish().ok();
}
