//! A job runs again when a parent does, and only then.

use fleet_tests::cli::Ran;
use rustix::process::Signal;

use crate::*;

const CHAIN: [Row; 4] =
    [("a", "", "SAY one"), ("b", "a", FRAGILE), ("c", "b", "RECALL"), ("d", "c", "SAY four")];

/// A finished batch in which `b` has failed.
fn broken_chain() -> (Sandbox, Ran) {
    let sandbox = with_jobs(&CHAIN);
    let ran = sandbox.fleet(&ordered_with(&["--retries", "0"])).exits(1);
    assert_eq!(ran.outcomes(), ["a ok", "b failed", "c skipped", "d skipped"]);
    (sandbox, ran)
}

#[test]
fn retrying_a_parent_runs_those_that_were_skipped() {
    let (sandbox, _) = broken_chain();
    let retry = ordered_with(&["--retry-failed", "--retries", "0"]);
    let again = sandbox.fleet(&retry).exits(1).outcomes();
    assert_eq!(again, ["a ok earlier", "b failed", "c skipped", "d skipped"]);
    sandbox.write("project/mended", "at last");
    let ran = sandbox.fleet(&retry).ok();
    assert_eq!(ran.outcomes(), ["a ok earlier", "b ok", "c ok", "d ok"]);
    assert!(text(&ran.lines()[2], "text").ends_with("Job `b`:\n> at last"));
}

#[test]
fn a_follow_up_that_makes_a_parent_ok_reopens_the_batch() {
    let (sandbox, ran) = broken_chain();
    let followed = sandbox.fleet(&["resume", text(&ran.lines()[1], "job"), "SAY by hand"]).ok();
    followed.says("running its batch again goes on with the 2 skipped jobs after it");
    let ran = sandbox.fleet(&ORDERED).ok();
    assert_eq!(ran.outcomes(), ["a ok earlier", "b ok earlier", "c ok", "d ok"]);
    assert!(text(&ran.lines()[2], "text").ends_with("Job `b`:\n> by hand"));
}

#[test]
fn a_skipped_job_can_be_resumed_only_once_its_parents_are_ok() {
    let (sandbox, ran) = broken_chain();
    let [b, c] = [1, 2].map(|row| text(&ran.lines()[row], "job").to_owned());
    sandbox.fleet(&["resume", &c]).exits(2).says(&format!("after `b` (job {b}), which is not ok"));
    sandbox.fleet(&["resume", &c, "SAY anyway"]).exits(2).says("has not begun");
    sandbox.write("project/mended", "at last");
    sandbox.fleet(&["resume", &b]).ok();
    assert!(sandbox.fleet(&["resume", &c]).ok().stdout.ends_with("> at last\n"));
    let outcomes = sandbox.fleet(&ORDERED).ok().outcomes();
    assert_eq!(outcomes, ["a ok earlier", "b ok earlier", "c ok earlier", "d ok"]);
}

#[test]
fn a_parent_that_waits_for_quota_leaves_its_children_for_later() {
    let sandbox = with_jobs(&[("a", "", "SAY one"), ("b", "a", "SAY two")]);
    let limit = sandbox.write("home/a.limit", "resets in 9h");
    let ran = sandbox.fleet(&ORDERED).exits(75).says("1 waiting, 1 not started");
    assert_eq!(ran.outcomes(), ["a waiting"]);
    std::fs::remove_file(limit).unwrap();
    sandbox.config(&command_account("b", 1));
    assert_eq!(sandbox.fleet(&ORDERED).ok().says("continu").outcomes(), ["a ok", "b ok"]);
}

#[test]
fn a_stop_or_a_kill_loses_nothing_and_repeats_nothing() {
    for signal in [Signal::TERM, Signal::KILL] {
        let held = "AWAIT go\nRECALL";
        let sandbox = with_jobs(&[("a", "", "SAY one"), ("b", "a", held), ("c", "b", "SAY three")]);
        let running = sandbox.start_fleet(&ORDERED);
        sandbox.until_started(2);
        running.signal(signal);
        assert!(!running.finish().stdout.contains("skipped"));

        sandbox.write("project/go", "");
        let ran = sandbox.fleet(&ORDERED).ok();
        assert_eq!(ran.outcomes(), ["a ok earlier", "b ok", "c ok"]);
        assert_eq!(text(&ran.lines()[1], "text").matches("Job `a`:\n> one").count(), 1);
        assert_eq!(sandbox.agent_runs().len(), 4);
    }
}

#[test]
fn a_finished_job_is_repeated_only_if_its_parents_are_others() {
    let mut rows = vec![
        ("part-1", "", "SAY one"),
        ("sum", "part-1", "RECALL"),
        ("last", "sum", "SAY last"),
        ("other", "", "SAY other"),
    ];
    let sandbox = with_jobs(&rows);
    sandbox.fleet(&ORDERED).ok();
    let run = |rows: &[Row]| {
        write_jobs(&sandbox, rows);
        let outcomes = sandbox.fleet(&ordered_with(&["--retry-failed"])).ok().outcomes();
        Vec::from_iter(outcomes.into_iter().filter(|outcome| !outcome.ends_with("earlier")))
    };
    rows[1].1 = "part-*";
    assert_eq!(run(&rows), [""; 0]);
    rows[0].2 = "SAY edited";
    assert_eq!(run(&rows), ["part-1 ok", "sum ok", "last ok"]);
    rows.push(("part-2", "", "SAY two"));
    assert_eq!(run(&rows), ["sum ok", "last ok", "part-2 ok"]);
    (rows[1].1, rows[2].1) = ("", "");
    assert_eq!(run(&rows), ["sum ok", "last ok"]);
    assert_eq!(run(&rows), [""; 0]);
}

#[test]
fn a_plan_counts_those_that_would_be_skipped_again() {
    let sandbox =
        with_jobs(&[("a", "", FRAGILE), ("b", "a", "x"), ("c", "b", "x"), ("d", "", "x")]);
    sandbox.fleet(&ordered_with(&["--retries", "0", "--halt", "1", "-j", "1"])).exits(1);
    let plan = sandbox.fleet(&ordered_with(&["--plan"])).ok().stdout;
    assert!(plan.starts_with("4 jobs: 1 done already, 2 would be skipped, 1 fit now"), "{plan}");
    let outcomes = sandbox.fleet(&ORDERED).exits(1).outcomes();
    assert_eq!(outcomes, ["a failed earlier", "b skipped", "c skipped", "d ok"]);
}

#[test]
fn a_follow_up_or_a_fork_in_a_new_conversation_has_the_parents_answers() {
    let sandbox = with_jobs(&[("a", "", "SAY marmalade"), ("b", "a", "SAY two")]);
    let ran = sandbox.fleet(&ORDERED).ok();
    let child = text(&ran.lines()[1], "job").to_owned();
    for flags in [&["--fork"][..], &[]] {
        let prompt = sandbox.fleet(&[&["resume", &child, "RECALL"], flags].concat()).ok().stdout;
        assert_eq!(prompt.matches("> marmalade").count(), 1, "{prompt}");
    }
}
