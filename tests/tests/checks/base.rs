//! A check that is at fault itself costs little or nothing.

use fleet_tests::batch::command_account;

use crate::{
    site::{Checks, Site},
    support::*,
};

#[test]
fn a_check_that_cannot_run_on_the_base_spends_nothing() {
    let site = Site::new();
    let prompts = ["WRITE a", "WRITE b", "WRITE c"];
    for (check, saying) in [
        ("no-such-program", "not found"),
        ("if true", "not a valid shell command"),
        ("if {{ id }}", "not a valid shell command"),
    ] {
        site.checked_batch(FULL, check, &prompts).exits(1).says(saying).says("Mend `--check`");
    }
    site.checked(FULL, "./a.txt", "SAY hello").fails("check", "cannot be executed");
    assert!(site.agent_runs().is_empty());
    assert_eq!(
        site.checked_batch(FULL, "true", &prompts).ok().outcomes(),
        ["0 ok", "1 ok", "2 ok"]
    );
}

#[test]
fn jobs_that_fail_just_as_the_base_does_halt_the_batch() {
    let site = Site::new();
    site.config(&command_account("one", 1));
    let flags = format!("{FULL} --repairs 0");
    let check = "echo no database after $$ tries; false";
    let halted = site.checked_batch(&flags, check, &["WRITE new"; 40]).exits(1);
    assert!(halted.says("just as the base does").lines().len() < 20);
}

#[test]
fn jobs_that_fail_in_their_own_way_do_not() {
    let site = Site::new();
    let flags = format!("{FULL} --repairs 0 -j 1");
    let ran = site.checked_batch(&flags, "ls; false", &["WRITE new"; 8]).exits(1);
    assert_eq!(ran.says("8 failed").lines().len(), 8);
}

#[test]
fn jobs_that_cannot_be_checked_halt_the_batch() {
    let site = Site::new();
    let halted =
        site.checked_batch(&format!("{FULL} -j 1"), "no-such-program {{ id }}", &["WRITE new"; 40]);
    assert!(halted.exits(1).says("could not be checked").lines().len() < 20);
}

#[test]
fn a_writing_batch_needs_worktrees() {
    let site = Site::new();
    let refused = site.checked_batch("--prefer one --access full", "true", &["WRITE new"]);
    refused.exits(2).says("--workspace worktree");
}
