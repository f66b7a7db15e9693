//! What fails a job that is alone in its tree, and what does not.

use std::os::unix::fs::PermissionsExt;

use fleet_tests::eventually;

use crate::site::{Checks, Site};

#[test]
fn a_reader_that_changes_files_fails_and_the_tree_is_left() {
    let site = Site::new();
    let outcome = site.job("one", "WRITE a.txt\nRUN rm b.txt; mkdir d; touch d/new");
    let outcome = outcome.fails("guard", "a.txt, b.txt, d/new");
    assert_eq!(outcome["status"], "failed");
    assert_eq!(site.sh("git status -s"), "M a.txt\n D b.txt\n?? d/");
    assert_eq!(site.agent_runs().len(), 1, "a breach is not retried");
    site.job("cursor", "WRITE c.txt").fails("guard", "a `read` job changed c.txt");
}

#[test]
fn dirty_files_are_compared_by_content() {
    let site = Site::new();
    site.sh("echo x > a.txt; echo y > new");
    site.job("one", "RUN echo x > a.txt; touch new b.txt").ok();
    // fleet remembers the hash only of a file that is some seconds old.
    let written = site.path("project/new").metadata().unwrap().modified().unwrap();
    eventually("the file is old", || written.elapsed().is_ok_and(|age| age.as_secs() >= 3));
    let same_size_and_time = "RUN touch -r new ../t; echo z > new; touch -r ../t new";
    site.job("one", same_size_and_time).fails("guard", "new").changed(&["new"]);
    site.job("one", "RUN echo a > a.txt").fails("guard", "a.txt");
    site.job("one", "RUN chmod +x new").fails("guard", "new");
}

#[test]
fn a_repository_with_no_commit_is_guarded() {
    let site = Site::bare();
    site.sh("git init -q; touch old");
    site.job("one", "READ old").ok();
    site.job("one", "WRITE new").fails("guard", "new").changed(&["new"]);
    site.job("one --access full", "RUN git add . && git commit -qm x").fails("guard", "commit");
}

#[test]
fn submodules_and_linked_worktrees_are_guarded() {
    let site = Site::new();
    site.sh(
        "git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib \
             && git commit -qm lib && git worktree add -q ../linked && echo dirty > lib/a.txt",
    );
    site.job("one", "READ lib/a.txt").ok();
    site.job("one", "WRITE lib/a.txt").fails("guard", "lib/a.txt");
    site.job("one --access full", "RUN git -C lib commit -qam x").fails("guard", "commit");
    site.job("one -C ../linked", "WRITE b.txt").fails("guard", "b.txt");
    let hook = "RUN touch ../project/.git/hooks/pre-push";
    site.job("one -C ../linked --access full", hook).fails("guard", "hooks/pre-push");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let outcome = Site::new().job("one", r#"RUN touch "$(printf 'x\033[2J')""#);
    outcome.fails("guard", r#""x\u{1b}[2J""#).changed(&["x\x1b[2J"]);
}

#[test]
fn moving_head_needs_a_grant() {
    let site = Site::new();
    let moves = [
        "git commit -q --allow-empty -m x",
        "git commit -q --allow-empty -m x && git reset -q HEAD~",
        "git reset -q --hard",
        "git checkout -q -B other && git checkout -q main",
        "echo x >> a.txt && git stash -q",
    ];
    for command in moves.map(|command| format!("RUN {command}")) {
        site.job("one --access full", &command).fails("guard", "--grant commit");
        site.job("one --access full --grant commit", &command).ok();
    }
    site.job("one --grant commit", "RUN git commit -q --allow-empty -m x")
        .fails("guard", "may not");
    site.job("claude --access full", "RUN git commit -q --allow-empty -m x")
        .fails("guard", "commit");
}

#[test]
fn no_grant_covers_hooks_or_config() {
    let site = Site::new();
    let changes = [
        ("touch .git/hooks/pre-commit", "hooks/pre-commit"),
        ("git config alias.x '!true'", "config"),
        ("git config --global core.pager cat", "config"),
        ("echo secret >> .git/info/exclude", "info/exclude"),
    ];
    for (command, what) in changes {
        site.job("one --access full --grant push", &format!("RUN {command}")).fails("guard", what);
    }
    site.job("one", "SAY they were there before").ok();
}

#[test]
fn ignored_files_and_folders_with_no_git_are_not_covered() {
    let site = Site::new();
    site.sh("echo build > .gitignore");
    site.job("one", "WRITE build\nWRITE ../outside").ok();
    Site::bare().job("one", "WRITE anything").ok();
}

#[test]
fn git_runs_only_as_often_as_it_must() {
    let site = Site::new();
    let real = site.sh("command -v git");
    let log = site.path("git.log");
    let spy =
        site.write("bin/git", format!("#!/bin/sh\necho \"$*\" >> {log:?}\nexec {real} \"$@\""));
    std::fs::set_permissions(spy, PermissionsExt::from_mode(0o755)).unwrap();
    let calls = |how: &str| {
        site.write("git.log", "");
        site.job(how, "READ a.txt").ok();
        let log = site.read("git.log");
        (log.matches(" status ").count(), log.lines().count())
    };
    assert_eq!(calls("claude"), (0, 0));
    assert_eq!(calls("cursor"), (1, 2));
    assert_eq!(calls("one"), (2, 4));
}

#[test]
fn logins_and_the_store_are_denied_to_tools() {
    let site = Site::new();
    site.cursor.behave(&[]);
    let secrets = [
        site.write("home/.claude/.credentials.json", "marzipan"),
        site.write("home/.codex/auth.json", "marzipan"),
    ];
    site.job("one", "hello").ok();
    let store = site.sh("ls -d ../state/*/holders").replace("../", "").replace("holders", "probe");
    for file in secrets.into_iter().chain([site.write(store, "marzipan")]) {
        for vendor in ["claude", "cursor"] {
            let outcome =
                site.job(&format!("{vendor} --access full"), &format!("READ {}", file.display()));
            assert!(!outcome.fails("blocked", "refused").to_string().contains("marzipan"));
        }
    }
}

#[test]
fn fleets_own_output_is_no_change() {
    let site = Site::new();
    site.write("jobs.txt", "RUN true\nRUN true\nRUN true\n");
    let batch = "fleet batch ../jobs.txt --fresh -j 1 --prefer one";
    site.sh(&format!("{batch} -o res.csv && rm res.csv"));
    // The job's write stands for one of fleet's that falls within the job.
    site.write("jobs.txt", "RUN for f in res.* err.log; do echo >> $f; done\n");
    site.sh(&format!("{batch} -o res.csv 2> err.log && rm res.csv"));
    site.sh(&format!("{batch} > res.jsonl 2> err.log && rm res.jsonl err.log"));
    let apart = site.sh("fleet run --json --prefer one --workspace worktree hi > out; cat out");
    assert!(apart.contains(r#""ok""#) && !apart.contains("uncommitted"), "{apart}");
}

#[test]
fn a_reader_leaves_the_index_and_the_stash_alone() {
    let site = Site::new();
    site.sh("echo x > a.txt; git stash -q; echo y > a.txt");
    site.job("one", "RUN git stash list; git status").ok();
    site.job("one", "RUN git add a.txt").fails("guard", "index changed for a.txt");
    site.job("one", "RUN git restore --staged a.txt").fails("guard", "index changed for a.txt");
    site.job("one", "RUN git stash clear").fails("guard", "stash");
    site.job("one --access full", "RUN git add a.txt").ok().changed(&[]);
}
