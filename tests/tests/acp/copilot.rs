use std::ffi::OsStr;

use fleet_core::{Billing, FailureKind, Usage, adapter::Conversation};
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

#[tokio::test]
async fn reads_quota_from_the_cli() {
    let rig = rig("copilot");
    let read = async |snapshots: Value| {
        rig.sandbox.write("home/agent/quota", json!({"quotaSnapshots": snapshots}).to_string());
        rig.adapter.quota().await.unwrap()
    };
    let quota = read(json!({
        "chat": {"entitlementRequests": -1, "remainingPercentage": 100},
        "premium_interactions": {"entitlementRequests": 300, "remainingPercentage": 1,
            "overageAllowedWithExhaustedQuota": true, "resetDate": "2027-03-01"},
    }))
    .await;
    let [window] = &quota.windows[..] else { panic!("{quota:?}") };
    assert_eq!((window.used_percent, window.length_s), (99.0, Some(28 * 86400)));
    assert_eq!(window.resets_at, "2027-03-01T00:00:00Z".parse().ok());
    assert_eq!((quota.bills_overage, quota.billing), (Some(true), Some(Billing::Plan)));

    let seat = json!({"entitlementRequests": 0, "remainingPercentage": 100});
    assert_eq!(read(json!({"premium_interactions": seat})).await.windows, []);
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
    assert_eq!(rig.can().billing, Some(Billing::Plan));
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
