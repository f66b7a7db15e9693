//! What a job cost, and `fleet usage`.

use serde_json::{Value, json};

use crate::site::{Checks, Site};

const PRICES: &str = "[prices]\nauto = { input = 1, output = 1 }\n\
    'composer-2.5' = { input = 1000, output = 2000, cache_write = 500 }\n\
    sonnet = { input = 1000, output = 1000 }\n";

fn usage(site: &Site, by: &str) -> Vec<Value> {
    serde_json::from_value(site.fleet(&["usage", "--json", "--by", by]).ok().json()).unwrap()
}

#[test]
fn cost_is_reported_else_estimated_else_unknown() {
    let site = Site::bare();
    site.configure(PRICES);
    let cost = |how| site.job(how, "hello").ok()["cost"].clone();
    assert_eq!(
        cost("claude -m sonnet"),
        json!({"usd": 0.001, "source": "reported", "billed": false})
    );
    assert_eq!(
        cost("cursor -m composer-2.5"),
        json!({"usd": 0.04, "source": "estimated", "billed": false})
    );
    for unknown in ["cursor", "cursor -m auto", "codex", "one"] {
        assert_eq!(cost(unknown), json!(null), "{unknown}");
    }
}

#[test]
fn money_billed_is_kept_apart_from_list_price() {
    let site = Site::bare();
    site.configure(
        "[accounts.paid]\nvendor = 'claude'\nenv = { ANTHROPIC_API_KEY = 'made-up-key' }",
    );
    assert_eq!(site.job("paid", "hello").ok()["cost"]["billed"], true);
    site.job("claude", "hello").ok();
    let rows = usage(&site, "account");
    let money: Vec<_> =
        rows.iter().map(|r| json!([r["account"], r["billed_usd"], r["covered_usd"]])).collect();
    assert_eq!(money, [json!(["claude", null, 0.001]), json!(["paid", 0.001, null])]);
}

#[test]
fn usage_is_grouped_and_includes_failed_attempts() {
    let site = Site::bare();
    let jobs = [json!({"prompt": "hello"}), json!({"prompt": "WRITE a\nFAIL context"})];
    site.batch("--prefer claude -m haiku --access edit", &jobs).exits(1);
    site.job("one", "hello").ok();

    let rows = usage(&site, "account,model,batch,day");
    let [claude, one] = &rows[..] else { panic!("{rows:#?}") };
    assert_eq!(
        json!([claude["model"], claude["attempts"], claude["failed"]]),
        json!(["haiku", 2, 1])
    );
    assert_eq!(claude["usage"]["output"], 40);
    assert!(claude.get_str("batch").starts_with("b-"));
    assert!(claude.get_str("day").parse::<jiff::civil::Date>().is_ok());
    assert_eq!(json!([one["batch"], one["usage"], one["unpriced"]]), json!([null, null, 1]));
    let table = site.fleet(&["usage"]).ok().says("2 attempts is unknown").stdout;
    assert!(table.lines().last().unwrap().starts_with("total"), "{table}");
}

#[test]
fn a_day_is_the_local_one() {
    // At any moment the date in one of these differs from UTC's.
    for (zone, hours) in [("EAST-14", 14), ("WEST+12", -12)] {
        let mut sandbox = fleet_tests::Sandbox::with_batch(1, &[]);
        let outcome = sandbox.set("TZ", zone).fleet(&["run", "--json", "hello"]).ok().json();
        let ended: jiff::Timestamp = outcome.get_str("finished_at").parse().unwrap();
        let day = jiff::tz::offset(hours).to_datetime(ended).date().to_string();
        assert_eq!(sandbox.fleet(&["usage", "--by=day", "--json"]).ok().json()[0]["day"], day);
    }
}
