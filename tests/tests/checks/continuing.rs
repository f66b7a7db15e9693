//! Checked jobs that are killed, stopped or given another check. No paid step is repeated.

use fleet_tests::eventually;

use crate::{
    site::{Checks, Site},
    support::*,
};

/// It hangs on a job's work until the file `~/go` exists.
const HELD: &str =
    "[ -e new ] || exit 0; touch ~/began; until [ -e ~/go ]; do sleep 0.05; done; grep -q done";
const TASK: &str = "WRITE new\nSAY done";

#[test]
fn a_kill_during_the_check_repeats_only_the_check() {
    let site = Site::new();
    let running = site.start_checked(FULL, HELD, &[TASK]);
    eventually("the check has begun", || site.path("home/began").exists());
    running.kill();
    site.write("home/go", "");
    let outcome = site.checked_batch(FULL, HELD, &[TASK]).ok().lines().remove(0);
    assert_eq!((outcome.get_str("text"), site.agent_runs().len()), ("done", 1));
    assert_eq!(site.committed(&outcome), "new");
}

#[test]
fn a_stop_ends_the_check_and_keeps_the_answer() {
    let site = Site::new();
    let flags = format!("{FULL} --name held");
    let running = site.start_checked(&flags, HELD, &[TASK]);
    eventually("the check has begun", || site.path("home/began").exists());
    site.fleet(&["stop", "held"]).ok();
    assert_eq!(running.finish().outcomes(), ["0 stopped"]);
    site.write("home/go", "");
    assert_eq!(site.checked_batch(&flags, HELD, &[TASK]).ok().outcomes(), ["0 ok"]);
    assert_eq!(site.agent_runs().len(), 1);
}

#[test]
fn a_kill_during_a_repair_goes_on_with_that_repair() {
    let site = Site::new();
    let task =
        format!("{ADD_A_LINE}; [ $(wc -l < lines) != 2 ] || {{ touch ~/began; sleep 600; }}");
    let flags = format!("{FULL} --repairs 1");
    let running = site.start_checked(&flags, &has_lines(9), &[&task]);
    eventually("the repair has begun", || site.path("home/began").exists());
    running.kill();
    let outcome = site.checked_batch(&flags, &has_lines(9), &[&task]).exits(1).lines().remove(0);
    assert_eq!((steps(&outcome), site.agent_runs().len()), (vec!["task", "repair"], 3));
}

#[test]
fn another_check_tries_the_kept_jobs_without_their_agents() {
    let site = Site::new();
    let (flags, prompts) =
        (format!("{FULL} --repairs 1"), ["WRITE left\nSAY l", "WRITE right\nSAY r"]);
    let judged = |check| site.checked_batch(&flags, check, &prompts);
    assert_eq!(judged("[ -e left ]").outcomes(), ["0 ok", "1 failed"]);
    assert_eq!(site.agent_runs().len(), 3);
    let second = judged("[ -e right ] && grep -q r");
    assert_eq!(second.outcomes(), ["0 failed", "1 ok"]);
    assert_eq!((second.lines()[0].get_str("text"), site.agent_runs().len()), ("l", 3));

    // Only when asked does the agent get to mend it.
    let retried = site.checked_batch(
        &format!("{flags} --retry-failed"),
        "[ -e right ] && grep -q r",
        &prompts,
    );
    assert_eq!(retried.outcomes(), ["0 failed", "1 ok earlier"]);
    assert_eq!(steps(&retried.lines()[0]), ["task", "repair"]);
}

#[test]
fn a_first_check_is_tried_on_jobs_that_had_none() {
    let site = Site::new();
    let prompts = ["WRITE left", "WRITE right"];
    site.checked_batch(FULL, "", &prompts).ok();
    assert_eq!(site.checked_batch(FULL, "[ -e left ]", &prompts).outcomes(), ["0 ok", "1 failed"]);
    assert_eq!(site.agent_runs().len(), 2);
}

#[test]
fn a_batch_that_has_been_merged_is_not_paid_for_again_and_outlasts_a_collection() {
    let site = Site::new();
    let flags = format!("{FULL} --into all");
    let project = site.project();
    let check =
        format!("[ ! -e left -o ! -e right ] || git -C {} gc -q --prune=now", project.display());
    let run = || site.checked_batch(&flags, &check, &["WRITE left", "WRITE right"]).ok();
    assert_eq!(run().outcomes(), ["0 ok", "1 ok"]);
    assert_eq!(run().says("2 landed").outcomes(), ["0 ok earlier", "1 ok earlier"]);
    assert_eq!(
        site.sh("git diff --name-only main all; git for-each-ref 'refs/fleet/*/b-*'"),
        "left\nright"
    );
}
