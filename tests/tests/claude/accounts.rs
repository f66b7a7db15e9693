//! Who pays, and what the account reports of itself.

use fleet_core::{Access, Billing, FailureKind, Speed, Spend, adapter::Conversation};
use fleet_tests::{model::Account, plan::Plan};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::rig;

#[tokio::test]
async fn an_ambient_key_is_withheld_along_with_its_url() {
    let rig = Plan::rig("claude", Account::default(), |sandbox, _| {
        sandbox
            .set("ANTHROPIC_AUTH_TOKEN", "ambient")
            .set("ANTHROPIC_BASE_URL", "http://127.0.0.1:1");
    });
    let run = rig.ask_with("RUN env", |turn| turn.access = Access::Full).await;
    assert!(
        run.answer().contains("CLAUDE_CONFIG_DIR") && !run.text.contains("ANTHROPIC"),
        "{}",
        run.text
    );
}

#[tokio::test]
async fn a_named_key_goes_in_the_variable_that_fits_it() {
    for (key, url, variable, billing) in [
        ("sk-ant-api03-made-up", None, "ANTHROPIC_API_KEY", Billing::Metered),
        ("sk-ant-oat01-made-up", None, "CLAUDE_CODE_OAUTH_TOKEN", Billing::Plan),
        ("another-providers", Some("http://127.0.0.1:1"), "ANTHROPIC_AUTH_TOKEN", Billing::Metered),
    ] {
        let rig = Plan::rig("claude", Account::default(), |sandbox, settings| {
            sandbox.set("OWN", key);
            settings.api_key_env = Some("OWN".into());
            settings.env.extend(url.map(|url| ("ANTHROPIC_BASE_URL".into(), url.into())));
        });
        let run = rig.ask_with("RUN env", |turn| turn.access = Access::Full).await;
        assert!(run.answer().contains(&format!("{variable}=[redacted]")), "{}", run.text);
        assert_eq!(rig.can().billing, Some(billing));
        assert_eq!(run.cost.is_some(), url.is_none());
        assert_eq!(rig.adapter.models().await.unwrap().models.is_empty(), url.is_some());
    }
}

#[tokio::test]
async fn a_probe_gives_percentages_and_each_models_window() {
    let rig = rig(Account::default());
    let scoped = json!({"kind": "weekly_scoped", "percent": 97, "scope": {"model": {"display_name": "Fable"}}});
    let usage = json!({
        "five_hour": {"utilization": 1, "resets_at": "2027-01-05T15:00:00+00:00"},
        "seven_day": {"utilization": 50}, "seven_day_opus": null, "seven_day_cowork": {"utilization": 100},
        "limits": [scoped, {"kind": "weekly_all", "percent": 58}],
        "extra_usage": {"is_enabled": true, "monthly_limit": 4000, "used_credits": 250, "currency": "USD"},
    });
    rig.sandbox.write("home/.plan/usage.json", usage.to_string());
    let quota = rig.adapter.quota().await.unwrap();
    let seen = quota
        .windows
        .iter()
        .map(|w| (&*w.label, w.used_percent, w.scope.contains("claude-opus-5-6")));
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [("5h", 1.0, true), ("7d", 58.0, true), ("7d fable", 97.0, false)]
    );
    assert_eq!((quota.billing, quota.bills_overage), (Some(Billing::Plan), Some(true)));
    assert_eq!(quota.on_demand, Some(Spend { used_usd: 2.5, limit_usd: Some(40.0) }));

    rig.sandbox.write("home/.plan/usage.json", "null");
    let unread = rig.adapter.quota().await.unwrap();
    assert!(unread.windows.is_empty() && unread.problem.is_some());
}

#[tokio::test]
async fn a_cached_reading_of_unknown_age_is_taken_to_be_an_hour_old() {
    let rig = rig(Account::default());
    assert_eq!(rig.adapter.quota().await.unwrap().as_of, None);
    rig.sandbox.write("home/.plan/usage.json", r#"{"five_hour": {"utilization": 60}}"#);
    // This cache holds other figures, so it is not where those came from.
    let cache = json!({"fetchedAtMs": Timestamp::now().as_millisecond(),
        "utilization": {"five_hour": {"utilization": 99}}});
    rig.sandbox
        .write("home/.plan/.claude.json", json!({"cachedUsageUtilization": cache}).to_string());
    let as_of = rig.adapter.quota().await.unwrap().as_of.unwrap();
    assert!(as_of <= Timestamp::now() - SignedDuration::from_hours(1));
}

#[tokio::test]
async fn each_sign_of_credits_holds_the_model_until_a_stated_time() {
    const LATER: i64 = 4_102_444_800;
    let full_window = json!({"seven_day_overage_included": {"utilization": 1, "resetsAt": LATER}});
    let rig = rig(Account::default());
    for (event, stated) in [
        (json!({"status": "allowed", "rateLimitType": "overage", "resetsAt": LATER}), true),
        (json!({"overageInUse": true, "overageResetsAt": 1, "unifiedWindows": full_window}), true),
        (json!({"overageInUse": true, "rateLimitType": "five_hour", "resetsAt": LATER}), false),
        (json!({"isUsingOverage": true}), false),
    ] {
        rig.sandbox.write("home/.plan/event.json", event.to_string());
        let run = rig.ask_with("SAY hi", |turn| turn.model = Some("fable".into())).await;
        let failure = run.failed(FailureKind::Quota);
        let until = failure.retry_at.unwrap();
        assert_eq!(until.as_second() == LATER, stated, "{event}");
        assert!(until > Timestamp::now() && until.to_string().ends_with("-01T00:00:00Z"));
        assert!(failure.scope.contains("fable") && !failure.scope.contains("opus"), "{event}");
    }
}

#[tokio::test]
async fn an_old_release_gets_no_prompt() {
    let rig = rig(Account::default());
    for version in ["null", r#""2.1.344""#] {
        rig.sandbox.write("home/.plan/version.json", version);
        let run = rig.ask("SAY hi").await;
        assert!(run.failed(FailureKind::NotInstalled).message.contains("2.1.345"));
        assert_eq!(run.conversation, None);
        assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::NotInstalled);
    }
}

#[tokio::test]
async fn the_catalog_resolves_aliases() {
    let catalog = rig(Account::default()).adapter.models().await.unwrap();
    assert_eq!(catalog.default_model().unwrap().resolves_to.as_deref(), Some("claude-opus-5-6"));
    assert_eq!(catalog.find("claude-haiku-5-5", None).unwrap().speed, Speed::Fast);
}

#[tokio::test]
async fn overage_stops_a_turn_and_keeps_its_conversation() {
    let rig = rig(Account { used_percent: 100.0, overage: true, ..Account::default() });
    let run = rig.ask("READ absent\nSLEEP 600").await;
    assert!(run.failed(FailureKind::Quota).retry_at.is_some() && run.conversation.is_some());
    assert!(
        rig.ask_with("READ absent\nSAY paid", |turn| turn.overage = true)
            .await
            .answer()
            .ends_with("paid")
    );
}

#[tokio::test]
async fn a_bad_effort_is_refused_before_anything_starts() {
    let rig = rig(Account::default());
    let run = rig.ask_with("SAY hi", |turn| turn.effort = Some("hihg".into())).await;
    assert!(run.failed(FailureKind::Invalid).message.contains("`high`"));
    assert_eq!(rig.kept::<Plan>().starts(), [""; 0]);
}

#[tokio::test]
async fn the_interface_opens_on_the_same_login_and_conversation() {
    let rig = rig(Account::default());
    let mut turn = rig.turn("");
    turn.resume = Some(Conversation::new("1cef6baa"));
    let launch = rig.adapter.interactive(&turn).await.unwrap();
    assert_eq!(
        (launch.args, launch.cwd),
        (vec!["--resume=1cef6baa".into()], rig.sandbox.project())
    );
    assert_eq!(launch.env[std::ffi::OsStr::new("CLAUDE_CONFIG_DIR")], rig.kept::<Plan>().home());
}
