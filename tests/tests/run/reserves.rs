//! A `reserve` where little is known of an account's windows.

use fleet_tests::Sandbox;
use serde_json::{Value, json};

use crate::support::{ask, gauged, in_hours, reads};

/// An account whose `percent` is kept at all hours, and whose command prints `quota`.
fn reserved(percent: u32, quota: &Value) -> Sandbox {
    let sandbox = Sandbox::default();
    let reserve = format!("reserve = {{ percent = {percent}, hours = '00:00-24:00' }}");
    sandbox.config(&(gauged("main") + &reserve));
    reads(&sandbox, "main", quota);
    sandbox
}

fn half_used(label: &str, hours_left: Option<u64>) -> Value {
    json!({"windows": [{"label": label, "used_percent": 50, "resets_at": hours_left.map(in_hours)}]})
}

#[test]
fn a_window_that_may_be_short_is_kept() {
    for (label, hours_left) in [("5h", Some(1)), ("primary", Some(1)), ("primary", None)] {
        let sandbox = reserved(60, &half_used(label, hours_left));
        sandbox.fleet(&["run", "SAY hi"]).exits(75).says("for your own hours");
        assert!(!sandbox.fleet(&["doctor"]).stdout.contains("keeps nothing"));
    }
}

#[test]
fn doctor_warns_where_every_window_is_long() {
    for (label, hours_left) in [("7d", 1), ("primary", 30), ("1m", 300)] {
        let sandbox = reserved(60, &half_used(label, Some(hours_left)));
        ask(&sandbox, "run", "SAY hi").ok();
        let said = sandbox.fleet(&["doctor"]).stdout;
        assert!(said.contains("its `reserve` keeps nothing"), "{said}");
    }
}

#[test]
fn a_reserve_that_never_ends_is_not_waited_for() {
    let sandbox = reserved(100, &half_used("5h", Some(1)));
    sandbox.fleet(&["run", "--wait", "2d", "SAY hi"]).exits(69).says("at all hours");
}

#[test]
fn a_quota_that_cannot_be_read_has_no_reset_to_tell_of() {
    let sandbox = reserved(60, &json!("nonsense"));
    sandbox.write("jobs.txt", "SAY hi\n");
    for command in [["run", "hi"], ["batch", "../jobs.txt"]] {
        let ran = sandbox.fleet(&[&command[..], &["--wait", "0"]].concat());
        let ran = ran.exits(75).says("cannot be read");
        assert!(!ran.stderr.contains("earliest reset"), "{ran:?}");
    }
}
