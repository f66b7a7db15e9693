//! What the topics share.

use fleet_tests::{Sandbox, plan::Plan};
use serde_json::Value;

/// Says `first`, and `second` once [`release`] has been called.
pub(crate) const HELD: &str = "SAY first\nAWAIT go\nSAY second";

/// A machine with the command accounts `one` and `two`. `one` has a single slot and a window.
pub(crate) fn machine() -> Sandbox {
    let sandbox = Sandbox::default();
    let resets_at = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(60);
    let window = serde_json::json!({
        "label": "week", "used_percent": 42, "length_s": 604_800, "resets_at": resets_at,
    });
    let quota = sandbox.write("home/quota.json", format!(r#"{{"windows": [{window}]}}"#));
    sandbox.config(&format!(
        r#"
        [defaults]
        strategy = "prefer"
        [accounts.one]
        vendor = "command"
        command = ['{{agent}}', "one"]
        quota_command = ["cat", {quota:?}]
        slots = 1
        [accounts.two]
        vendor = "command"
        command = ['{{agent}}', "two"]
        "#
    ));
    sandbox
}

/// A machine whose one account is the stand-in for Claude, which has tools and conversations.
pub(crate) fn claude_machine() -> Sandbox {
    let sandbox = Sandbox::default();
    let plan = Plan::install(&sandbox, "claude", "work");
    sandbox.config(&format!("[accounts.work]\nvendor = 'claude'\nhome = {:?}", plan.home()));
    sandbox
}

pub(crate) fn release(sandbox: &Sandbox) {
    sandbox.write("project/go", "");
}

/// Runs `fleet` with `args` and `--detach`, and returns the id.
#[track_caller]
pub(crate) fn detach(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.fleet(&[args, &["--detach"]].concat()).ok().stdout.trim().to_owned()
}

/// Runs a job to its end, however that is, and returns its id.
#[track_caller]
pub(crate) fn finished(sandbox: &Sandbox, args: &[&str]) -> String {
    text(&sandbox.fleet(&[&["run", "--json"], args].concat()).json()["job"])
}

/// The ids that `fleet jobs` lists with these filters.
#[track_caller]
pub(crate) fn listed(sandbox: &Sandbox, filters: &[&str]) -> Vec<String> {
    let jobs = sandbox.fleet(&[&["jobs", "--json"], filters].concat()).ok().json();
    jobs.as_array().unwrap().iter().map(|job| text(&job["job"])).collect()
}

#[track_caller]
pub(crate) fn state_of(sandbox: &Sandbox, job: &str) -> String {
    text(&sandbox.fleet(&["show", job, "--json"]).ok().json()["state"])
}

#[track_caller]
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

#[track_caller]
pub(crate) fn assert_has(whole: &str, parts: &[&str]) {
    for part in parts {
        assert!(whole.contains(part), "{part:?} is not in:\n{whole}");
    }
}

/// The first batch that `fleet batches` lists.
#[track_caller]
pub(crate) fn latest_batch(sandbox: &Sandbox) -> Value {
    sandbox.fleet(&["batches", "--json"]).ok().json()[0].clone()
}

/// A fleet in this process that has the sandbox's config and state.
pub(crate) fn library(sandbox: &Sandbox) -> fleet::Fleet {
    fleet::Fleet::builder().host(sandbox.host()).config().unwrap().build().unwrap()
}
