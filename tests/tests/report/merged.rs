//! What a report says of a merge.

use crate::support::{
    WORKTREE, assert_in_order, groups, names, night, report, repository_with, shell,
};

#[test]
fn it_tells_what_landed_from_what_was_left_out_and_why() {
    let sandbox = repository_with(&[
        ("first", "RUN echo 1 > same.txt"),
        ("clash", "RUN echo 2 > same.txt"),
        ("breaks", "WRITE other.txt"),
        ("fails", "FAIL crash"),
    ]);
    let check = "if [ -e same.txt ] && [ -e other.txt ]; then echo not both; exit 1; fi";
    let flags = ["--into", "all", "--check", check, "--repairs", "0", "--notify", "cat > ../told"];
    night(&sandbox, &[&WORKTREE[..], &flags].concat()).exits(1);

    let report = report(&sandbox);
    assert_eq!(sandbox.read("told").parse::<serde_json::Value>().unwrap(), report);
    assert_eq!(groups(&report), ["conflict: clash", "breaks_tip: breaks", "failed: fails"]);
    let evidence = |group: usize| report["needs_you"][group]["rows"][0]["evidence"].to_string();
    assert!(evidence(0).contains("same.txt") && evidence(1).contains("not both"), "{report}");
    assert!(report["needs_you"][0]["command"].as_str().unwrap().contains(" --into all --repairs "));
    assert_eq!(names(&report["landed"]), ["first"]);
    assert_eq!(report["landed"][0]["commit"], shell(&sandbox, "git rev-parse all").trim());
}

#[test]
fn it_says_that_the_branch_has_been_deleted() {
    let sandbox = repository_with(&[("first", "WRITE first.txt")]);
    night(&sandbox, &[&WORKTREE[..], &["--into", "all"]].concat()).ok();
    assert_eq!(report(&sandbox)["merge"]["is_deleted"], false);
    shell(&sandbox, "git branch -D all");
    let text = sandbox.fleet(&["report", "night"]).ok().stdout;
    assert!(text.contains("## Landed on `all`, which has since been deleted (1)"), "{text}");
}

#[test]
fn an_answer_is_not_listed_as_work_to_merge() {
    let sandbox = repository_with(&[]);
    let jobs = [
        r#"{"id": "work", "prompt": "WRITE new.txt"}"#,
        r#"{"id": "answer", "prompt": "SAY forty-two", "access": "read"}"#,
    ];
    sandbox.write("project/mixed.jsonl", jobs.join("\n"));
    sandbox.fleet(&[&["batch", "mixed.jsonl", "--name", "night"][..], &WORKTREE].concat()).ok();
    let text = sandbox.fleet(&["report", "night"]).ok().stdout;
    assert_in_order(&text, &["## To merge (1)", "work", "## Done (1)", "answer", "forty-two"]);
}
