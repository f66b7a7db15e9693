//! A job file is checked as a whole, and can only narrow what the user allowed.

use fleet_tests::{
    Sandbox,
    batch::{batch_with, command_account},
    plan::Plan,
};
use serde_json::{Value, json};

fn second_job_has(sandbox: &Sandbox, mut fields: Value) {
    fields["prompt"] = "RUN printf $FLEET_ACCESS".into();
    sandbox.job_file([json!({"id": "first", "prompt": "SAY one"}), fields]);
}

#[test]
fn one_bad_line_runs_nothing_and_is_named() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let faults = [
        (json!({"id": "first"}), "the id \"first\" is already used at jobs.jsonl:1"),
        (json!({"modle": "x"}), "unknown field `modle`; did you mean `model`?"),
        (json!({"cwd": "missing"}), "cannot work in "),
        (json!({"timeout": "soon"}), "`timeout`: `soon` is not a duration"),
        (json!({"prefer": "nobody"}), "unknown account or vendor `nobody`"),
    ];
    for (fields, cause) in faults {
        second_job_has(&sandbox, fields);
        let ran = sandbox.fleet(&batch_with(&[])).exits(2).says(&format!("jobs.jsonl:2: {cause}"));
        assert_eq!(ran.stdout, "");
    }
    sandbox.fleet(&["batch", "missing.csv"]).exits(2).says("cannot read missing.csv");
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn a_job_file_cannot_widen_consent() {
    let sandbox = Sandbox::default();
    let installed = Plan::install(&sandbox, "claude", "claude");
    sandbox.config(&(command_account("a", 1) + &command_account("b", 1)));
    sandbox.write("home/private.txt", "private");
    let attempts = [
        (json!({"access": "edit"}), &[][..], "grant it with `--access edit`"),
        (json!({"access": "full"}), &["--access", "edit"], "grant it with `--access full`"),
        (json!({"prefer": "claude"}), &[], "cannot add `claude`"),
        (json!({"prefer": "b"}), &["--prefer", "a"], "cannot add `b`"),
        (json!({"grant": "push"}), &["--access", "full"], "--grant push"),
        (json!({"ceiling": 99}), &["--ceiling", "50"], "`ceiling` allows more"),
        (json!({"repository": "https://example.com/x"}), &[], "cannot name a URL"),
        (json!({"system": "@~/private.txt"}), &[], "outside it"),
        (json!({"command": "sh"}), &[], "unknown field `command`"),
        (json!({"env": {"A": "b"}}), &[], "unknown field `env`"),
    ];
    for (fields, flags, cause) in attempts {
        second_job_has(&sandbox, fields);
        sandbox.fleet(&batch_with(flags)).exits(2).says("jobs.jsonl:2: ").says(cause);
    }
    assert!(sandbox.agent_runs().is_empty() && installed.starts().is_empty());
}

#[test]
fn a_job_file_can_narrow_it() {
    let sandbox = Sandbox::default();
    sandbox.config(&(command_account("a", 1) + &command_account("b", 1)));
    second_job_has(&sandbox, json!({"access": "read", "prefer": ["b"]}));
    let ran = sandbox.fleet(&batch_with(&["--access", "full", "--prefer", "a,b", "--ordered"]));
    let narrowed = &ran.ok().lines()[1];
    assert_eq!((&narrowed["account"], &narrowed["text"]), (&json!("b"), &json!("read")));
}

#[test]
fn workbooks_and_no_jobs_at_once_are_refused_in_plain_words() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
    for name in ["out.xlsx", "out.XLS", "out.ods"] {
        sandbox.fleet(&batch_with(&["-o", name])).exits(2).says("name a .csv file");
        assert!(!sandbox.path(format!("project/{name}")).exists());
    }
    sandbox.write("project/jobs.xlsx", "PK\u{3}\u{4}\0");
    sandbox.fleet(&["batch", "jobs.xlsx"]).exits(2).says("jobs.xlsx is a workbook");
    sandbox.fleet(&batch_with(&["-j", "0"])).exits(2).says("must be at least 1");
    assert!(sandbox.agent_runs().is_empty());
}
