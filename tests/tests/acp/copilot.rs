use std::ffi::OsStr;

use fleet_core::{Billing, Failure, FailureKind, Quota, Usage, adapter::Conversation};
use serde_json::{Value, json};

use crate::{rig, rig_with, starts, whole};

const METER: &str = r#"CALL update {"sessionUpdate": "usage_update", "used": 1, "size": 9}"#;
const COUNTED: &str = r#"CALL reply {"result": {"stopReason": "end_turn", "usage": {"inputTokens": 100, "outputTokens": 20, "thoughtTokens": 5, "cachedReadTokens": 40}}}"#;

#[tokio::test]
async fn an_error_in_place_of_an_answer_is_a_failure() {
    let rig = rig("copilot");
    let limit =
        whole("Error: You've hit your rate limit. Please wait for your limit to reset in 3 hours");
    for script in [limit.clone(), format!("READ a\n{limit}\n{COUNTED}")] {
        let run = rig.ask(&script).await;
        assert!(run.failed(FailureKind::Quota).retry_at.is_some());
        assert_eq!(run.said(), "");
    }
    rig.ask(&whole("Error: never seen before")).await.failed(FailureKind::Crash);
}

#[tokio::test]
async fn an_answer_may_look_like_an_error_or_a_notice() {
    let rig = rig("copilot");
    for answer in ["Error: 429 is the status for too many requests", "Info: all is well"] {
        for step in [whole(answer), format!("SAY {answer}")] {
            let run = rig.ask(&format!("{step}\n{COUNTED}")).await;
            assert_eq!(run.answer(), answer);
            assert_eq!(
                run.usage,
                Some(Usage { input: 60, output: 20, cache_read: 40, cache_write: 0 })
            );
        }
    }
}

#[tokio::test]
async fn notices_and_abandoned_text_are_no_part_of_the_answer() {
    let script = [
        &whole("Info: Disabled tools: task"),
        METER,
        "SAY partial",
        &whole("Info: Response was interrupted due to a server error. Retrying..."),
        METER,
        "SAY whole",
        &whole("Info: Session saved"),
        COUNTED,
    ];
    let run = rig("copilot").ask(&script.join("\n")).await;
    assert_eq!((run.answer(), run.said().as_str()), ("whole", "partialwhole"));
}

async fn quota_from(snapshots: Value) -> Result<Quota, Failure> {
    let rig = rig("copilot");
    rig.sandbox.write("home/agent/quota", json!({"quotaSnapshots": snapshots}).to_string());
    rig.adapter.quota().await
}

fn snapshot(entitlement: i64, left: u8, overage: bool) -> Value {
    json!({"entitlementRequests": entitlement, "remainingPercentage": left,
        "overageAllowedWithExhaustedQuota": overage})
}

#[tokio::test]
async fn tells_plans_from_pools() {
    use Billing::{Metered, Plan};
    let (unlimited, none) = (snapshot(-1, 100, false), snapshot(0, 0, false));
    for (premium, chat, billing, used) in [
        (snapshot(300, 1, true), &unlimited, Plan, Some(99.0)),
        (none, &snapshot(50, 20, false), Plan, Some(80.0)),
        (snapshot(-1, 100, false), &unlimited, Plan, None),
        (snapshot(0, 100, true), &unlimited, Metered, None),
    ] {
        let quota =
            quota_from(json!({"premium_interactions": premium, "chat": chat})).await.unwrap();
        let window = quota.windows.first().map(|window| window.used_percent);
        assert_eq!((quota.billing, window), (Some(billing), used), "{premium}");
    }
}

#[tokio::test]
async fn an_unfamiliar_allowance_is_no_room() {
    for snapshots in [
        json!({}),
        json!({"premium_interactions": {"entitlementRequests": 300, "remainingPercentage": 90}}),
        json!({"premium_interactions": snapshot(0, 100, false), "chat": snapshot(-1, 100, false)}),
    ] {
        assert_eq!(quota_from(snapshots).await.unwrap_err().kind, FailureKind::Protocol);
    }
    let renamed = json!({"credits": snapshot(300, 0, true), "chat": snapshot(50, 100, false)});
    let quota = quota_from(renamed).await.unwrap();
    assert!(quota.windows.is_empty() && quota.problem.is_some(), "{quota:?}");
    assert_eq!(quota.bills_overage, Some(true));
}

#[tokio::test]
async fn inherits_nothing_that_changes_who_pays_or_what_is_allowed() {
    let stray = ["GH_TOKEN", "GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL", "COPILOT_ALLOW_ALL"];
    let rig = rig_with("copilot", |sandbox, settings| {
        sandbox.env.extend(stray.map(|name| (name.into(), "true".into())));
        sandbox.set("WORK_TOKEN", "the account's own");
        settings.api_key_env = Some("WORK_TOKEN".into());
    });
    rig.ask("SAY hi").await.answer();
    let env = &starts(&rig)[0]["env"];
    assert_eq!(env["COPILOT_GITHUB_TOKEN"], "the account's own");
    assert_eq!(stray.map(|name| env.get(name)), [None; 4]);
    assert_eq!(rig.can().billing, None);
}

#[tokio::test]
async fn a_provider_of_its_own_is_metered_and_has_no_quota() {
    let rig = rig_with("copilot", |_, settings| {
        settings.env.insert("COPILOT_PROVIDER_BASE_URL".into(), "http://127.0.0.1:1".into());
    });
    assert_eq!((rig.can().billing, rig.can().quota_interval), (Some(Billing::Metered), None));
}

#[tokio::test]
async fn each_vendor_opens_the_conversation_in_its_account_and_folder() {
    for (vendor, flag, variable) in [
        ("copilot", "--resume=-1", "COPILOT_HOME"),
        ("gemini", "--resume=-1", "GEMINI_CLI_HOME"),
        ("opencode", "--session=-1", "XDG_DATA_HOME"),
    ] {
        let rig = rig_with(vendor, |sandbox, settings| settings.home = Some(sandbox.path("work")));
        let mut turn = rig.turn("");
        (turn.resume, turn.model) = (Some(Conversation::new("-1")), Some("large".into()));
        let launch = rig.adapter.interactive(&turn).await.unwrap();
        assert_eq!(launch.args, [flag, "--model=large"]);
        assert_eq!(launch.env[OsStr::new(variable)], rig.sandbox.path("work"));
        assert_eq!(launch.cwd, rig.sandbox.project());
    }
}
