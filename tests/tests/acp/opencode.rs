use fleet_core::FailureKind;
use serde_json::{Value, json};

use crate::{received, rig, rig_with, starts};

fn logged(session: &str) -> String {
    let line = format!(
        "level=ERROR message=\"stream error\" session.id={session} small=false \
         error.error=\"AI_APICallError: Monthly usage limit reached. It resets in 3 days.\""
    );
    format!("CALL log {}", json!({"line": line}))
}

#[tokio::test]
async fn a_silent_sleep_through_a_spent_quota_is_noticed() {
    let rig = rig("opencode");
    let run = rig.ask(&format!("{}\nSLEEP 600", logged("$ID"))).await;
    let failure = run.failed(FailureKind::Quota);
    assert!(failure.message.starts_with("Monthly usage limit") && failure.retry_at.is_some());
    assert_eq!(received(&rig, "session/cancel").len(), 1);
}

#[tokio::test]
async fn another_sessions_error_is_not_this_ones() {
    let script = format!("{}\nSLEEP 0.1\nSAY fine", logged("$ID2"));
    assert_eq!(rig("opencode").ask(&script).await.answer(), "fine");
}

#[tokio::test]
async fn inherits_only_the_providers_key_that_is_named() {
    let rig = rig_with("opencode", |sandbox, settings| {
        sandbox.set("GROQ_API_KEY", "named").set("MISTRAL_API_KEY", "stray");
        settings.api_key_env = Some("GROQ_API_KEY".into());
    });
    rig.ask("SAY hi").await.answer();
    let env = &starts(&rig)[0]["env"];
    assert_eq!((&env["GROQ_API_KEY"], env.get("MISTRAL_API_KEY")), (&json!("named"), None));
}

#[tokio::test]
async fn keeps_the_users_inline_config() {
    let own = json!({"model": "own/model", "agent": {"title": {"model": "own/small"}}});
    let rig = rig_with("opencode", |sandbox, _| {
        sandbox.set("OPENCODE_CONFIG_CONTENT", own.to_string());
    });
    rig.ask("SAY hi").await.answer();
    let passed = starts(&rig)[0]["env"]["OPENCODE_CONFIG_CONTENT"].take();
    let config: Value = serde_json::from_str(passed.as_str().unwrap()).unwrap();
    assert_eq!(config["model"], "own/model");
    assert_eq!(config["agent"]["title"], json!({"model": "own/small", "disable": true}));
}
