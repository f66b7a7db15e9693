//! `--by` and `reserve`, as a person gives them.

use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with, command_account},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::HELD;

/// The quota of `soon` expires in 20 hours, and that of `late` in six days. Each has timed a job.
pub(crate) fn two_accounts(defaults: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let accounts = [("late", 144), ("soon", 20)].map(|(name, hours)| {
        let resets = Timestamp::now() + SignedDuration::from_hours(hours);
        let allowance =
            format!("allowance = {{ jobs = 50, per = \"week\", resets = \"{resets}\" }}\n");
        command_account(name, 1) + &allowance
    });
    sandbox.config(&format!("{}[defaults]\n{defaults}\n", accounts.concat()));
    for name in ["late", "soon"] {
        sandbox.fleet(&["run", "--prefer", name, "SAY hello"]).ok();
    }
    sandbox.job_file((0..6).map(|n| json!(format!("SAY {n}"))));
    sandbox
}

#[test]
fn the_plan_the_route_and_the_batch_agree_on_the_idle_account() {
    let sandbox = two_accounts("by = \"8h\"");
    let plan = sandbox.fleet(&batch_with(&["--plan", "--json"])).ok().json();
    assert_eq!(plan["accounts"], json!([{"account": "soon", "now": 6, "later": 0}]));
    assert_eq!(plan["quickest"]["accounts"].as_array().unwrap().len(), 2);
    let words = sandbox.fleet(&batch_with(&["--plan"])).ok().stdout;
    for part in ["With the deadline of", "86% of soon's jobs/week window would expire", "--by none"]
    {
        assert!(words.contains(part), "{words}");
    }
    let route = |queued| sandbox.fleet(&["route", "--by", "8h", "--queued", queued]).ok().stdout;
    assert!(route("6").contains("not needed") && !route("60").contains("not needed"));

    let ran = sandbox.fleet(&BATCH).ok().says("is wanted by").says("late is left idle");
    assert!(ran.lines().iter().all(|outcome| outcome["account"] == "soon"), "{ran:?}");
    let quick = sandbox.fleet(&batch_with(&["--by", "none"])).ok();
    assert!(quick.lines().iter().any(|outcome| outcome["account"] == "late"), "{quick:?}");
}

#[test]
fn jobs_go_on_past_the_deadline_and_the_report_says_so() {
    let sandbox = Sandbox::with_batch(1, &[("a", HELD), ("b", "SAY two")]);
    let plan = sandbox.fleet(&batch_with(&["--by", "1s", "--plan"])).ok().stdout;
    assert!(plan.contains("which would be missed"), "{plan}");
    let running = sandbox.start_fleet(&batch_with(&["--by", "1s", "--name", "night"]));
    running.until_it_says("was missed");
    sandbox.write("project/go", "");
    assert_eq!(running.finish().ok().outcomes(), ["a ok", "b ok"]);
    let report = sandbox.fleet(&["report", "night"]).ok().stdout;
    assert!(
        report.contains("the deadline was missed") && report.contains("2 jobs left"),
        "{report}"
    );
}

#[test]
fn a_bad_deadline_or_reserve_is_refused_and_runs_nothing() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
    sandbox.fleet(&batch_with(&["--by", "8"])).exits(2).says("like 08:00, 8h");
    sandbox.fleet(&batch_with(&["--by", "2020-01-01T08:00"])).exits(2).says("leaves no time");
    assert_eq!(sandbox.fleet(&["jobs", "--json"]).ok().stdout.matches("SAY").count(), 0);
    let configs = [
        ("[defaults]\nby = \"soon\"", "is not a deadline"),
        ("reserve = 60", "a table like"),
        ("reserve = { percent = 160, hours = \"09:00-18:00\" }", "from 1 to 100"),
        ("reserve = { percent = 60, hours = \"9 to 5\" }", "Mon-Fri 09:00-18:00"),
        ("reserve = { percent = 60, hours = \"09:00-18:00\", zone = \"Mars\" }", "no time zone"),
    ];
    for (config, complaint) in configs {
        sandbox.config(&(command_account("a", 1) + config));
        sandbox.fleet(&BATCH).exits(2).says(complaint).says("config.toml:");
    }
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn a_whole_reserve_keeps_jobs_off_an_account_in_the_local_hours() {
    let mut sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
    let clock = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%H:%M");
    let reserve = format!("reserve = {{ percent = 100, hours = \"{}-{}\" }}", clock(8), clock(10));
    sandbox.config(&(command_account("a", 1) + &reserve));
    sandbox.set("TZ", "UTC0");
    sandbox.fleet(&BATCH).ok();
    sandbox.set("TZ", "JST-9");
    sandbox.fleet(&batch_with(&["--wait", "0"])).exits(75).says("keeps it for your own hours");
    assert_eq!(sandbox.agent_runs().len(), 1);
}
