//! Another agent's judgement of the work.

use serde_json::json;

use crate::{
    site::{Checks, Site},
    support::*,
};

const ACCEPT: &str = r#"SAY {"objections": []}"#;
const OBJECT: &str = r#"SAY {"objections": ["it has no docs"]}"#;

#[test]
fn another_vendor_reviews_the_patch_and_leaves_no_trace_in_the_outcome() {
    let site = Site::new();
    let flags = "--prefer claude,one --access full --workspace worktree";
    let outcome =
        site.run_with(flags, &["--review", ACCEPT], "WRITE new\nSAY done").ok().changed(&["new"]);
    assert_eq!(outcome["attempts"][1], json!({"account": "one", "error": null, "step": "review"}));
    assert_eq!((outcome.get_str("text"), outcome.get_str("account")), ("done", "claude"));
    assert_eq!(outcome["data"], json!(null));
    assert!(site.prompts()[0].contains("> +hello"), "{:#?}", site.prompts());
    assert!(
        site.resume(&outcome, "--review=", "RECALL").ok().get_str("text").contains("WRITE new")
    );
}

#[test]
fn it_stays_with_the_accounts_that_the_job_may_use() {
    let site = Site::new();
    let outcome = site.run_with("--prefer claude", &["--review", ACCEPT], "SAY done").ok();
    assert_eq!(outcome["attempts"][1]["account"], "claude");
    assert!(site.agent_runs().is_empty());
}

#[test]
fn objections_are_a_repair_under_the_same_bound() {
    let site = Site::new();
    let until_long = format!(
        "RUN [ $(wc -l < lines) -ge 2 ] && echo '{}' || echo '{}'",
        &ACCEPT[4..],
        &OBJECT[4..]
    );
    let mended = site.run_with(FULL, &["--review", &until_long], ADD_A_LINE).ok();
    assert_eq!(steps(&mended), ["task", "review", "repair", "review"]);
    assert!(site.prompts()[2].contains("> it has no docs"), "{:#?}", site.prompts());

    let never = site.run_with(FULL, &["--review", OBJECT, "--check", &has_lines(2)], ADD_A_LINE);
    assert_eq!(steps(&never), ["task", "repair", "review", "repair", "review"]);
    assert_eq!(never.fails("check", "it has no docs")["status"], "failed");
}

#[test]
fn work_that_has_not_changed_is_not_reviewed_again() {
    let site = Site::new();
    let outcome = site.run_with(FULL, &["--review", OBJECT], "WRITE new").fails("check", "no docs");
    assert_eq!(steps(&outcome), ["task", "review", "repair"]);
}

#[test]
fn a_review_with_no_verdict_is_no_pass_and_can_be_asked_for_again() {
    let site = Site::new();
    let outcome = site
        .run_with(FULL, &["--review", "SAY it looks fine"], "WRITE new\nSAY done")
        .fails("check", "no verdict");
    assert_eq!((outcome.get_str("status"), outcome.get_str("text")), ("incomplete", "done"));
    let again =
        site.fleet(&["resume", outcome.get_str("job"), "--json", "--review", ACCEPT]).json().ok();
    assert_eq!((steps(&again), again.get_str("text")), (vec!["task", "review", "review"], "done"));
}

#[test]
fn a_reviewer_cannot_change_the_work() {
    let site = Site::new();
    let outcome =
        site.run_with(FULL, &["--review", &format!("WRITE planted\n{ACCEPT}")], "WRITE new");
    assert_eq!(site.committed(&outcome.fails("guard", "planted")), "new");
}

#[test]
fn a_follow_up_is_judged_by_the_whole_task() {
    let site = Site::new();
    let first = site.run_with(FULL, &["--review", ACCEPT], "WRITE new").ok();
    site.resume(&first, "", "WRITE more").ok();
    let request = site.prompts().pop().unwrap();
    assert!(request.contains("> WRITE new\n> \n> WRITE more"), "{request}");
}

#[test]
fn a_review_is_charged_to_the_account_that_made_it() {
    let site = Site::new();
    site.configure(&format!("[defaults]\nreview = '{ACCEPT}'"));
    let ran = site.checked_batch("--prefer one,claude", "", &["SAY done"]).ok();
    let row = |account| ran.stderr.lines().find(|line| line.starts_with(account)).unwrap();
    assert!(row("claude").contains('$') && !row("one").contains('$'), "{}", ran.stderr);
}

#[test]
fn a_follow_up_stays_on_its_account_and_its_review_goes_where_the_first_could() {
    let site = Site::new();
    let first = site.run_with("--prefer claude,one", &["--review", ACCEPT], "SAY done").ok();
    let accounts = |outcome: serde_json::Value| {
        [0, 1].map(|attempt| outcome["attempts"][attempt]["account"].as_str().unwrap().to_owned())
    };
    for message in ["SAY more", "SAY yet more"] {
        assert_eq!(accounts(site.resume(&first, "", message).ok()), ["claude", "one"]);
    }
    site.write("project/.fleet.toml", "vendors = ['claude']");
    assert_eq!(accounts(site.resume(&first, "", "SAY last").ok()), ["claude", "claude"]);
}
