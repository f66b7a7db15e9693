//! Nothing is billed that the user did not allow.

use fleet_tests::{Sandbox, eventually, model::Account};
use serde_json::{Value, json};

use crate::support::*;

/// A reading of a window that goes on working when it is full, and bills.
fn billing(used: f64) -> Value {
    let mut quota = week(used, 30);
    quota["bills_overage"] = true.into();
    quota
}

#[test]
fn no_vendors_key_is_inherited() {
    const KEYS: [&str; 5] = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CODEX_API_KEY",
        "CURSOR_API_KEY",
        "WORK_KEY",
    ];
    for_each_vendor(|vendor| {
        let other = "[accounts.api]\nvendor = \"claude\"\napi_key_env = \"WORK_KEY\"";
        let (mut sandbox, _login) = Login::set_up(vendor, other);
        for key in KEYS {
            sandbox.set(key, "sk-made-up-and-ambient");
        }
        ask(&sandbox, "run --prefer main --access full", "RUN env > seen").ok();
        let seen = sandbox.read("project/seen");
        assert!(seen.contains("HOME=") && !seen.contains("ambient"), "{seen}");
    });
}

#[test]
fn beside_a_plan_a_metered_account_must_be_named() {
    let (mut sandbox, login) = Login::set_up("claude", "api_key_env = \"WORK_KEY\"\n");
    sandbox.set("WORK_KEY", "sk-made-up");
    let alone = ask(&sandbox, "run", "hi").ok().json();
    assert_eq!(alone["cost"]["billed"], true);

    let config = sandbox.read("home/.config/fleet/config.toml");
    sandbox.config(&(config + &gauged("plan")));
    reads(&sandbox, "plan", &week(100.0, 30));
    let before = login.starts();
    sandbox.fleet(&["run", "hi"]).exits(75).says("it is metered");
    sandbox.write("project/jobs.jsonl", r#"{"prompt": "hi", "prefer": ["main"]}"#);
    sandbox.fleet(&["batch", "jobs.jsonl"]).exits(69);
    assert_eq!(login.starts(), before);
    assert_eq!(ask(&sandbox, "run --prefer plan,main", "hi").ok().json()["account"], "main");
}

#[test]
fn any_program_with_a_key_is_metered_unless_it_is_called_a_plan() {
    let mut sandbox = Sandbox::default();
    sandbox.set("WORK_KEY", "sk-made-up");
    for (billing, chosen) in [("", "plan"), ("billing = \"plan\"\n", "keyed")] {
        let key = "api_key_env = \"WORK_KEY\"\n";
        sandbox.config(&format!("{}{key}{billing}{}", agent("keyed"), agent("plan")));
        assert_eq!(ask(&sandbox, "run", "hi").ok().json()["account"], chosen);
    }
}

#[test]
fn an_allowance_is_consent_up_to_its_limit() {
    let sandbox = Sandbox::default();
    let metered = "billing = \"metered\"\nallowance = { jobs = 2, per = \"3650d\" }\n";
    sandbox.config(&format!("{}{metered}{}", agent("api"), agent("plan")));
    let account = || ask(&sandbox, "run", "hi").json()["account"].clone();
    assert_eq!(account(), "plan");
    sandbox.write("home/plan.limit", "resets in 2h");
    assert_eq!([account(), account()], ["api", "api"]);
    sandbox.fleet(&["run", "--prefer", "api", "hi"]).exits(75).says("jobs/3650d window full");
}

#[test]
fn attempts_that_print_nothing_use_up_an_allowance() {
    let sandbox = Sandbox::default();
    sandbox
        .config(&(agent("api") + "billing = 'metered'\nallowance = { jobs = 2, per = '3650d' }"));
    let tasks: String = (0..10).map(|number| format!("FAIL {number}\n")).collect();
    sandbox.write("project/tasks.txt", tasks);
    sandbox.fleet(&["batch", "tasks.txt"]).exits(75);
    assert_eq!(sandbox.agent_runs().len(), 2);
}

#[test]
fn a_window_that_would_bill_is_entered_only_with_leave() {
    for vendor in ["claude", "codex"] {
        for used_percent in [99.0, 100.0] {
            let account = Account { used_percent, overage: true, ..Account::default() };
            let (sandbox, login) = Login::set_up(vendor, "");
            login.plan().set(account);
            assert_eq!(attempts(&ask(&sandbox, "run", "hi").exits(75).json()), "");
            let (sandbox, login) = Login::set_up(vendor, "overage = true");
            login.plan().set(account);
            ask(&sandbox, "run", "hi").ok();
        }
    }
}

#[test]
fn a_job_that_crosses_into_overage_is_stopped_and_handed_over() {
    for vendor in ["claude", "codex"] {
        let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
        let account = Account { overage: true, ..Account::default() };
        login.plan().set(account);
        // Only the second agent finds the mark, and so only it gets to its end.
        let script = "RUN [ -e mark ] && exit; touch mark; until [ -e full ]; do sleep 0.01; done\n\
                      RUN [ -s ../home/agent-runs.jsonl ] || sleep 600\nSAY finished";
        let running = sandbox.start_fleet(&[
            "run",
            "--prefer",
            "main,spare",
            "--access",
            "full",
            "--json",
            script,
        ]);
        eventually("the job is at work", || sandbox.path("project/mark").exists());
        login.plan().set(Account { used_percent: 100.0, ..account });
        sandbox.write("project/full", "");
        assert_eq!(attempts(&running.finish().ok().json()), "main:quota spare:ok");
        assert_has(&sandbox.agent_runs()[0]["prompt"], "taking over");
    }
}

#[test]
fn a_probe_during_a_job_stops_it_before_more_is_billed() {
    let sandbox = Sandbox::default();
    sandbox.config(&format!("{}quota_interval = \"100ms\"\n{}", gauged("main"), agent("spare")));
    reads(&sandbox, "main", &billing(50.0));
    let running = sandbox.start_fleet(&["run", "--prefer", "main,spare", "--json", "AWAIT go"]);
    eventually("the job has started", || sandbox.agent_runs().len() == 1);
    reads(&sandbox, "main", &billing(100.0));
    running.until_it_says("going on would be billed");
    sandbox.write("project/go", "");
    assert_eq!(attempts(&running.finish().ok().json()), "main:quota spare:ok");
}

#[test]
fn a_broken_quota_command_is_unknown_and_never_zero() {
    let sandbox = Sandbox::default();
    sandbox.config(&gauged("main"));
    for (output, cause) in [(json!("plenty"), "must print"), (json!({}), "no `windows`")] {
        reads(&sandbox, "main", &output);
        let quota = sandbox.fleet(&["quota", "--refresh", "--json"]).ok().json();
        assert_fields(&quota[0], &json!({"state": "unknown", "windows": []}));
        assert_has(&quota[0]["reason"], cause);
    }
    ask(&sandbox, "run", "hi").ok();
}
