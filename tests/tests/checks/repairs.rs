//! What follows a check that fails.

use fleet_tests::{batch::command_account, eventually};
use serde_json::json;

use crate::{
    site::{Checks, Site},
    support::*,
};

#[test]
fn work_that_passes_is_ok_at_once() {
    let site = Site::new();
    let outcome = site.checked(FULL, &has_lines(1), ADD_A_LINE).ok();
    assert_eq!(outcome["check"], json!({"passed": true, "exit": 0, "output": "only 1", "runs": 1}));
    assert_eq!(steps(&outcome), ["task"]);
}

#[test]
fn a_failure_goes_back_with_its_output_until_it_passes() {
    let site = Site::new();
    let outcome = site.checked(FULL, &has_lines(3), ADD_A_LINE).ok().changed(&["lines"]);
    assert_eq!(steps(&outcome), ["task", "repair", "repair"]);
    assert_eq!(outcome["check"]["runs"], 3);
    assert!(site.prompts()[2].contains("> only 2"), "{:#?}", site.prompts());
}

#[test]
fn a_job_that_never_passes_fails_and_keeps_its_branch() {
    let site = Site::new();
    let outcome = site
        .checked(&format!("{FULL} --repairs 1"), &has_lines(9), ADD_A_LINE)
        .fails("check", "exit code 1");
    assert_eq!(
        (&outcome["status"], &outcome["check"]["passed"]),
        (&json!("failed"), &json!(false))
    );
    assert_eq!(steps(&outcome), ["task", "repair"]);
    assert_eq!(site.committed(&outcome), "lines");
}

#[test]
fn a_repair_that_changes_nothing_is_the_last() {
    let site = Site::new();
    let outcome = site.checked(&format!("{FULL} --repairs 5"), "false", "WRITE new");
    assert_eq!(steps(&outcome.fails("check", "")), ["task", "repair"]);
    let reader = site.checked("--prefer one --access full --repairs 5", "false", "SAY the same");
    assert_eq!(steps(&reader), ["task", "repair"]);
}

#[test]
fn a_repair_is_in_the_same_conversation_and_an_escalation_in_a_new_one() {
    let site = Site::new();
    let flags = "--prefer claude --access full --workspace worktree --model haiku --escalate opus --escalate-effort high --repairs 1";
    let outcome = site.checked(flags, &has_lines(2), ADD_A_LINE).ok();
    assert_eq!(steps(&outcome), ["task", "repair", "escalation"]);
    assert!(outcome.get_str("model").contains("opus"), "{outcome:#}");

    let conversations = std::fs::read_dir(site.claude.home()).unwrap().flatten();
    let conversations = conversations.filter(|file| file.file_name().len() == 32);
    let mut texts =
        Vec::from_iter(conversations.map(|file| std::fs::read_to_string(file.path()).unwrap()));
    texts.sort_by_key(|text| text.contains("taking over"));
    let [first, second] = &texts[..] else { panic!("{texts:#?}") };
    assert!(first.lines().nth(1).unwrap().contains("only 1"), "{first}");
    assert!(second.contains("taking over") && second.contains("only 1"), "{second}");
    let starts = site.claude.starts();
    assert!(starts.iter().any(|it| it.contains("opus") && it.contains("high")), "{starts:#?}");
}

#[test]
fn an_escalation_needs_something_to_fail() {
    Site::new().refuses("--prefer claude --escalate opus", "`check` or a `review`");
}

#[test]
fn a_spent_budget_pays_for_no_repair() {
    let site = Site::new();
    let flags = "--prefer claude --access full --workspace worktree --budget 1";
    let outcome = site.checked(flags, "false", "SAY done").fails("budget", "");
    assert_eq!(steps(&outcome), ["task"]);
}

#[test]
fn a_check_that_cannot_tell_costs_no_repair() {
    let site = Site::new();
    for (check, saying) in [
        ("[ ! -e new ] || no-such-program", "not found"),
        ("[ ! -e new ] || ./new", "cannot be executed"),
    ] {
        let outcome = site.checked(FULL, check, "WRITE new\nSAY done").fails("check", saying);
        assert_eq!(
            (&outcome["status"], &outcome["check"]["passed"]),
            (&json!("incomplete"), &json!(null))
        );
        assert_eq!((steps(&outcome), outcome.get_str("text")), (vec!["task"], "done"));
    }
    let slow =
        site.checked(&format!("{FULL} --timeout 5s"), "[ ! -e new ] || sleep 600", "WRITE new");
    assert_eq!(slow.fails("check", "timeout")["status"], "incomplete");
}

#[test]
fn a_check_holds_no_slot_and_no_more_run_than_there_are_cores() {
    let site = Site::new();
    site.config(&command_account("one", 1));
    let cores = std::thread::available_parallelism().unwrap().get();
    let check = "[ -e new ] || exit 0; echo >> ~/began; until [ -e ~/go ]; do sleep 0.05; done";
    let running = site.start_checked(FULL, check, &vec!["WRITE new"; cores + 3]);
    site.until_started(cores + 3);
    eventually("each core has a check", || site.read("home/began").len() >= cores);
    assert_eq!(site.read("home/began").len(), cores);
    site.write("home/go", "");
    assert_eq!(running.finish().ok().lines().len(), cores + 3);
}

#[test]
fn a_follow_up_goes_through_the_check_and_counts_for_its_row() {
    let site = Site::new();
    let flags = format!("{FULL} --repairs 0 --name rows");
    let first = site.checked_batch(&flags, "[ -e new ]", &["SAY no"]).exits(1).lines().remove(0);
    site.resume(&first, "", "SAY still no").fails("check", "");
    let last = site.resume(&first, "", "WRITE new").ok();
    let waited = site.fleet(&["wait", "rows"]).ok();
    assert_eq!(
        (waited.outcomes(), &waited.lines()[0]["job"]),
        (vec!["0 ok".to_owned()], &last["job"])
    );
    let retried = site.checked_batch(&format!("{flags} --retry-failed"), "[ -e new ]", &["SAY no"]);
    assert_eq!(
        (retried.ok().outcomes(), site.agent_runs().len()),
        (vec!["0 ok earlier".to_owned()], 3)
    );
}
