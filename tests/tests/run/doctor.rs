//! What `fleet doctor` checks besides a login.

use fleet_tests::{Sandbox, model::Fault};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn doctor_says(sandbox: &Sandbox, parts: &[&str]) -> String {
    let report = sandbox.fleet(&["doctor"]).ok().stdout;
    for part in parts {
        assert!(report.contains(part), "{part:?} is not in:\n{report}");
    }
    report
}

#[test]
fn a_model_is_looked_for_in_the_catalog() {
    let (sandbox, _) = Login::set_up("claude", "model = 'sonet'");
    doctor_says(
        &sandbox,
        &["! main", "no model `sonet`; the nearest is `sonnet`", "`fleet models`"],
    );
    let json = sandbox.fleet(&["doctor", "--json"]).ok().json();
    assert_has(&json[0]["warnings"][0], "sonet");

    let (sandbox, _) = Login::set_up("claude", "model = 'smart'\n[models.smart]\ncodex = 'gpt-5'");
    doctor_says(&sandbox, &["[models.smart] has no entry for it"]);
    let (sandbox, _) = Login::set_up("claude", "model = 'opus'\n[defaults]\nmodel = 'hiaku'");
    doctor_says(&sandbox, &["✓ main", "! model  no account lists `hiaku`"]);
}

#[test]
fn git_and_confinement_are_checked() {
    let mut sandbox = Sandbox::default();
    sandbox.config(&agent("spare"));
    doctor_says(&sandbox, &["✓ git  git version ", " confinement  "]);
    program(&sandbox, "bin/git", "echo 'git version 2.39.5 (Apple Git-154)'");
    sandbox.set("FLEET_CONFINE", "off");
    doctor_says(&sandbox, &["! git  merging needs git 2.40", "Update git", "Unset FLEET_CONFINE"]);
    sandbox.fleet(&["doctor", "--json"]).ok().says("needs git 2.40");
    sandbox.set("PATH", sandbox.path("home").to_string_lossy());
    doctor_says(&sandbox, &["! git  `git` was not found. Install it"]);
}

#[test]
fn an_error_that_is_over_is_not_repeated() {
    let (sandbox, login) = Login::set_up("claude", "");
    login.fail(Some(Fault::Credit));
    let failed = ask(&sandbox, "run", "hi").exits(69).json();
    login.fail(None);
    let report = doctor_says(&sandbox, &["an earlier job failed with `billing`", "`--lift`"]);
    assert!(!report.contains("Add credit"), "{report}\n{failed}");

    sandbox.config(&format!("{}quota_command = ['sh', '-c', 'exit 3']", agent("spare")));
    doctor_says(&sandbox, &["quota unknown: `quota_command` failed", "by hand"]);
    sandbox.config(&agent("spare"));
    assert_eq!(sandbox.fleet(&["doctor", "--json"]).ok().json()[0]["warnings"], json!([]));
    assert_eq!(
        sandbox.fleet(&["quota", "--json"]).ok().json()[0]["reason"],
        "the account reports no quota"
    );
}

#[test]
fn each_failure_has_a_remedy() {
    let (sandbox, login) = Login::set_up(
        "claude",
        &format!(
            "[accounts.broken]\nvendor = 'acp'\ncommand = ['sh', '-c', 'exit 3']\n{}ceiling = 50",
            agent("capped")
        ),
    );
    login.fail(Some(Fault::Auth));
    let report = sandbox.fleet(&["doctor"]).exits(1).stdout;
    for remedy in ["`fleet login claude --as main`", "program by hand", "remove the ceiling"] {
        assert!(report.contains(remedy), "{remedy:?} is not in:\n{report}");
    }
}
