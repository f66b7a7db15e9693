//! What the real Codex says about money.

use fleet_core::{Billing, Quota, adapter::Progress};
use fleet_tests::{
    conformance::Rig,
    lab::Lab,
    model::{Account, Dictated, MockModel},
};
use serde_json::{Value, json};

use crate::codex::rig;

async fn read_quota(rig: &Rig, usage: &Value) -> Quota {
    rig.kept::<MockModel>().dictate("/wham/usage", Dictated::json(200, usage.clone()));
    rig.adapter.quota().await.unwrap()
}

fn levels(quota: &Quota) -> Vec<(&str, f64)> {
    quota.windows.iter().map(|window| (&*window.label, window.used_percent)).collect()
}

fn credits() -> Value {
    json!({"has_credits": true, "unlimited": false, "balance": "9"})
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_seat_with_only_credits_is_metered_up_to_its_cap() {
    let rig = rig(Account::default());
    let cap = json!({"source": "workspace", "limit": "100", "used": "40", "remaining": "60",
        "used_percent": 40, "remaining_percent": 60, "reset_after_seconds": 9,
        "reset_at": 2_000_000_000});
    let mut seat = json!({"plan_type": "self_serve_business_usage_based", "rate_limit": null,
        "credits": credits(), "spend_control": {"reached": false, "individual_limit": cap}});
    let quota = read_quota(&rig, &seat).await;
    assert_eq!((quota.billing, levels(&quota)), (Some(Billing::Metered), vec![("spend", 40.0)]));
    assert_eq!(quota.windows[0].resets_at.unwrap().as_second(), 2_000_000_000);
    assert_eq!(rig.adapter.login().await.unwrap().billing, Some(Billing::Metered));

    seat["spend_control"]["reached"] = true.into();
    assert_eq!(levels(&read_quota(&rig, &seat).await), [("spend", 100.0)]);

    let uncapped = read_quota(&rig, &json!({"plan_type": "business", "credits": credits()})).await;
    assert_eq!(uncapped.billing, Some(Billing::Metered));
    assert_eq!(levels(&uncapped), [("spend", 0.0)]);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn spend_controls_outrank_the_percentages() {
    let rig = rig(Account::default());
    let window = json!({"used_percent": 5, "limit_window_seconds": 18_000,
        "reset_after_seconds": 9, "reset_at": 2_000_000_000});
    let limit =
        |allowed| json!({"allowed": allowed, "limit_reached": false, "primary_window": window});
    let plan = json!({"plan_type": "team", "account_id": "plan", "user_id": "user",
        "rate_limit": limit(true), "credits": credits()});
    assert_eq!(levels(&read_quota(&rig, &plan).await), [("5h", 5.0)]);
    for (key, value, credits_go_on) in [
        ("spend_control", json!({"reached": true}), false),
        ("rate_limit_reached_type", json!({"type": "workspace_member_usage_limit_reached"}), false),
        ("rate_limit", limit(false), true),
    ] {
        let mut stopped = plan.clone();
        stopped[key] = value;
        let quota = read_quota(&rig, &stopped).await;
        assert_eq!(levels(&quota), [("5h", 100.0)], "{key}");
        assert_eq!(quota.bills_overage, Some(credits_go_on), "{key}");
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_unfamiliar_reading_is_a_problem() {
    let quota = read_quota(&rig(Account::default()), &json!({"plan_type": "new"})).await;
    assert!(quota.billing.is_none() && quota.problem.is_some(), "{quota:?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_response_after_a_full_window_is_billed() {
    for (used_percent, billed) in [(99.0, false), (100.0, true)] {
        let rig = rig(Account { used_percent, overage: true, ..Account::default() });
        let run = rig.ask_with("RUN true", |turn| turn.overage = true).await;
        run.answer();
        assert_eq!(run.progress.contains(&Progress::Billed), billed, "{run:#?}");
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_costlier_tier_applies_only_if_the_account_asks_for_it() {
    for (users_tier, command, sent) in [
        ("fast", "codex", Value::Null),
        ("flex", "codex", json!("flex")),
        ("flex", "codex -c service_tier=fast", json!("priority")),
    ] {
        let lab = Lab::enter();
        let mut settings = lab.codex("plan");
        settings.command = command.split(' ').map(Into::into).collect();
        let config = "home/plan/config.toml";
        let tier = format!("service_tier = '{users_tier}'\n");
        lab.sandbox.write(config, lab.sandbox.read(config) + &tier);
        let rig = lab.rig("codex", settings);
        let first = rig.ask("SAY hi").await;
        rig.ask_with("SAY again", |turn| turn.resume = first.conversation.clone()).await.answer();
        let mut requests = rig.kept::<MockModel>().requests();
        requests.retain(|request| request.method == "POST");
        let tiers: Vec<_> =
            requests.iter().map(|post| post.json()["service_tier"].take()).collect();
        assert_eq!(tiers, [sent.clone(), sent], "{command}");
    }
}
