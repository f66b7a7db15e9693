use fleet_core::{Billing, FailureKind, Scope};
use fleet_tests::conformance::Rig;

use crate::{error, received, rig, rig_with, starts};

const ON_PLAN: &str = r#"{
  // "selectedType": "gemini-api-key",
  "security": {"auth": {"selectedType": "oauth-personal"}},
  "billing": {"overageStrategy": "always"}
}"#;

fn retry(message: &str, seconds: u32) -> String {
    let body = format!(r#"{{"error":{{"code":429,"message":"{message}"}}}}"#);
    format!("THINK [Retry 1/10] {body}. Retrying in {seconds}s...")
}

#[tokio::test]
async fn does_not_wait_while_the_cli_retries_through_a_limit() {
    let rig = rig("gemini");
    let brief = retry("Slow down", 5);
    for (notices, kind) in [
        (retry("You exceeded your current quota", 5), FailureKind::Quota),
        (retry("Slow down", 50), FailureKind::Throttle),
        (format!("{brief}\n{brief}"), FailureKind::Throttle),
    ] {
        rig.ask(&format!("{notices}\nSLEEP 600")).await.failed(kind);
    }
    assert_eq!(received(&rig, "session/cancel").len(), 3);
    assert_eq!(rig.ask(&format!("{brief}\nSAY one\n{brief}\nSAY two")).await.answer(), "onetwo");
}

#[tokio::test]
async fn a_models_own_limit_holds_only_that_model() {
    let spent = error(429, "You have exhausted your daily quota on this model.");
    let run = rig("gemini").ask_with(&spent, |turn| turn.model = Some("gemini-pro".into())).await;
    assert_eq!(run.failed(FailureKind::Quota).scope, Scope::only(["gemini-pro"]));
}

#[tokio::test]
async fn spends_no_credits_unless_allowed() {
    let rig =
        rig_with("gemini", |sandbox, _| drop(sandbox.write("home/.gemini/settings.json", ON_PLAN)));
    assert_eq!(rig.can().billing, Some(Billing::Plan));
    assert!(
        rig.ask("SAY hi").await.failed(FailureKind::Billing).message.contains("overageStrategy")
    );
    assert!(starts(&rig).is_empty());
    rig.ask_with("SAY hi", |turn| turn.overage = true).await.answer();
}

#[tokio::test]
async fn a_key_is_used_only_when_named_and_then_wins_over_the_login() {
    let with_key = async |named: Option<&str>| -> (Rig, serde_json::Value) {
        let rig = rig_with("gemini", |sandbox, settings| {
            sandbox.set("GEMINI_API_KEY", "made-up").write("home/.gemini/settings.json", ON_PLAN);
            settings.api_key_env = named.map(str::to_owned);
        });
        rig.adapter.login().await.unwrap();
        let env = starts(&rig)[0]["env"].take();
        (rig, env)
    };
    assert_eq!(with_key(None).await.1.get("GEMINI_API_KEY"), None);
    let (rig, env) = with_key(Some("GEMINI_API_KEY")).await;
    assert_eq!(env["GEMINI_API_KEY"], "made-up");
    assert_eq!(env["GEMINI_CLI_HOME"].as_str(), rig.sandbox.path("state/gemini/home").to_str());
    assert_eq!(rig.can().billing, Some(Billing::Metered));
}

#[tokio::test]
async fn trusts_a_folder_only_if_it_has_no_settings() {
    let rig = rig("gemini");
    assert_eq!(rig.ask("SAY hi").await.notes, [""; 0]);
    rig.sandbox.write("project/.gemini/settings.json", "{}");
    assert!(rig.ask("SAY hi").await.notes[0].contains(".gemini/settings.json"));
    let trust = starts(&rig).into_iter().map(|mut s| s["env"]["GEMINI_CLI_TRUST_WORKSPACE"].take());
    assert_eq!(trust.collect::<Vec<_>>(), ["true", "false"]);
}
