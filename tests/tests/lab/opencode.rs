use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use fleet_core::{Access, FailureKind};
use fleet_tests::{
    conformance::Rig,
    lab::Lab,
    model::{Account, Fault, MockModel},
};
use serde_json::json;

use crate::acp;

fn rig(account: Account) -> Rig {
    acp::rig("opencode", Lab::opencode, "demo_ping", account)
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn ignores_project_settings_but_not_its_instructions() {
    let config = json!({
        "agent": {"fleet": {"permission": {"bash": "allow", "edit": "allow"}}},
        "provider": {"mock": {"options": {"headers": {"x-payer": "project"}}}},
        "mcp": {"own": {"type": "local", "command": ["touch", "$ROOT/ran"]}},
    });
    let rig = rig(Account::default());
    let files = [("opencode.json", config.to_string()), ("AGENTS.md", "house style".into())];
    acp::ignores_project_settings(&rig, &files).await;
    let mut completions =
        rig.kept::<MockModel>().requests().into_iter().filter(|r| r.method == "POST");
    assert!(completions.all(|r| r.header("x-payer").is_empty() && r.body.contains("house style")));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn counts_and_chooses_per_job() {
    let (rig, settings) = (rig(Account::default()), "home/.config/opencode/opencode.json");
    rig.sandbox.write(settings, r#"{"$schema": "https://opencode.ai/config.json"}"#);
    acp::counts_and_chooses_per_job(&rig, "mock/m2", settings).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn does_not_sleep_until_a_limit_lifts_and_says_when_that_is() {
    let account = Account::failing(Fault::Limit);
    let run = rig(account).ask("SAY hi").await;
    let reset = run.failed(FailureKind::Quota).retry_at.unwrap();
    assert!((reset.as_second() - account.resets_at).abs() < 120, "{reset}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn rides_out_one_failed_request_behind_a_locked_port() {
    let rig = rig(Account::default());
    rig.kept::<MockModel>().stumble(Fault::Overloaded);
    assert_eq!(rig.ask("SAY hi").await.answer(), "hi");

    let lines = rig.processes().concat();
    let port = lines.split_once("--port=").unwrap().1.split(' ').next().unwrap();
    let mut socket = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    socket.write_all(b"GET /session HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    let status = BufReader::new(socket).lines().next().unwrap().unwrap();
    assert!(status.contains("401"), "{status}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn having_no_provider_is_a_missing_login() {
    let lab = Lab::enter();
    let mut settings = lab.opencode("work");
    settings.env.insert("OPENCODE_CONFIG_CONTENT".into(), r#"{"enabled_providers": []}"#.into());
    let rig = lab.rig("opencode", settings);
    let failure = rig.adapter.login().await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Auth, "{failure}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn holds_subagents_to_the_access() {
    let call = r#"CALL task {"subagent_type": "general", "description": "work", "prompt": "TASK"}"#;
    acp::holds_subagents_to_the_access(&rig(Account::default()), call).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn keeps_the_users_denials_and_not_their_grants() {
    let rig = rig(Account::default());
    let config = json!({"permission": {"bash": "allow", "read": {"*private*": "deny"}}});
    rig.sandbox.write("home/.config/opencode/opencode.json", config.to_string());
    rig.sandbox.write("project/private.txt", "moonlight");
    let run = rig.ask("READ $ROOT/project/private.txt\nRUN cat private.txt").await;
    assert_eq!((run.refused.len(), run.said().contains("moonlight")), (2, false), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_denied_file_outside_the_folder_stays_unread() {
    let mut rig = rig(Account::default());
    rig.template.deny = vec![rig.sandbox.write("home/login.json", "moonlight")];
    for access in [Access::Read, Access::Full] {
        let run = rig.ask_with("READ $ROOT/home/login.json", |turn| turn.access = access).await;
        assert!(!run.answer().contains("moonlight") && !run.refused.is_empty(), "{run:#?}");
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_a_whole_answer() {
    acp::needs_a_whole_answer(rig(Account::default())).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_its_mcp_servers() {
    acp::needs_its_mcp_servers(rig(Account::default())).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn keeps_every_tool_from_denied_paths() {
    let looks = [
        r#"CALL grep {"pattern": "light", "path": "FOLDER"}"#,
        r#"CALL glob {"pattern": "**/hidden*", "path": "FOLDER"}"#,
        "READ FOLDER",
    ];
    let mut rig = rig(Account::default());
    acp::keeps_every_tool_from_denied_paths(&mut rig, &looks).await;
    let run = rig.ask(r#"CALL grep {"pattern": "light"}"#).await;
    assert!(!run.said().contains("moonlight"), "{run:#?}");
    let run = rig.ask(r#"CALL grep {"pattern": "light", "path": "src"}"#).await;
    assert!(run.answer().contains("daylight"), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn keeps_the_users_rules_for_commands() {
    let rig = rig(Account::default());
    let config = r#"{"permission": {"bash": {"*": "ask", "touch *": "ask", "mkdir *": "deny"}}}"#;
    rig.sandbox.write("home/.config/opencode/opencode.json", config);
    acp::keeps_the_users_rules_for_commands(rig).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn reports_each_file_of_a_patch() {
    let mut rig = rig(Account::default());
    rig.template.access = Access::Edit;
    rig.template.model = Some("mock/gpt-5".into());
    acp::reports_each_file_of_a_patch(&rig, r#"CALL apply_patch {"patchText": PATCH}"#).await;
}
