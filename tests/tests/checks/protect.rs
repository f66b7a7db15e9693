//! Paths that a job must leave as they are.

use crate::{
    site::{Checks, Site},
    support::*,
};

fn site() -> Site {
    let site = Site::new();
    site.sh("mkdir -p tests app/tests && echo t > tests/t && echo t > app/tests/t && git add . && git commit -qm tests");
    site
}

#[test]
fn any_change_to_a_protected_path_fails_the_check() {
    let site = site();
    for (flags, task, file) in [
        ("--protect tests/**", "WRITE tests/t", "tests/t"),
        ("--protect tests/", "WRITE tests/new", "tests/new"),
        ("--protect ./tests", "RUN rm tests/t", "tests/t"),
        ("--protect tests", "RUN mv app/tests/t moved", "app/tests/t"),
        ("--protect *.lock,b.txt", "WRITE app/deps.lock", "app/deps.lock"),
        ("--protect tests/** --cwd app", "WRITE tests/t", "app/tests/t"),
        ("--protect a.txt --grant commit", "RUN chmod +x a.txt; git commit -qam mode", "a.txt"),
    ] {
        let outcome = site.checked(&format!("{FULL} --repairs 0 {flags}"), "true", task);
        assert_eq!(outcome.fails("check", file)["status"], "failed");
    }
    site.run_with(&format!("{FULL} --protect tests/**"), &[], "WRITE app/tests/t").ok();
}

#[test]
fn a_repair_can_put_it_back() {
    let site = site();
    let task =
        "RUN if [ -e tried ]; then echo t > tests/t; else echo cheat > tests/t; touch tried; fi";
    for flags in [FULL, "--prefer one --access full"] {
        let outcome = site.run_with(flags, &["--protect", "tests/**"], task).ok();
        assert_eq!(steps(&outcome), ["task", "repair"]);
    }
    assert!(site.prompts()[1].contains("> tests/t"), "{:#?}", site.prompts());
}

#[test]
fn in_the_persons_tree_it_holds_for_a_follow_up_and_not_against_their_own_changes() {
    let site = site();
    site.sh("echo theirs > tests/theirs");
    let flags = "--prefer one --access full --grant commit --protect tests/** --repairs 0";
    site.run_with(flags, &[], "WRITE new").ok();
    let cheat = site.run_with(flags, &[], "RUN echo cheat > tests/t; git commit -qm cheat tests/t");
    site.resume(&cheat.fails("check", "tests/t"), "", "SAY done").fails("check", "tests/t");
}

#[test]
fn what_could_not_be_enforced_is_refused() {
    Site::bare().refuses("--prefer one --access edit --protect tests", "needs a git repository");
    site().refuses("--prefer one --access edit --protect !tests", "no `!` or `..`");
}

#[test]
fn a_pattern_that_is_likely_a_slip_is_pointed_out() {
    let site = site();
    site.write("project/.env", "local\n");
    let flags = format!("{FULL} --protect test/**,*.lock,tests/** --copy ./.env,.evn");
    let outcome = site.run_with(&flags, &[], "READ .env").ok();
    assert_eq!(outcome["text"], "local");
    let notes = outcome["notes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it.to_string().contains("there is no"));
    assert_eq!(notes.count(), 2);
    outcome.notes("no `test` here").notes("no `.evn` here");
    site.checked_batch(&flags, "true", &["SAY hello"]).ok().says("no `test` here");
}
