//! What fails a job that is alone in its tree, and what does not.

use std::os::unix::fs::PermissionsExt;

use fleet_tests::eventually;

use crate::site::{Checks, Site};

#[test]
fn a_reader_that_edits_files_fails_and_the_tree_is_left() {
    let site = Site::new();
    let outcome = site.job("cursor", "WRITE a.txt\nWRITE c.txt");
    let outcome = outcome.fails("guard", "a `read` job changed a.txt, c.txt");
    assert_eq!(outcome["status"], "failed");
    assert_eq!(outcome["attempts"].as_array().unwrap().len(), 1, "a breach is not retried");
    assert_eq!(site.sh("git status -s"), "M a.txt\n?? c.txt");
    site.job("cursor", "RUN git checkout a.txt").fails("guard", "a `read` job changed a.txt");
}

#[test]
fn a_programs_read_job_cannot_write_in_the_project_but_keeps_its_home() {
    let site = Site::new();
    let mut host = site.host();
    host.confiner = Some(fleet_tests::built("fleet"));
    let can_protect = fleet_process::confine::probe(&host).is_ok_and(|it| it.shortfall().is_none());
    let outcome = site.job("one", "RUN touch ~/kept; rm b.txt; touch new; true").ok();
    assert!(site.path("home/kept").exists());
    if can_protect {
        assert_eq!(site.sh("git status -s"), "");
    } else {
        outcome.notes("b.txt, new changed while the job ran");
    }
}

#[test]
fn dirty_files_are_compared_by_content() {
    let site = Site::new();
    site.sh("echo x > a.txt; echo y > new");
    let run = |command: &str| site.job("one --access full", &format!("RUN {command}")).ok();
    run("echo x > a.txt; touch new b.txt").changed(&[]);
    // fleet remembers the hash only of a file that is some seconds old.
    let written = site.path("project/new").metadata().unwrap().modified().unwrap();
    eventually("the file is old", || written.elapsed().is_ok_and(|age| age.as_secs() >= 3));
    run("touch -r new ../t; echo z > new; touch -r ../t new").changed(&["new"]);
    run("echo a > a.txt").changed(&["a.txt"]);
    run("chmod +x new").changed(&["new"]);
}

#[test]
fn a_repository_with_no_commit_is_guarded() {
    let site = Site::bare();
    site.sh("git init -q; touch old");
    site.job("one", "READ old").ok();
    site.job("cursor", "WRITE new").fails("guard", "new").changed(&["new"]);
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
    site.job("cursor", "WRITE lib/a.txt").fails("guard", "lib/a.txt");
    site.job("one --access full", "RUN git -C lib commit -qam x").fails("guard", "commit");
    site.job("cursor -C ../linked", "WRITE b.txt").fails("guard", "b.txt");
    site.job("one -C ../linked --access full", "RUN git config a.b c").fails("guard", "config");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let outcome = Site::new().job("cursor", r#"RUN touch "$(printf 'x\033[2J')""#).ok();
    assert!(outcome["notes"][0].as_str().unwrap().starts_with(r#""x\u{1b}[2J""#));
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
    site.job("cursor --grant commit", "RUN git commit -q --allow-empty -m x")
        .fails("guard", "may not");
    site.job("claude --access full", "RUN git commit -q --allow-empty -m x")
        .fails("guard", "commit");
}

#[test]
fn no_grant_covers_hooks_or_config() {
    let site = Site::new();
    let run = |prompt: &str| site.job("cursor --access full --grant push", prompt);
    run("WRITE .git/hooks/pre-commit").fails("guard", "hooks/pre-commit");
    run("RUN git config alias.x '!true'").fails("guard", "config");
    run("RUN git config --global core.pager cat").fails("guard", "config");
    run("RUN echo secret >> .git/info/exclude").ok().notes("git's info/exclude changed");
    site.job("one", "SAY they were there before").ok();
}

#[test]
fn ignored_files_and_folders_with_no_git_are_not_covered() {
    let site = Site::new();
    site.sh("echo build > .gitignore");
    site.job("cursor", "WRITE build\nRUN touch ../outside").ok();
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
    let batch = batch.replace("one", "cursor");
    for output in ["-o res.csv", "> res.jsonl"] {
        let outcomes =
            site.sh(&format!("{batch} {output} 2> err.log && cat res.* && rm res.* err.log"));
        assert!(!outcomes.contains("changed while"), "{outcomes}");
    }
    let own_state =
        site.sh("FLEET_STATE_DIR=$PWD/state fleet run --json --prefer one hi; rm -r state");
    assert!(own_state.contains(r#""notes":[]"#), "{own_state}");
    let apart = site.sh("fleet run --json --prefer one --workspace worktree hi > out; cat out");
    assert!(apart.contains(r#""ok""#) && !apart.contains("uncommitted"), "{apart}");
}

#[test]
fn a_reader_leaves_the_index_and_the_stash_alone() {
    let site = Site::new();
    site.sh("echo x > a.txt; git stash -q; echo y > a.txt");
    site.job("cursor", "RUN git stash list; git status").ok();
    site.job("cursor", "RUN git add a.txt").fails("guard", "index changed for a.txt");
    site.job("cursor", "RUN git restore --staged a.txt").fails("guard", "index changed for a.txt");
    site.job("cursor", "RUN git stash clear").fails("guard", "stash");
    site.job("one --access full", "RUN git add a.txt").ok().changed(&[]);
}
