//! What `usage` says that jobs got for their quota, and the warning about a wasted first try.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fleet::{
    Account, Batch, Failure, FailureKind, Fleet, Job, Quota, Timestamp, Usage, Window,
    adapter::{Adapter, Answer, Capabilities, Progress, Reporter, Turn, async_trait},
};
use fleet_tests::Sandbox;
use serde_json::json;

use crate::support::{Login, assert_fields};

const MINUTE: Duration = Duration::from_mins(1);

/// A plan on which a turn takes a minute, and 4% of a window at `high` effort or else 1%. It answers
/// with its effort, or with `high` if the prompt is `easy`; a prompt `fail` fails. As a reviewer, it
/// accepts only `high`.
#[derive(Clone)]
struct Plan {
    now: Arc<Mutex<Timestamp>>,
    used: Arc<Mutex<f64>>,
}

#[async_trait]
impl Adapter for Plan {
    fn vendor(&self) -> &str {
        "plan"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { usage: true, effort: true, quota_in_jobs: true, ..Capabilities::default() }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let effort = turn.effort.as_deref().unwrap_or_default();
        let size = if effort == "high" { 4 } else { 1 };
        *self.now.lock().unwrap() += MINUTE;
        *self.used.lock().unwrap() += size as f64;
        let window = Window::new("5h", *self.used.lock().unwrap());
        let text = if turn.prompt.contains("Review another") {
            let objections = if turn.prompt.contains("high.") { vec![] } else { vec!["Weak"] };
            json!({"objections": objections}).to_string()
        } else if turn.prompt == "easy" {
            "high.".to_owned()
        } else {
            format!("{effort}.")
        };
        reporter.report(Progress::Text(text)).await;
        reporter.report(Progress::Quota(Quota::from_iter([window]).into())).await;
        let usage =
            Usage { input: 20 * size, cache_write: 5 * size, cache_read: 75 * size, output: 0 };
        reporter.report(Progress::Usage(usage)).await;
        match turn.prompt.as_str() {
            "fail" => Err(FailureKind::Invalid.because("as told")),
            _ => Ok(Answer::default()),
        }
    }
}

fn open(sandbox: &Sandbox) -> (Fleet, Plan) {
    let start = Timestamp::now() - 600 * MINUTE;
    let plan = Plan { now: Arc::new(start.into()), used: Arc::default() };
    let (mut host, now) = (sandbox.host(), plan.now.clone());
    host.clock = Arc::new(move || *now.lock().unwrap());
    let defaults = Job::default().cwd(sandbox.project()).options;
    let builder = Fleet::builder().host(host).defaults(defaults);
    (builder.account("main", Account::new(plan.clone()).slots(1)).build().unwrap(), plan)
}

#[tokio::test]
async fn usage_shares_a_window_among_efforts_by_what_they_cost() {
    let sandbox = Sandbox::default();
    let (fleet, plan) = open(&sandbox);
    // Nothing shows what the first job used, so it counts for neither side.
    let jobs = [("go", "low"), ("go", "low"), ("go", "high"), ("fail", "low"), ("go", "high")];
    for (prompt, effort) in jobs {
        fleet.run(Job::new(prompt).effort(effort)).await.unwrap();
    }
    // Nor does what the person uses between two stretches of work.
    *plan.now.lock().unwrap() += 120 * MINUTE;
    *plan.used.lock().unwrap() += 30.0;
    fleet.run(Job::new("go").effort("max")).await.unwrap();
    fleet.close().await;

    let rows = sandbox.fleet(&["usage", "--by", "model,effort", "--json"]).ok().json();
    assert_fields(&rows[0], &json!({"effort": "high", "cached_share": 0.75}));
    let high = json!({"account": "main", "label": "5h", "used_percent": 8.0, "passed": 2, "passed_per_percent": 0.25});
    assert_eq!(rows[0]["windows"], json!([high]));
    assert_fields(&rows[1]["windows"][0], &json!({"used_percent": 2.0, "passed": 1}));
    assert_fields(&rows[2], &json!({"effort": "max", "windows": []}));
    let table = sandbox.fleet(&["usage", "--by", "effort"]).ok().stdout;
    let low = table.lines().find(|line| line.starts_with("low")).unwrap();
    assert!(low.contains(" 75% ") && low.ends_with("0.5 (main 5h)"), "{table}");
}

#[tokio::test]
async fn a_first_try_is_a_waste_only_if_it_passes_less_often_than_it_costs() {
    for (easy, is_waste) in [(1, true), (5, false)] {
        let sandbox = Sandbox::default();
        let (fleet, _) = open(&sandbox);

        let rules =
            Job::default().effort("low").escalate_effort("high").repairs(0).review("Is it good?");
        let jobs = (0..12).map(|n| if n < easy { "easy" } else { "hard" });
        let batch = Batch::new(jobs).name("night").options(rules.options);
        let mut batch = fleet.batch(batch).await.unwrap();
        while let Some(outcome) = batch.next().await {
            assert!(outcome.as_ref().unwrap().is_ok(), "{outcome:?}");
        }
        let waste = fleet.report("night").await.unwrap().wasted_first_try;
        // With its review, a first try costs 2% and an escalated one 5%.
        let figures = waste.map(|waste| (waste.passed, waste.tried, waste.cost_share));
        assert_eq!(figures, is_waste.then_some((1, 12, Some(0.4))));
        fleet.close().await;
    }
}

#[test]
fn progress_and_the_report_say_that_a_first_try_is_wasted() {
    let (sandbox, _) = Login::set_up("claude", "");
    let last = sandbox.path("last");
    let hard = json!({"prompt": "SAY wrong\nIF taking over: SAY right"});
    let slow = json!({"prompt": format!("AWAIT {}\nSAY right", last.display())});
    sandbox.write("jobs.jsonl", format!("{hard}\n").repeat(20) + &slow.to_string());
    let line =
        "batch ../jobs.jsonl --name night --effort low --escalate-effort high --repairs 0 --check";
    let args = line.split(' ').chain(["grep -q right"]);
    let batch = sandbox.start_fleet(&Vec::from_iter(args));
    batch.until_it_says("the first try wastes quota: it passed 0 of");
    std::fs::write(last, "").unwrap();
    let figures = "try wastes quota: it passed 1 of 21 jobs, and costs 100% of an escalated one";
    batch.finish().ok().says(figures);

    assert!(sandbox.fleet(&["report", "night"]).ok().stdout.contains(figures));
    sandbox.fleet(&["report", "night", "--html", "../report.html"]).ok();
    assert!(sandbox.read("report.html").contains(figures));
}
