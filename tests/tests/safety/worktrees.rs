//! A branch for each conversation.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::site::{APART, Checks, Site};

fn prune(site: &Site) -> Value {
    site.fleet(&["prune", "--json", "--older-than", "0"]).ok().json()
}

#[test]
fn writers_run_side_by_side_each_on_its_branch() {
    let site = Site::new();
    let (first, second) = (site.hold("1", APART, "WRITE one"), site.hold("2", APART, "WRITE two"));
    for (held, file) in [(first, "one"), (second, "two")] {
        let outcome = held.release().ok().changed(&[file]);
        assert_eq!(outcome["branch"], format!("fleet/{}", outcome.get_str("job")));
        assert_eq!(
            site.sh(&format!("git diff --name-only main {}", outcome.get_str("branch"))),
            file
        );
    }
    assert_eq!(site.sh("git status -sb"), "## main");
}

#[test]
fn every_kind_of_change_is_committed_even_with_no_identity() {
    let site = Site::new();
    site.write("home/.gitconfig", "");
    let work = r#"RUN git rm -q a.txt; rm b.txt; mkdir b.txt; ln -s nowhere link
RUN touch b.txt/in ./-f ':(x)*' "$(printf 'a\nb')" "$(printf '\377')""#;
    let outcome = site.job(APART, work).ok();
    assert_eq!(outcome["notes"], json!([]));
    let committed = [r#""\377""#, r#""a\nb""#, "-f", ":(x)*", "a.txt", "b.txt", "b.txt/in", "link"];
    let listed =
        site.sh(&format!("git diff --no-renames --name-only main {}", outcome.get_str("branch")));
    assert_eq!(BTreeSet::from_iter(listed.lines()), committed.into());
}

#[test]
fn a_follow_up_returns_to_it_and_has_its_own_commit() {
    let site = Site::new();
    let first = site.job("claude --access edit --workspace worktree", "# Add one\nWRITE one").ok();
    let second = site.resume(&first, "", "Add two\nWRITE two").ok().changed(&["two"]);
    let third = site.resume(&second, "", "READ one").ok().changed(&[]);
    assert_eq!((&second["branch"], &third["branch"]), (&first["branch"], &first["branch"]));
    let log = site.sh(&format!("git log --format=%s {}", first.get_str("branch")));
    assert_eq!(log, "Add two\n# Add one\nfirst");
}

#[test]
fn an_unchanged_one_is_removed_and_a_follow_up_starts_from_the_present() {
    let site = Site::new();
    let first = site.job(APART, "READ a.txt").ok();
    assert!(first.get("branch").is_none());
    assert_eq!(site.sh("git branch; git worktree list | wc -l | tr -d ' '"), "* main\n1");
    site.sh("echo newer > a.txt && git commit -qam newer");
    assert_eq!(site.resume(&first, "", "READ a.txt").ok()["text"], "newer");
}

#[test]
fn it_says_what_it_leaves_out_or_cannot_start_from() {
    let site = Site::new();
    site.sh("echo mine > a.txt");
    assert_eq!(site.job(APART, "READ a.txt").ok().notes("uncommitted")["text"], "a");

    let site = Site::bare();
    site.refuses(&format!("--prefer {APART}"), "needs a git repository");
    site.sh("git init -q");
    site.job(APART, "hello").fails("invalid", "Commit something first");
}

#[test]
fn the_work_of_a_failed_job_is_on_its_branch() {
    let site = Site::new();
    let failed = site.job(&format!("{APART} --retries 1"), "WRITE new\nFAIL crash");
    let failed = failed.fails("crash", "").changed(&["new"]);
    assert_eq!(site.sh(&format!("git show {}:new", failed.get_str("branch"))), "hello");
}

#[test]
fn a_reader_that_wrote_in_one_fails_and_nothing_is_committed() {
    let site = Site::new();
    let outcome = site.job("one --workspace worktree", "WRITE new").fails("guard", "new");
    assert_eq!(site.committed(&outcome), "");
    assert_eq!(site.set_aside(&outcome, "uncommitted/new"), "hello\n");
}

#[test]
fn prune_removes_only_what_holds_no_work() {
    let site = Site::new();
    site.sh("echo out > .gitignore && git add . && git commit -qm ignore");
    let [merged, unmerged, dirty, deleted, ignored] =
        ["merged", "unmerged", "dirty", "deleted", "out"]
            .map(|file| site.job(APART, &format!("WRITE {file}")).ok());
    for outcome in [&merged, &dirty, &deleted] {
        site.sh(&format!("git merge -q --no-edit {}", outcome.get_str("branch")));
    }
    site.resume(&dirty, "", "RUN git init -q mine").ok();
    site.sh(&format!("git branch -qd {}", deleted.get_str("branch")));

    let mut kept = [&unmerged, &dirty, &ignored].map(|outcome| outcome.get_str("branch"));
    kept.sort_unstable();
    assert_eq!(prune(&site), json!({"jobs": 2, "unmerged": kept}));
    assert_eq!(site.sh("git branch --list 'fleet/*' --format='%(refname:short)'"), kept.join("\n"));
    assert_eq!(site.sh("ls ../state/checkouts; git for-each-ref refs/fleet"), "");
}

#[test]
fn one_that_was_deleted_by_hand_comes_back_from_its_branch() {
    let site = Site::new();
    let first = site.job(APART, "WRITE new").ok();
    site.sh("rm -r ../state/checkouts/1/tree");
    assert_eq!(site.resume(&first, "", "READ new").ok()["text"], "hello");
    assert_eq!(prune(&site)["jobs"], 0);
    assert_eq!(site.resume(&first, "", "READ new").ok()["text"], "hello");
}

#[test]
fn a_branch_that_a_person_has_checked_out_is_left_alone() {
    let site = Site::new();
    let first = site.job(APART, "WRITE new").ok();
    let branch = first.get_str("branch");
    site.sh(&format!("git merge -q {branch} && git checkout -q {branch}"));
    site.resume(&first, "", "WRITE more").fails("invalid", branch);
    assert_eq!(prune(&site)["jobs"], 0);
    assert_eq!(site.sh("git status -sb"), format!("## {branch}"));
}

#[test]
fn an_unfinished_merge_is_left_uncommitted() {
    let site = Site::new();
    site.sh("git checkout -qb side && echo side > a.txt && git commit -qam side");
    site.sh("git checkout -q main && echo main > a.txt && git commit -qam main");
    for merge in ["merge side", "merge --squash side", "merge -s ours --no-commit side"] {
        let outcome =
            site.job(&format!("{APART} --grant commit"), &format!("RUN git {merge}; touch new"));
        let outcome = outcome.ok().notes("unfinished merge");
        assert_eq!(site.sh(&format!("git log main..{}", outcome.get_str("branch"))), "");
    }
}

#[test]
fn a_folder_can_become_a_link() {
    let site = Site::new();
    site.sh("mkdir sub && touch sub/a.txt sub/c && git add . && git commit -qm sub");
    let outcome = site.job(APART, "RUN rm -r sub; ln -s . sub").ok();
    let files = site.sh(&format!("git ls-tree -r --name-only {}", outcome.get_str("branch")));
    assert_eq!((files.as_str(), &outcome["notes"]), ("a.txt\nb.txt\nsub", &json!([])));
}

#[test]
fn ignored_output_beside_merged_work_is_kept() {
    let site = Site::new();
    site.sh("echo out > .gitignore && git add . && git commit -qm ignore");
    let outcome = site.job(APART, "WRITE new\nWRITE out").ok().notes("ignored files");
    site.sh(&format!("git merge -q {}", outcome.get_str("branch")));
    assert_eq!(prune(&site)["jobs"], 0);
    assert_eq!(site.set_aside(&outcome, "ignored/out"), "hello\n");
}
