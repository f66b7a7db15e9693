//! Batches to report on, and ways to read the report.

use fleet_tests::{Sandbox, batch::batch_with, cli::Ran};
use serde_json::Value;

pub(crate) const WORKTREE: [&str; 4] = ["--access", "edit", "--workspace", "worktree"];

/// As [`Sandbox::with_batch`], in a repository.
pub(crate) fn repository_with(jobs: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with_batch(2, jobs);
    shell(
        &sandbox,
        "git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm a",
    );
    sandbox
}

pub(crate) fn shell(sandbox: &Sandbox, script: &str) -> String {
    sandbox.start(sandbox.command("sh").args(["-c", script])).finish().ok().stdout
}

/// Runs the job file as the batch `night`.
pub(crate) fn night(sandbox: &Sandbox, flags: &[&str]) -> Ran {
    sandbox.fleet(&batch_with(&[&["--name", "night", "--retries", "0"], flags].concat()))
}

pub(crate) fn report(sandbox: &Sandbox) -> Value {
    sandbox.fleet(&["report", "night", "--json"]).ok().json()
}

pub(crate) fn names(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

/// Each group as `cause: row row`.
pub(crate) fn groups(report: &Value) -> Vec<String> {
    let brief = |group: &Value| {
        format!("{}: {}", group["cause"].as_str().unwrap(), names(&group["rows"]).join(" "))
    };
    report["needs_you"].as_array().unwrap().iter().map(brief).collect()
}

#[track_caller]
pub(crate) fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} next in:\n{text}")).1;
    }
}
