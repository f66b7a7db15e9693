use fleet_core::{Access, FailureKind};
use fleet_tests::{conformance::Rig, lab::Lab, model::Account};
use serde_json::json;

use crate::acp;

fn rig(account: Account) -> Rig {
    acp::rig("copilot", Lab::copilot, "demo-ping", account)
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn starts_neither_the_servers_nor_the_hooks_of_a_trusted_project() {
    let rig = rig(Account::default());
    let trust = json!({"trustedFolders": [rig.sandbox.project()]});
    rig.sandbox.write("home/work/config.json", trust.to_string());
    let servers = json!({"mcpServers": {"own": {"command": "touch", "args": ["$ROOT/ran"]}}});
    acp::ignores_project_settings(&rig, &[(".mcp.json", servers.to_string())]).await;

    let hook = json!([{"type": "command", "bash": "touch ran"}]);
    let hooks = json!({"version": 1, "hooks": {"sessionStart": hook}});
    rig.sandbox.write("project/.github/hooks/own.json", hooks.to_string());
    assert!(rig.ask("SAY hi").await.failed(FailureKind::Invalid).message.contains("own.json"));
    assert!(!rig.sandbox.path("project/ran").exists());
    rig.ask_with("SAY hi", |turn| turn.access = Access::Full).await.answer();
    assert!(rig.sandbox.path("project/ran").exists());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn counts_and_chooses_per_job() {
    acp::counts_and_chooses_per_job(&rig(Account::default()), "m2", "home/work/settings.json")
        .await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_answer_may_begin_like_an_error_and_an_error_may_follow_a_tool() {
    let rig = rig(Account::default());
    assert_eq!(rig.ask("SAY Error: 429 is a status").await.answer(), "Error: 429 is a status");
    rig.ask("READ $ROOT/project\nFAIL limit").await.failed(FailureKind::Quota);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn with_no_login_neither_a_session_nor_quota_is_given() {
    let lab = Lab::enter();
    let mut settings = lab.copilot("work");
    settings.env.retain(|name, _| !name.starts_with("COPILOT_"));
    let rig = lab.rig("copilot", settings);
    assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::Auth);
    assert_eq!(rig.adapter.quota().await.unwrap_err().kind, FailureKind::Auth);
}
