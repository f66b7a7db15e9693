//! What a report says of a merge.

use crate::support::{WORKTREE, groups, names, night, report, repository_with, shell};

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
