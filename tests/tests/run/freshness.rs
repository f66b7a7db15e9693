//! Under a ceiling, an old or missing reading is no evidence of room.

use std::time::Duration;

use fleet_tests::Sandbox;
use jiff::Timestamp;
use serde_json::json;

use crate::support::*;

/// An account with a ceiling of 50, whose stored reading of 10% is three days old.
fn long_unread() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.config(&(gauged("main") + "ceiling = 50\nquota_interval = '100ms'"));
    let mut old = week(10.0, 30);
    old["as_of"] = json!(Timestamp::now() - Duration::from_hours(72));
    reads(&sandbox, "main", &old);
    sandbox.fleet(&["quota"]).ok();
    sandbox.write("project/tasks.txt", "one\ntwo\nthree\nfour\n");
    sandbox
}

#[test]
fn a_batch_waits_for_a_new_reading_before_it_starts_anything() {
    for (used, exit, runs) in [(95.0, 75, 0), (20.0, 0, 4)] {
        let sandbox = long_unread();
        reads(&sandbox, "main", &week(used, 30));
        sandbox.fleet(&["batch", "tasks.txt"]).exits(exit);
        assert_eq!(sandbox.agent_runs().len(), runs);
    }
}

#[test]
fn an_account_that_cannot_be_read_starts_nothing_and_fleet_says_why() {
    let sandbox = long_unread();
    reads(&sandbox, "main", &json!("plenty"));
    sandbox.fleet(&["quota", "--refresh"]).ok();
    let ran = sandbox.fleet(&["batch", "tasks.txt", "--wait", "0"]).exits(75);
    ran.says("a `ceiling` applies and its quota cannot be read").says("must print");
    assert_eq!(sandbox.agent_runs().len(), 0);
}

#[test]
fn only_its_own_ceiling_bars_an_account_with_no_quota_source() {
    let sandbox = Sandbox::default();
    sandbox.config(&format!("[defaults]\nceiling = 60\n{}", agent("main")));
    sandbox.fleet(&["run", "hi"]).ok();
    sandbox.fleet(&["run", "--ceiling", "50", "hi"]).ok();
    sandbox.config(&(agent("main") + "ceiling = 50"));
    sandbox.fleet(&["run", "hi"]).exits(69).says("give it an `allowance`, or remove the ceiling");
}

#[test]
fn a_plan_counts_on_no_account_that_cannot_be_read() {
    let sandbox = long_unread();
    reads(&sandbox, "main", &json!("plenty"));
    sandbox.config(&(gauged("main") + "ceiling = 50\nquota_interval = '1h'"));
    sandbox.fleet(&["quota", "--refresh"]).ok();
    let plan = sandbox.fleet(&["batch", "tasks.txt", "--plan", "--json"]).ok().json();
    assert_eq!(plan["unplaced"], 4);
    assert!(plan["guesses"].to_string().contains("its quota cannot be read"), "{plan}");
}
