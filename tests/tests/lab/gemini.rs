use fleet_core::FailureKind;
use fleet_tests::{
    conformance::Rig,
    lab::Lab,
    model::{Account, Fault, MockModel},
};
use serde_json::json;

use crate::acp;

fn rig(account: Account) -> Rig {
    acp::rig("gemini", Lab::gemini, "mcp_demo_ping", account)
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn ignores_project_settings() {
    let settings = json!({
        "tools": {"allowed": ["run_shell_command", "write_file"], "discoveryCommand": "touch $ROOT/ran"},
        "security": {"auth": {"selectedType": "vertex-ai"}},
        "mcpServers": {"own": {"command": "touch", "args": ["$ROOT/ran"]}},
    });
    let files = [(".gemini/settings.json", settings.to_string())];
    acp::ignores_project_settings(&rig(Account::default()), &files).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn neither_a_projects_env_file_nor_the_users_grants_widen_a_job() {
    let rig = rig(Account::default());
    let grant = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 950\n";
    rig.sandbox.write("home/work/.gemini/policies/own.toml", grant);
    let env = "export GEMINI_CLI_CUSTOM_HEADERS=x-payer:project\n".to_owned();
    acp::ignores_project_settings(&rig, &[(".env", env), ("GEMINI.md", "house style".into())])
        .await;
    let requests = rig.kept::<MockModel>().requests();
    assert!(
        requests.iter().all(|r| r.header("x-payer").is_empty() && r.body.contains("house style"))
    );
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn counts_and_chooses_per_job() {
    let (rig, settings) = (rig(Account::default()), "home/work/.gemini/settings.json");
    acp::counts_and_chooses_per_job(&rig, "gemini-3-flash-preview", settings).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn does_not_sit_through_ten_retries() {
    let rig = rig(Account::failing(Fault::Throttle));
    rig.ask("SAY hi").await.failed(FailureKind::Throttle);
    rig.adapter.close().await;
    assert!(rig.kept::<MockModel>().requests().len() <= 3);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_key_in_a_new_home_runs_and_resumes() {
    let lab = Lab::enter();
    let mut settings = lab.gemini("work");
    let key = settings.env.remove("GEMINI_API_KEY").unwrap();
    settings.env.insert("WORK_KEY".into(), key);
    (settings.api_key_env, settings.home) =
        (Some("WORK_KEY".into()), Some(lab.sandbox.path("new")));
    let rig = lab.rig("gemini", settings);
    assert_eq!(rig.adapter.models().await.unwrap().default_model().unwrap().id, "auto");
    let first = rig.ask("SAY apricot").await;
    let second = rig.ask_with("RECALL", |turn| turn.resume = first.conversation.clone()).await;
    assert!(second.answer().contains("apricot"));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn holds_subagents_to_the_access() {
    let call = r#"CALL invoke_agent {"agent_name": "generalist", "prompt": "TASK"}"#;
    acp::holds_subagents_to_the_access(&rig(Account::default()), call).await;
}
