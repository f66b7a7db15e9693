//! Budgets. A request to the Claude stand-in counts as 220 tokens, and a turn of Cursor's as 45.

use fleet_tests::eventually;
use serde_json::json;

use crate::site::{Checks, Site};

#[test]
fn a_job_is_stopped_and_goes_on_only_with_more() {
    let site = Site::new();
    let prompt = format!("READ a.txt\nAWAIT {}", site.path("gate").display());
    let stopped = site.job("claude --budget 200", &prompt).fails("budget", "200 tokens");
    assert_eq!(stopped["status"], "failed");

    let turns = || site.claude.starts().iter().filter(|args| args.contains("--resume")).count();
    site.write("gate", "");
    site.fleet(&["resume", "--json", "--last"]).json().fails("budget", "larger `--budget`");
    assert_eq!(turns(), 0);
    site.fleet(&["resume", "--json", "--last", "--budget", "9k"]).json().ok();
    assert_eq!(turns(), 1);
}

#[test]
fn dollars_are_counted_as_the_job_runs() {
    let site = Site::new();
    site.configure("[prices.sonnet]\ninput = 1000\noutput = 1000");
    let prompt = format!("READ a.txt\nAWAIT {}", site.path("never").display());
    site.job("claude -m sonnet --budget 0.21usd", &prompt).fails("budget", "$0.21");
}

#[test]
fn a_vendor_that_states_cost_last_is_given_what_is_left() {
    let site = Site::new();
    let stopped = site.job("claude --budget 0.0015usd", &"READ a.txt\n".repeat(9));
    assert_eq!(stopped.fails("budget", "$0.0015")["cost"]["usd"], 0.002);
    let stopped = site.fleet(&["resume", "--json", "--last", "--budget", "0.0045usd"]).json();
    assert_eq!(stopped.fails("budget", "$0.0045")["cost"]["usd"], 0.005);
}

#[test]
fn an_answer_whose_usage_comes_last_is_kept_but_not_repaired() {
    let site = Site::new();
    assert_eq!(
        site.job("cursor --budget 10", "SAY paid for").ok().notes("over its budget")["text"],
        "paid for"
    );
    site.write("s.json", r#"{"type": "object"}"#);
    let unfit =
        site.job("cursor --budget 10 --schema ../s.json", "SAY words").fails("budget", "schema");
    assert_eq!(unfit["usage"]["output"], 5);
}

#[test]
fn cache_reads_count_at_their_price_ratio_or_a_tenth() {
    let site = Site::bare();
    let over = |budget: u32| {
        let outcome = site.job(&format!("cursor -m composer-2.5 --budget {budget}"), "hello").ok();
        outcome["notes"].to_string().contains("budget")
    };
    assert_eq!((over(44), over(46)), (true, false));
    site.configure("[prices.'composer-2.5']\ninput = 2\noutput = 2\ncache_read = 1");
    assert_eq!((over(84), over(86)), (true, false));
}

#[test]
fn a_spent_batch_starts_no_more_and_can_be_continued() {
    let site = Site::bare();
    let jobs: Vec<_> = (0..4).map(|n| json!({"prompt": format!("SAY {n}")})).collect();
    let run =
        |budget: &str| site.batch(&format!("--prefer cursor -j 1 --batch-budget {budget}"), &jobs);
    for _ in 0..2 {
        assert_eq!(run("80").exits(1).says("budget of 80 tokens").lines().len(), 2);
    }
    site.batch("-j 1", &jobs).exits(1).says("keeping that run's --batch-budget of 80 tokens");
    let carried: Vec<_> =
        run("1k").ok().lines().iter().map(|o| o["carried_over"] == true).collect();
    assert_eq!(carried, [true, true, false, false]);
}

#[test]
fn a_budget_that_cannot_be_counted_is_refused() {
    let site = Site::bare();
    site.configure("[prices.auto]\ninput = 1\noutput = 1");
    site.refuses("--prefer one --budget 1k", "no tokens");
    site.refuses("--prefer cursor --budget 1usd", "no price");
    site.refuses("--prefer cursor -m composer-2.5 --budget 1usd", "no price");
    site.batch("--prefer cursor --batch-budget 1usd", &[json!({"prompt": "hello"})]).exits(2);
    let unpriced_default = site.begin("run --prefer codex --budget 1usd", "hello").finish();
    assert_ne!(unpriced_default.says("no price").code, Some(0));
}

/// A prompt for which Claude makes two requests, and then waits.
fn unending(site: &Site) -> String {
    format!("READ a.txt\nREAD b.txt\nAWAIT {}", site.path("gate").display())
}

fn kill_after_two_requests(site: &Site, args: &[&str]) {
    let running = site.start_fleet(args);
    // The log is stored after the usage that came before it.
    eventually("the second request is logged", || {
        let jobs = site.fleet(&["jobs", "--json"]).ok().json();
        let job = jobs[0]["job"].as_str();
        job.is_some_and(|job| site.fleet(&["logs", job]).stdout.contains("b.txt"))
    });
    running.kill();
}

fn was_resumed(site: &Site) -> bool {
    site.claude.starts().iter().any(|args| args.contains("--resume"))
}

#[test]
fn what_an_attempt_used_before_fleet_was_killed_still_counts() {
    for (budget, shown) in [("200", "200 tokens"), ("0.002usd", "$0.002")] {
        let site = Site::new();
        kill_after_two_requests(&site, &["run", "--prefer=claude", &unending(&site)]);
        let resumed = site.fleet(&["resume", "--json", "--last", "--budget", budget]).json();
        assert_eq!(resumed.fails("budget", shown)["cost"], json!(null));
        assert!(!was_resumed(&site));
    }
}

#[test]
fn it_counts_for_the_batch_too() {
    for budget in ["200", "0.002usd"] {
        let site = Site::new();
        site.write("one.jsonl", json!({"prompt": unending(&site)}).to_string());
        let batch = ["batch", "../one.jsonl", "--prefer=claude"];
        kill_after_two_requests(&site, &batch);
        site.fleet(&[&batch[..], &["--batch-budget", budget]].concat()).exits(1).says("budget of");
        assert!(!was_resumed(&site));
    }
}
