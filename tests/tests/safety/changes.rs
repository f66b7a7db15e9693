//! The list of changed files.

use crate::site::{Checks, Site};

#[test]
fn it_has_what_the_job_changed_and_not_what_was_dirty() {
    let site = Site::new();
    site.sh("mkdir sub; touch sub/mine; echo x > a.txt");
    let work = r#"RUN mv ../b.txt ../-b; touch 'two words' "$(printf 'a\nb')" 'é*"'"#;
    let changed = ["-b", "b.txt", "sub/a\nb", "sub/two words", "sub/é*\""];
    site.job("one --access edit -C sub", work).ok().changed(&changed);
    site.job("codex --access edit", "SAY nothing").ok().changed(&[]);
    assert!(site.job("one", "SAY nothing").ok().get("changed").is_none());
}

#[test]
fn it_includes_what_the_job_committed() {
    let work = "WRITE new\nRUN git add . && git commit -qm x\nWRITE a.txt";
    Site::new().job("one --access full --grant commit", work).ok().changed(&["a.txt", "new"]);
}

#[test]
fn with_no_git_it_has_what_the_editing_tools_named() {
    let site = Site::bare();
    let prompt = format!("WRITE {}", site.path("project/new").display());
    site.job("claude --access edit", &prompt).ok().changed(&["new"]);
}

#[test]
fn it_spans_failed_attempts_and_a_move_to_another_vendor() {
    let site = Site::new();
    site.job("one --access edit --retries 0", "WRITE a.txt\nFAIL crash").changed(&["a.txt"]);

    let first_time_only = "RUN test -e first && touch second || { touch first; kill $PPID; }";
    site.job("one --access edit", first_time_only).ok().changed(&["first", "second"]);

    let moved = site.job("claude,two --access edit", "WRITE b.txt\nFAIL limit").changed(&["b.txt"]);
    assert_eq!(moved["attempts"][1]["account"], "two");
    let told = site.agent_runs().pop().unwrap();
    assert!(told.get_str("prompt").contains("Files changed so far: b.txt"), "{told}");
}

#[test]
fn it_survives_the_death_of_fleet() {
    for workspace in ["exclusive", "worktree"] {
        let site = Site::new();
        let once = "RUN test -e first || { touch first; git config planted.it yes; }";
        let held = site.hold("gate", &format!("one --access full --workspace {workspace}"), once);
        held.running.kill();
        site.write("gate", "");
        let outcome = site.fleet(&["resume", "--json", "--last"]).json();
        let outcome = outcome.ok().changed(&["first"]);
        if workspace == "exclusive" {
            outcome.notes("git's config changed");
        } else {
            assert_eq!(
                site.sh(&format!("git diff --name-only main {}", outcome.get_str("branch"))),
                "first"
            );
        }
    }
}
