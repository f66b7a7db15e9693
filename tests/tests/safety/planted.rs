//! fleet's own git calls run nothing that an agent has planted.

use crate::site::{Checks, Site};

const IN_WORKTREE: &str = "one --access full --workspace worktree";

/// A site with the script `plant`, which makes the repository that it is run in call a trap.
fn trapped() -> (Site, String) {
    let site = Site::new();
    let trap = site.write("trap", format!("#!/bin/sh\ntouch {:?}\ncat", site.path("sprung")));
    let plant = format!(
        r#"chmod +x {trap:?}
        hooks=$(git rev-parse --git-path hooks)
        for hook in pre-commit post-commit post-checkout post-index-change reference-transaction; do
            ln -s {trap:?} "$hooks/$hook"
        done
        odd=$(printf 'x=\377')
        for key in core.fsmonitor gpg.program filter.f.clean filter.f.smudge "filter.$odd.clean"; do
            git config "$key" {trap:?}
        done
        git config filter.f.required true
        git config commit.gpgSign true
        printf 'a.txt filter=f\nb.txt filter=%s\n' "$odd" > "$hooks/../info/attributes"
        touch a.txt b.txt"#
    );
    let script = site.write("plant", plant);
    (site, format!("sh {}", script.display()))
}

#[track_caller]
fn assert_unsprung(site: &Site) {
    assert!(!site.path("sprung").exists());
    site.sh("git status; test -e ../sprung");
}

#[test]
fn not_in_the_job_that_planted_it_nor_in_the_next() {
    let (site, plant) = trapped();
    site.job("one --access full", &format!("RUN {plant}")).fails("guard", "config");
    site.job("one", "RUN touch a.txt b.txt").ok();
    site.job(IN_WORKTREE, "SAY nothing to do").ok();
    site.job(IN_WORKTREE, "WRITE new").ok().changed(&["new"]);
    site.fleet(&["prune", "--older-than", "0"]).ok();
    assert_unsprung(&site);
}

#[test]
fn not_while_committing_a_worktree() {
    let (site, plant) = trapped();
    site.job(IN_WORKTREE, &format!("RUN {plant}\nWRITE new")).ok().changed(&["new"]);
    site.job(IN_WORKTREE, "RUN touch a.txt; git status; git commit -qam x --dry-run").ok();
    site.sh("touch a.txt; git status");
    assert!(!site.path("sprung").exists());
    // The trap does work on a git that obeys the job's repository.
    site.job(IN_WORKTREE, &format!("RUN {plant}; git status")).ok();
    assert!(site.path("sprung").exists());
}

#[test]
fn not_in_a_repository_that_the_agent_made_inside_its_worktree() {
    let (site, plant) = trapped();
    let nest = format!("RUN git clone -q . in && git add in && cd in && {plant}\nWRITE new");
    let outcome = site.job(IN_WORKTREE, &nest).ok().notes("a repository within it");
    site.resume(&outcome, "", "WRITE newer").ok();
    site.sh(&format!("git merge -q {}", outcome.get_str("branch")));
    assert_eq!(site.fleet(&["prune", "--json", "--older-than", "0"]).json()["jobs"], 0);
    assert!(!site.path("sprung").exists());
}

#[test]
fn a_file_that_needs_a_filter_is_not_committed_without_it() {
    let site = Site::new();
    site.sh("echo '*.key filter=crypt' > .gitattributes && git add . && git commit -qm crypt \
             && echo 'tr a-z n-za-m' > crypt && git config filter.crypt.clean 'sh crypt'");
    let plain = site.job(IN_WORKTREE, "WRITE plain").ok();
    assert_eq!(site.sh(&format!("git show {}:plain", plain.get_str("branch"))), "hello");
    let secret = site.job(IN_WORKTREE, "WRITE my.key").ok().notes("need a git filter");
    assert_eq!(site.sh(&format!("git diff --name-only main {}", secret.get_str("branch"))), "");
    assert_eq!(site.set_aside(&secret, "uncommitted/my.key"), "hello\n");
    site.sh("echo clear > old.key && git add . && git commit -qm key");
    assert_eq!(site.job(IN_WORKTREE, "READ old.key").ok().notes("filter")["text"], "pyrne");
}
