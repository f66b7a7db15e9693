//! What the real Claude Code says about money.

use fleet_core::{Billing, FailureKind, Quota, adapter::Progress};
use fleet_tests::{
    conformance::Rig,
    lab::Lab,
    model::{Account, Dictated, MockModel},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{claude::rig, plans::sent};

const STATE: &str = "home/plan/.claude.json";
const USAGE: &str = "/api/oauth/usage";

/// A rig whose calls about its account reach the mock too.
fn connected_rig(subscription: &str) -> Rig {
    let lab = Lab::enter();
    let mut settings = lab.claude("plan");
    let proxy = lab.route_claudes_account_calls(&mut settings);
    let login = "home/plan/.credentials.json";
    lab.sandbox.write(login, lab.sandbox.read(login).replace("max", subscription));
    lab.rig("claude", settings).keeping(proxy)
}

fn change_state(rig: &Rig, change: impl FnOnce(&mut Value)) {
    let mut state: Value = serde_json::from_str(&rig.sandbox.read(STATE)).unwrap();
    change(&mut state);
    rig.sandbox.write(STATE, state.to_string());
}

async fn read_quota(rig: &Rig, status: u16, body: Value) -> Quota {
    rig.kept::<MockModel>().dictate(USAGE, Dictated::json(status, body));
    rig.adapter.quota().await.unwrap()
}

fn plan_usage(percent: u32) -> Value {
    let reset = "2100-01-01T00:00:00+00:00";
    let fable = json!({"kind": "weekly_scoped", "group": "weekly", "percent": 97, "resets_at": reset,
        "severity": "normal", "is_active": false, "scope": {"model": {"display_name": "Fable"}}});
    json!({"five_hour": {"utilization": percent, "resets_at": reset}, "limits": [fable]})
}

fn levels(quota: &Quota) -> Vec<(&str, f64)> {
    quota.windows.iter().map(|window| (&*window.label, window.used_percent)).collect()
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn credits_with_no_full_window_stop_the_turn_and_hold_its_model() {
    let account = Account { on_credits: true, ..Account::default() };
    let rig = rig(account);
    let cases = [
        (Some("fable"), "READ $ROOT/project/absent\nSLEEP 600"),
        // The answer is already whole when the bill shows.
        (None, "SAY hi"),
    ];
    for (model, script) in cases {
        let run = rig.ask_with(script, |turn| turn.model = model.map(Into::into)).await;
        let failure = run.failed(FailureKind::Quota);
        assert_eq!(failure.retry_at.unwrap().as_second(), account.credits_reset_at());
        assert!(failure.scope.contains(model.unwrap_or_default()));
        assert!(failure.scope.contains(run.model.as_ref().unwrap()));
        assert!(!failure.scope.contains("claude-sonnet-5-6"));
        assert!(run.progress.contains(&Progress::Billed), "{run:#?}");
        assert!(run.cost.unwrap() > 0.0 && run.usage.unwrap().output > 0, "{run:#?}");
    }
    let allowed = rig.ask_with("SAY paid for", |turn| turn.overage = true).await;
    assert_eq!(allowed.answer(), "paid for");
    assert!(allowed.progress.contains(&Progress::Billed));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_want_of_credits_needs_a_person_and_concerns_one_model() {
    let mut rig = rig(Account::default());
    rig.template.model = Some("fable".into());
    let error = |details| json!({"type": "error", "error": {"type": "rate_limit_error", "message": "No", "details": details}});
    let mut refusals = vec![Dictated::json(429, error(json!({"error_code": "credits_required"})))];
    for reason in ["out_of_credits", "seat_tier_level_disabled"] {
        let headers = [
            ("anthropic-ratelimit-unified-status", "rejected"),
            ("anthropic-ratelimit-unified-reset", "4102444800"),
            ("anthropic-ratelimit-unified-representative-claim", "overage"),
            ("anthropic-ratelimit-unified-overage-status", "rejected"),
            ("anthropic-ratelimit-unified-overage-disabled-reason", reason),
        ];
        let headers = headers.map(|(name, value)| (name, value.to_owned())).into();
        refusals.push(Dictated { status: 429, headers, body: error(Value::Null) });
    }
    for refusal in refusals {
        rig.kept::<MockModel>().dictate("/messages", refusal);
        let run = rig.ask("SAY hi").await;
        let scope = &run.failed(FailureKind::Billing).scope;
        assert!(scope.contains("fable") && !scope.contains("claude-opus-5-6"), "{run:#?}");
        assert!(!run.progress.contains(&Progress::Billed));
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_cached_reading_has_the_age_of_the_cache() {
    let rig = connected_rig("max");
    change_state(&rig, |state| {
        state["cachedGrowthBookFeatures"] =
            json!({"tengu_usage_overage_included_models": ["Fable"]});
    });
    let date_cache = |age: SignedDuration| {
        let millisecond = (Timestamp::now() - age).as_millisecond();
        change_state(&rig, |state| {
            state["cachedUsageUtilization"]["fetchedAtMs"] = millisecond.into();
        });
        Timestamp::from_millisecond(millisecond).ok()
    };
    let before = Timestamp::now();
    let live = read_quota(&rig, 200, plan_usage(60)).await;
    assert_eq!(levels(&live), [("5h", 60.0), ("7d fable", 97.0)]);
    assert!(live.as_of.is_none_or(|at| at >= before), "{live:?}");

    // A young cache is used without asking, and an old one when the service refuses.
    for age in [SignedDuration::from_secs(1), SignedDuration::from_mins(40)] {
        let fetched_at = date_cache(age);
        let cached = read_quota(&rig, 429, json!({})).await;
        assert_eq!((levels(&cached), cached.as_of), (levels(&live), fetched_at));
    }

    let renewed = read_quota(&rig, 200, plan_usage(100)).await;
    assert_eq!(levels(&renewed)[0], ("5h", 100.0));
    assert!(renewed.as_of.is_none_or(|at| at >= before), "{renewed:?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_enterprise_seat_with_no_windows_is_metered() {
    let rig = connected_rig("enterprise");
    let unread = read_quota(&rig, 200, json!({"something": "new"})).await;
    assert!(unread.billing.is_none() && unread.problem.is_some(), "{unread:?}");

    let extra =
        json!({"is_enabled": true, "monthly_limit": 1000, "used_credits": 5, "utilization": 1});
    let seat = json!({"five_hour": null, "seven_day": null, "extra_usage": extra});
    let quota = read_quota(&rig, 200, seat).await;
    assert_eq!((quota.billing, quota.problem), (Some(Billing::Metered), None));
    assert_eq!(rig.adapter.login().await.unwrap().billing, Some(Billing::Metered));

    change_state(&rig, |state| state["cachedUsageUtilization"] = Value::Null);
    assert_eq!(read_quota(&rig, 200, plan_usage(1)).await.billing, Some(Billing::Plan));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_model_that_is_known_to_need_credits_is_outside_the_plan() {
    let rig = connected_rig("pro");
    let outside = async || read_quota(&rig, 200, plan_usage(1)).await.outside_plan.unwrap();
    assert!(!outside().await.contains("fable"));
    change_state(&rig, |state| {
        let needs_credits = json!({"enabled": true, "overageConsentRequired": true});
        state["cachedGrowthBookFeatures"] = json!({"tengu_saffron_lattice": needs_credits});
    });
    let scope = outside().await;
    assert!(scope.contains("fable") && scope.contains("claude-fable-5-2"), "{scope:?}");
    assert!(!scope.contains("claude-opus-5-6") && !scope.contains(""), "{scope:?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn fast_mode_applies_only_if_the_account_asks_for_it() {
    for (command, fast) in [("claude", false), (r#"claude --settings={"fastMode":true}"#, true)] {
        let lab = Lab::enter();
        let mut settings = lab.claude("plan");
        settings.command = command.split(' ').map(Into::into).collect();
        let _proxy = lab.route_claudes_account_calls(&mut settings);
        let available = Dictated::json(200, json!({"enabled": true}));
        lab.model.dictate("/claude_code_penguin_mode", available);
        lab.sandbox.write("home/plan/settings.json", json!({"fastMode": true}).to_string());
        let rig = lab.rig("claude", settings);
        rig.ask_with("SAY hi", |turn| turn.model = Some("fable".into())).await.answer();
        assert_eq!(sent(&rig).contains(r#"\"speed\":\"fast\""#), fast, "{command}");
    }
}
