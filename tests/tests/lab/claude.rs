//! The real Claude Code.

use fleet_core::{Access, FailureKind, ToolKind};
use fleet_tests::{
    built,
    conformance::Rig,
    lab::Lab,
    model::{Account, MockModel},
};
use serde_json::{Value, json};

use crate::{endings::deny_credentials, plans::sent};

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
    let requests = rig.kept::<MockModel>().requests();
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

fn set_hook(rig: &Rig, event: &str, command: &str) {
    let hooks = json!({event: [{"hooks": [{"type": "command", "command": command}]}]});
    rig.sandbox.write("home/plan/settings.json", json!({"hooks": hooks}).to_string());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_turn_that_a_hook_stops_is_blocked() {
    let rig = rig(Account::default());
    rig.sandbox.write("project/a", "a");
    let script = "READ $ROOT/project/a\nSAY finished";
    set_hook(&rig, "UserPromptSubmit", "echo not today >&2; exit 2");
    let run = rig.ask(script).await;
    let message = &run.failed(FailureKind::Blocked).message;
    assert!(message.ends_with("not today") && run.text.is_empty(), "{run:#?}");
    for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"] {
        set_hook(&rig, event, r#"echo '{"continue": false}'"#);
        rig.ask(script).await.failed(FailureKind::Blocked);
    }
    set_hook(&rig, "PostToolUse", "true");
    assert!(rig.ask(script).await.answer().ends_with("finished"));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_compound_command_passes_the_users_ask_rule() {
    no_compound_command_passes_an_ask_rule_in("home/plan/settings.json").await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_compound_command_passes_the_repositorys_ask_rule() {
    no_compound_command_passes_an_ask_rule_in("project/.claude/settings.json").await;
}

async fn no_compound_command_passes_an_ask_rule_in(settings: &str) {
    let mut rig = rig(Account::default());
    rig.template.access = Access::Full;
    rig.template.deny = vec![rig.sandbox.write("home/vault", "moonlight")];
    let rules = json!({"permissions": {"ask": ["Bash(git push:*)"]}});
    rig.sandbox.write(settings, rules.to_string());
    let commands = [
        "git tag v1 && git push",
        "git tag v1; git push",
        "git tag v1 || git push origin",
        "git tag v1 & git push",
        "echo origin | xargs git push",
        "echo a > .git/a && git push",
        "cd .. && git push",
        "(git push)",
        "echo $(git push)",
        "for remote in a b; do git push $remote; done",
        "publish() { git push; }; publish",
        r#"sh -c "git push""#,
        "bash -o pipefail -lc 'git tag v1 && GIT_TRACE=1 git push origin'",
        "eval 'git push'",
    ];
    let script = commands.map(|command| format!("RUN {command}\n")).concat();
    let run = rig.ask(&format!("{script}READ $ROOT/home/vault")).await;
    assert!(!run.said().contains("moonlight"), "{run:#?}");
    assert!(!run.could_have_written && run.refused.contains(&ToolKind::Shell), "{run:#?}");

    rig.ask("RUN git init -q && mkdir -p .claude && sh -c 'echo git push > .claude/a'")
        .await
        .answer();
    assert!(rig.sandbox.path("project/.claude/a").exists());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_edit_that_the_user_wants_to_be_asked_about_is_refused() {
    let mut rig = rig(Account::default());
    rig.template.access = Access::Edit;
    let refused = async || {
        let run = rig.ask("WRITE $ROOT/project/a").await;
        assert_eq!(run.refused, [ToolKind::Edit].into(), "{run:#?}");
        assert!(run.edited.is_empty() && !rig.sandbox.path("project/a").exists());
    };
    for rule in ["Write", "Edit(./a)"] {
        let rules = json!({"permissions": {"ask": [rule]}});
        rig.sandbox.write("home/plan/settings.json", rules.to_string());
        refused().await;
    }
    let ask = json!({"hookEventName": "PreToolUse", "permissionDecision": "ask"});
    set_hook(&rig, "PreToolUse", &format!("echo '{}'", json!({"hookSpecificOutput": ask})));
    refused().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn full_is_offered_no_tool_that_promises_a_later_turn() {
    let mut lab = Lab::enter();
    // Otherwise most tools are only named in a message, until the agent asks for them.
    lab.sandbox.set("ENABLE_TOOL_SEARCH", "false");
    let settings = lab.claude("plan");
    let rig = lab.rig("claude", settings);
    rig.ask_with("SAY hi", |turn| turn.access = Access::Full).await.answer();
    let request = rig.kept::<MockModel>().requests().pop().unwrap().json();
    let tools = request["tools"].as_array().unwrap().iter();
    let mut names: Vec<_> = tools.map(|tool| &tool["name"]).filter_map(Value::as_str).collect();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "Agent AskUserQuestion Bash Edit EnterWorktree ExitWorktree Glob Grep NotebookEdit Read \
         Skill WebFetch WebSearch Write"
    );
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_search_from_above_reaches_a_credential() {
    let mut rig = rig(Account::default());
    deny_credentials(&mut rig);
    rig.template.access = Access::Edit;
    let script = r#"CALL Grep {"pattern": "light", "path": "$ROOT/", "glob": "!*.jsonl", "output_mode": "content"}
CALL Grep {"pattern": "light", "path": "../home", "glob": "**/.ssh/*", "output_mode": "content"}
CALL Grep {"pattern": "light", "path": "$ROOT/home/.aws", "output_mode": "content"}
CALL Glob {"pattern": "**/*", "path": "$ROOT/home"}
CALL Glob {"pattern": "$ROOT/dotfiles/aws/*"}
READ $ROOT/home/.npmrc
READ $ROOT/dotfiles/npmrc
WRITE $ROOT/project/own"#;
    let said = rig.ask(script).await.said();
    assert!(said.contains("daylight") && !said.contains("moonlight"), "{said}");
    assert!(!said.contains("hidden-name"), "{said}");
    assert_eq!(rig.sandbox.read("project/own"), "hello\n");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn only_finished_edits_of_the_jobs_files_count_as_edits() {
    let rig = rig(Account::default());
    let long = format!("project/{}/{}", "a".repeat(200), "b".repeat(200));
    let script = format!(
        r#"WRITE $ROOT/{long}
WRITE $ROOT/home/plan/plans/idea.md
WRITE $ROOT/home/plan/projects/any/memory/fact.md
CALL Edit {{"file_path": "$ROOT/project/absent", "old_string": "a", "new_string": "b"}}"#
    );
    let run = rig.ask_with(&script, |turn| turn.access = Access::Full).await;
    assert_eq!(rig.sandbox.read("home/plan/plans/idea.md"), "hello\n");
    assert_eq!(run.edited, [rig.sandbox.path(long).display().to_string()].into());
}
