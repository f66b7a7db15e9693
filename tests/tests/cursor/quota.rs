//! What each kind of plan reads as.

use fleet_core::{Billing, FailureKind, Quota, Spend};
use fleet_tests::cursor_quota::USAGE;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::*;

const DAY_MS: i64 = 86_400_000;
const END_MS: i64 = 4_000_000_000_000;

fn cycle(days: i64, plan_usage: Value, on_demand: Value) -> Value {
    json!({"billingCycleStart": (END_MS - days * DAY_MS).to_string(),
        "billingCycleEnd": END_MS.to_string(), "planUsage": plan_usage, "spendLimitUsage": on_demand})
}

fn pools() -> Value {
    json!({"autoPercentUsed": 1, "apiPercentUsed": 100, "totalPercentUsed": 40})
}

async fn read(answers: &[(&str, Value)]) -> Result<Quota, fleet_core::Failure> {
    let rig = rig();
    for (method, body) in answers {
        stand_in(&rig).dashboard.answer(method, 200, body.clone());
    }
    rig.adapter.quota().await
}

fn percentages(quota: &Quota) -> Vec<(&str, f64)> {
    quota.windows.iter().map(|window| (window.label.as_str(), window.used_percent)).collect()
}

fn judged_by<'a>(quota: &'a Quota, model: &str) -> Vec<&'a str> {
    quota.windows.iter().filter(|w| w.scope.contains(model)).map(|w| w.label.as_str()).collect()
}

#[tokio::test]
async fn a_monthly_plan_has_a_window_for_each_pool() {
    let used = json!({"autoPercentUsed": 1.045, "apiPercentUsed": "146.4", "totalPercentUsed": -3,
        "includedSpend": 23222, "limit": 40000});
    let mut usage = cycle(30, used, json!({"limitType": "user"}));
    usage["autoBucketModels"] = json!(["default", "vega"]);
    let quota = read(&[(USAGE, usage)]).await.unwrap();
    assert_eq!(percentages(&quota), [("total", 0.0), ("auto", 1.045), ("api", 100.0)]);
    for window in &quota.windows {
        assert_eq!(window.resets_at, Timestamp::from_millisecond(END_MS).ok());
        assert_eq!(window.length_s, Some(30 * 86400));
    }
    for model in ["auto", "composer-2.5", "grok-4.7-high", "cursor-grok-4.6-low", "vega"] {
        assert_eq!(judged_by(&quota, model), ["total", "auto"]);
    }
    assert_eq!(judged_by(&quota, "gpt-5.2"), ["total", "api"]);
    assert_eq!((quota.billing, quota.bills_overage), (Some(Billing::Plan), Some(false)));
    assert_eq!((quota.plan.as_deref(), quota.source.as_deref()), (Some("Pro"), Some("auth.json")));
    assert_eq!(quota.included, Some(Spend { used_usd: 232.22, limit_usd: Some(400.0) }));
    assert_eq!(quota.on_demand, Some(Spend { used_usd: 0.0, limit_usd: None }));
    assert!(!quota.outside_plan.unwrap().contains("gpt-5.2"));
}

#[tokio::test]
async fn a_failed_side_request_does_not_say_that_nothing_bills() {
    let rig = rig();
    stand_in(&rig).dashboard.answer("GetHardLimit", 503, json!({}));
    let quota = rig.adapter.quota().await.unwrap();
    assert_eq!((quota.windows.len(), quota.bills_overage), (3, None));
}

#[tokio::test]
async fn where_a_full_pool_bills_auto_is_judged_by_both() {
    let on_demand = json!({"limitType": "user", "individualLimit": 5000, "individualUsed": 125});
    let quota = read(&[(USAGE, cycle(30, pools(), on_demand))]).await.unwrap();
    assert_eq!(quota.bills_overage, Some(true));
    assert_eq!(quota.on_demand, Some(Spend { used_usd: 1.25, limit_usd: Some(50.0) }));
    assert_eq!(judged_by(&quota, "auto"), ["total", "auto", "api"]);
    assert_eq!(judged_by(&quota, "composer-2.5"), ["total", "auto"]);

    for sign in [
        ("GetHardLimit", json!({"hardLimit": 100})),
        ("GetCreditGrantsBalance", json!({"hasCreditGrants": true, "creditBalanceCents": "900"})),
    ] {
        let quota = read(&[(USAGE, cycle(30, pools(), json!({}))), sign]).await.unwrap();
        assert_eq!(quota.bills_overage, Some(true));
    }
}

#[tokio::test]
async fn a_team_bills_unless_that_is_turned_off() {
    let spend = json!({"totalSpend": 1500, "limit": 2000});
    let team = (USAGE, cycle(30, spend, json!({"limitType": "team"})));
    let quota = read(std::slice::from_ref(&team)).await.unwrap();
    assert_eq!((percentages(&quota), quota.bills_overage), (vec![("total", 75.0)], Some(true)));
    let off = read(&[team, ("GetHardLimit", json!({"noUsageBasedAllowed": true}))]).await.unwrap();
    assert_eq!(off.bills_overage, Some(false));
}

#[tokio::test]
async fn a_weekly_plan_leaves_third_party_models_out() {
    let usage = cycle(7, json!({"autoPercentUsed": 12, "totalPercentUsed": 12}), json!({}));
    let plan = json!({"planInfo": {"planName": "Ultra", "billingCycleEnd": "4100000000000",
        "includedUsagePeriod": "INCLUDED_USAGE_PERIOD_WEEKLY"}});
    for plan in [plan, json!("unreadable")] {
        let quota = read(&[(USAGE, usage.clone()), ("GetPlanInfo", plan)]).await.unwrap();
        assert_eq!(percentages(&quota), [("total", 12.0), ("auto", 12.0)]);
        assert_eq!(quota.windows[0].resets_at, Timestamp::from_millisecond(END_MS).ok());
        let outside = |model| quota.outside_plan.as_ref().unwrap().contains(model);
        assert_eq!(["auto", "grok-4.7-low", "kimi-k3-max"].map(outside), [false, false, true]);
        assert_eq!(quota.bills_overage, Some(true), "its top-ups cannot be seen");
    }
}

#[tokio::test]
async fn what_is_not_stated_is_unknown_and_never_zero() {
    let one_pool = json!({"apiPercentUsed": 30, "includedSpend": 2000, "limit": 2000});
    let quota = read(&[(USAGE, cycle(30, one_pool, Value::Null))]).await.unwrap();
    assert_eq!(percentages(&quota), [("api", 30.0)]);
    for silent in [json!({}), cycle(30, json!({"limit": 2000}), json!({})), json!("<html>")] {
        assert_eq!(read(&[(USAGE, silent)]).await.unwrap_err().kind, FailureKind::Protocol);
    }
}

#[tokio::test]
async fn a_refusal_costs_one_request_and_a_redirect_is_not_followed() {
    for (status, kind) in [
        (401, FailureKind::Auth),
        (429, FailureKind::Throttle),
        (503, FailureKind::Unavailable),
        (307, FailureKind::Protocol),
    ] {
        let rig = rig();
        stand_in(&rig).dashboard.answer(USAGE, status, json!({}));
        let failure = rig.adapter.quota().await.unwrap_err();
        assert_eq!((failure.kind, failure.retry_at.is_some()), (kind, status == 429));
        assert_eq!(stand_in(&rig).dashboard.requests("").len(), 1);
    }
}

#[tokio::test]
async fn a_token_goes_over_plain_http_only_on_loopback() {
    // This address reaches the test's own server, yet is not a loopback address.
    let rig = rig_with(|_, settings| {
        settings.quota_url =
            settings.quota_url.as_ref().map(|url| url.replace("127.0.0.1", "0.0.0.0"));
    });
    assert_mentions(&rig.adapter.quota().await.unwrap_err().message, "`quota_url` must be");
    assert!(stand_in(&rig).dashboard.requests("").is_empty());
}

#[tokio::test]
async fn the_recorded_free_plan_is_read() {
    let body = |name| recording(name).map(|bytes| serde_json::from_slice(&bytes).unwrap());
    let Some((usage, plan)) = body("quota-usage-free.json").zip(body("quota-plan-free.json"))
    else {
        return;
    };
    let quota = read(&[(USAGE, usage), ("GetPlanInfo", plan)]).await.unwrap();
    assert_eq!(percentages(&quota), [("total", 0.0), ("auto", 0.0), ("api", 0.0)]);
    assert_eq!((quota.plan.as_deref(), quota.bills_overage), (Some("Free"), Some(false)));
}
