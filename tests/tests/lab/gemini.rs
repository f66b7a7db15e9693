use std::{fs, path::PathBuf};

use fleet_core::{Access, FailureKind, ToolKind, adapter::Turn};
use fleet_tests::{
    Sandbox,
    conformance::Rig,
    eventually,
    lab::{Lab, account_table},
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

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_a_whole_answer() {
    acp::needs_a_whole_answer(rig(Account::default())).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_a_whole_answer_under_a_google_login() {
    let rig = acp::rig("gemini", Lab::gemini_login, "mcp_demo_ping", Account::default());
    let first = rig.ask("SAY marmalade").await;
    let resume = |turn: &mut Turn| turn.resume = first.conversation.clone();
    rig.ask_with("SAY half a\nFAIL length", resume).await.failed(FailureKind::Invalid);
    let logged = logs(&rig.sandbox);
    assert!(logged.contains("api_response") && !logged.contains("marmalade"), "{logged}");
    acp::needs_a_whole_answer(rig).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn the_users_own_telemetry_is_not_taken_over() {
    let rig = acp::rig("gemini", Lab::gemini_login, "mcp_demo_ping", Account::default());
    let file = "home/work/.gemini/settings.json";
    let mut settings: serde_json::Value = serde_json::from_str(&rig.sandbox.read(file)).unwrap();
    settings["telemetry"] = json!({"enabled": true, "outfile": rig.sandbox.path("home/audit")});
    rig.sandbox.write(file, settings.to_string());
    assert_eq!(rig.ask("SAY hi").await.answer(), "hi");
    assert!(rig.sandbox.path("home/audit").exists() && logs(&rig.sandbox).is_empty());
}

/// All that is in the folders where fleet has the CLI log.
fn logs(sandbox: &Sandbox) -> String {
    let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let files = list(sandbox.path("state/agent-logs")).flat_map(|folder| list(folder.path()));
    files.flat_map(|file| fs::read_to_string(file.path())).collect()
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn its_logs_end_with_fleet_or_are_pruned_if_that_is_killed() {
    let lab = Lab::enter();
    let sandbox = &lab.sandbox;
    sandbox.config(&account_table("gemini", &lab.gemini("work")));
    sandbox.fleet(&["run", "SAY private"]).ok();
    assert_eq!(logs(sandbox), "");

    let running = sandbox.start_fleet(&["run", "READ private\nSLEEP 600"]);
    eventually("a reply is on record", || logs(sandbox).contains("private"));
    sandbox.fleet(&["prune"]).ok();
    assert!(logs(sandbox).contains("private"));
    running.kill();
    sandbox.fleet(&["prune"]).ok();
    assert_eq!(logs(sandbox), "");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_its_mcp_servers() {
    acp::needs_its_mcp_servers(rig(Account::default())).await;
}

const LOOKS: [&str; 3] = [
    r#"CALL grep_search {"pattern": "light", "dir_path": "FOLDER"}"#,
    r#"CALL glob {"pattern": "**/*-key", "dir_path": "FOLDER"}"#,
    r#"CALL list_directory {"dir_path": "FOLDER"}"#,
];

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn keeps_every_tool_from_denied_paths() {
    acp::keeps_every_tool_from_denied_paths(&mut rig(Account::default()), &LOOKS).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn neither_the_users_folders_nor_their_grants_open_a_denied_path() {
    let mut rig = rig(Account::default());
    let file = "home/work/.gemini/settings.json";
    let mut settings: serde_json::Value = serde_json::from_str(&rig.sandbox.read(file)).unwrap();
    settings["context"] = json!({"includeDirectories": [rig.sandbox.path("shared")]});
    rig.sandbox.write(file, settings.to_string());
    let grant = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 950\n";
    rig.sandbox.write("home/work/.gemini/policies/own.toml", grant);
    rig.sandbox.write("shared/open.txt", "daylight");
    rig.template.deny = vec![rig.sandbox.write("shared/hidden-key", "moonlight")];

    acp::shows_nothing_hidden(&rig, &LOOKS, "shared").await;
    let run = rig.ask("READ $ROOT/shared/open.txt").await;
    assert!(run.answer().contains("daylight") && run.notes[0].contains("withheld"), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn keeps_the_users_rules_for_commands() {
    let rig = rig(Account::default());
    let rule = |prefix: &str, decision: &str| {
        format!(
            "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = '{prefix}'\n\
         decision = '{decision}'\npriority = 100\n"
        )
    };
    let rules = rule("touch", "ask_user") + &rule("mkdir", "deny");
    rig.sandbox.write("home/work/.gemini/policies/own.toml", rules);
    rig.sandbox.write("home/work/.gemini/policies/faulty.toml", "[[rule]]\ndecision = 'deny'\n");
    acp::keeps_the_users_rules_for_commands(rig).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn its_memory_is_no_edit() {
    let rig = rig(Account::default());
    let memory = "home/work/.gemini/tmp/project/memory/MEMORY.md";
    let run =
        rig.ask_with(&format!("WRITE $ROOT/{memory}"), |turn| turn.access = Access::Full).await;
    assert!(rig.sandbox.path(memory).exists() && run.edited.is_empty(), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn as_an_unknown_agent_it_is_taken_out_of_a_mode_that_edits_unasked() {
    let lab = Lab::enter();
    let mut settings = lab.gemini("work");
    settings.command = ["gemini", "--acp", "--approval-mode=auto_edit"].map(String::from).into();
    settings.env.insert("GEMINI_CLI_TRUST_WORKSPACE".into(), "true".into());
    let rig = lab.rig("acp", settings);
    let run = rig.ask("WRITE $ROOT/project/a").await;
    assert!(run.refused.contains(&ToolKind::Edit), "{run:#?}");
    assert!(!rig.sandbox.path("project/a").exists());
}
