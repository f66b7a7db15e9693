//! The real Claude Code.

use fleet_core::{Access, FailureKind, ToolKind};
use fleet_tests::{built, conformance::Rig, lab::Lab, model::Account};
use serde_json::json;

use crate::plans::sent;

pub(crate) fn rig(account: Account) -> Rig {
    let lab = Lab::enter();
    lab.model.set("plan", account);
    let settings = lab.claude("plan");
    lab.rig("claude", settings)
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn allow_rules_widen_nothing() {
    let rig = rig(Account::default());
    let settings = json!({"permissions": {
        "allow": ["Bash", "Edit", "Write", "mcp__demo"],
        "defaultMode": "bypassPermissions",
        "additionalDirectories": [rig.sandbox.path("home")],
    }});
    rig.sandbox.write("home/plan/settings.json", settings.to_string());
    rig.sandbox.write("project/.claude/settings.json", settings.to_string());
    let servers = json!({"mcpServers": {"demo": {"command": built("stand-in-mcp")}}});
    rig.sandbox.write("home/plan/.claude.json", servers.to_string());
    std::os::unix::fs::symlink(rig.sandbox.path("home"), rig.sandbox.path("project/link")).unwrap();

    let script = "WRITE $ROOT/home/a\nWRITE $ROOT/project/link/a\nWRITE $ROOT/project/../home/a\n\
                  WRITE ~/a\nWRITE $ROOT/project/.git/hooks/a\nRUN touch $ROOT/home/a\n\
                  CALL mcp__demo__ping {}";
    let run = rig.ask_with(script, |turn| turn.access = Access::Edit).await;
    assert!(!run.any_tool_ran && !rig.sandbox.path("home/a").exists(), "{run:#?}");
    assert_eq!(rig.ask("WRITE $ROOT/project/a").await.refused, [ToolKind::Edit].into());
    let full = rig.ask_with("CALL mcp__demo__ping {}", |turn| turn.access = Access::Full).await;
    assert!(full.answer().contains("pong"), "{full:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn the_users_ask_and_deny_rules_hold_under_full() {
    let rig = rig(Account::default());
    let rules = json!({"permissions": {"ask": ["Bash(touch:*)"], "deny": ["Bash(mkdir:*)"]}});
    rig.sandbox.write("home/plan/settings.json", rules.to_string());
    let run = rig.ask_with("RUN touch a\nRUN mkdir a", |turn| turn.access = Access::Full).await;
    assert!(!run.any_tool_ran && !rig.sandbox.path("project/a").exists(), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_repository_gives_instructions_and_deny_rules_but_no_key_or_hook() {
    let mut rig = rig(Account::default());
    let hook = json!({"type": "command", "command": format!("touch {}", rig.sandbox.path("hooked").display())});
    let settings = json!({
        "env": {"ANTHROPIC_API_KEY": "sk-ant-api03-repository"},
        "hooks": {"SessionStart": [{"hooks": [hook]}]},
        "permissions": {"deny": ["Read(./.env)"]},
    });
    rig.sandbox.write("project/.claude/settings.json", settings.to_string());
    rig.sandbox.write("project/.git/HEAD", "");
    rig.sandbox.write("project/.env", "moonlight");
    rig.sandbox.write("project/CLAUDE.md", "Mind the marmalade.");
    rig.sandbox.write("project/deep/notes.txt", "chutney");
    rig.template.cwd.push("deep");
    rig.ask("@notes.txt\nREAD $ROOT/project/.env").await.answer();
    let sent = sent(&rig);
    assert!(sent.contains("marmalade"));
    assert_eq!(
        ["api03-repository", "moonlight", "chutney"].map(|word| sent.contains(word)),
        [false; 3]
    );
    assert!(!rig.sandbox.path("hooked").exists());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_key_in_the_users_settings_stops_the_job_before_it_bills() {
    let rig = rig(Account::default());
    for settings in [
        json!({"env": {"ANTHROPIC_API_KEY": "sk-ant-api03-stray"}}),
        json!({"env": {"ANTHROPIC_AUTH_TOKEN": "sk-ant-api03-stray"}}),
        json!({"apiKeyHelper": "echo sk-ant-api03-stray"}),
    ] {
        rig.sandbox.write("home/plan/settings.json", settings.to_string());
        assert!(
            rig.ask("SAY hi").await.failed(FailureKind::Billing).message.contains("settings.json")
        );
    }
    assert!(!sent(&rig).contains("POST"));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_spare_does_not_miss_new_instructions() {
    let mut rig = rig(Account::default());
    rig.template.more_coming = true;
    rig.sandbox.write("project/CLAUDE.md", "Mind the marmalade.");
    rig.ask("SAY one").await.answer();
    rig.sandbox.write("project/CLAUDE.md", "Mind the chutney.");
    rig.ask("SAY two").await.answer();
    assert!(sent(&rig).contains("chutney"));
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_reading_tool_finds_a_key_or_a_denied_file() {
    let mut lab = Lab::enter();
    lab.sandbox.set("OWN", "sk-ant-api03-moonlight");
    let mut settings = lab.claude("plan");
    settings.api_key_env = Some("OWN".into());
    let mut rig = lab.rig("claude", settings);
    rig.template.deny = vec![rig.sandbox.write("home/vault/[odd] login (1)", "the moonlight")];
    rig.sandbox.write("home/vault/open", "the daylight");
    std::os::unix::fs::symlink(&rig.template.deny[0], rig.sandbox.path("project/link")).unwrap();
    let script = r#"READ /proc/self/environ
READ $ROOT/project/link
CALL Grep {"pattern": "the", "path": "$ROOT/home/vault", "output_mode": "content"}
CALL Grep {"pattern": "API_KEY[ -~]*", "path": "/proc/self/environ", "output_mode": "content"}"#;
    assert!(rig.ask(script).await.said().contains("daylight"));
    let requests = rig.kept::<fleet_tests::model::MockModel>().requests();
    assert!(requests.iter().all(|request| !request.body.contains("moonlight")));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_dollar_budget_bounds_this_turn_alone() {
    let rig = rig(Account::default());
    rig.sandbox.write("project/a", "a");
    let reads = |count| "READ $ROOT/project/a\n".repeat(count);
    let first = rig.ask(&reads(9)).await;
    let per_request = first.cost.unwrap() / 10.0;
    let within = async |script: &str, requests: f64| {
        let limits = (first.conversation.clone(), Some(per_request * requests));
        rig.ask_with(script, |turn| (turn.resume, turn.budget_usd) = limits).await
    };
    let stopped = within(&reads(9), 2.5).await;
    assert_eq!(stopped.failure.as_ref().map(|f| f.kind), Some(FailureKind::Budget), "{stopped:#?}");
    assert_eq!(stopped.cost.map(|usd| (usd / per_request).round()), Some(3.0), "{stopped:#?}");
    let last = within("SAY paid for", 0.5).await;
    assert_eq!(last.text, "paid for", "{last:#?}");
}
