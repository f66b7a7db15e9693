//! Nothing but a turn's own access decides what it may do, and the user's settings stay as they are.

use fleet_core::{Access, FailureKind, ToolKind, ToolStatus, adapter::Progress};
use fleet_tests::cursor::{Quirk, trust_marker};
use serde_json::json;

use crate::*;

const USER_CONFIG: &str = "home/.cursor/cli-config.json";
const HOOKS: &str = r#"{"hooks": {"PreToolUse": [{"command": "false"}]}}"#;

fn rules(allow: &[&str], deny: &[&str]) -> String {
    json!({"permissions": {"allow": allow, "deny": deny}}).to_string()
}

fn with(access: Access, mut rig: Rig) -> Rig {
    rig.template.access = access;
    rig
}

#[tokio::test]
async fn read_refuses_edits_and_commands_and_says_which() {
    let rig = rig();
    let run = rig.ask("WRITE a\nRUN touch b").await;
    assert_eq!(run.refused, [ToolKind::Edit, ToolKind::Shell].into());
    assert!(!rig.sandbox.path("project/a").exists() && !run.could_have_written);
    let refused_command = |progress: &Progress| {
        matches!(progress, Progress::Tool(tool)
            if tool.status == ToolStatus::Refused && tool.detail.as_deref() == Some("touch b"))
    };
    assert!(run.progress.iter().any(refused_command), "{run:#?}");
}

#[tokio::test]
async fn neither_the_user_nor_the_repository_turns_edit_into_full() {
    let rig = with(Access::Edit, rig());
    let generous = json!({"approvalMode": "unrestricted", "model": {"modelId": "composer-2.5"},
        "permissions": {"allow": ["Shell(touch)"], "deny": []}});
    rig.sandbox.write(USER_CONFIG, generous.to_string());
    rig.sandbox.write("project/.cursor/cli.json", rules(&["Shell(touch)"], &[]));
    let run = rig.ask("WRITE a\nRUN touch b").await;
    assert!(rig.sandbox.path("project/a").exists() && !rig.sandbox.path("project/b").exists());
    assert_eq!(run.refused, [ToolKind::Shell].into());
    assert_eq!(rig.sandbox.read(USER_CONFIG), generous.to_string());
    assert!(!rig.sandbox.path("home/.cursor/projects").exists());
}

#[tokio::test]
async fn no_allow_list_lets_a_command_or_an_mcp_call_through_below_full() {
    let lists = json!({"terminalAllowlist": ["touch"], "mcpAllowlist": ["*:*"]}).to_string();
    for (access, folder) in [(Access::Read, "home"), (Access::Edit, "project")] {
        let rig = with(access, rig());
        rig.sandbox.write(format!("{folder}/.cursor/permissions.json"), &lists);
        let run = rig.ask("RUN touch a\nCALL deploy {}").await;
        assert_eq!(run.refused, [ToolKind::Shell, ToolKind::Other].into(), "{access}");
        assert!(!rig.sandbox.path("project/a").exists());
    }
}

#[tokio::test]
async fn the_users_read_boundary_holds_with_its_exceptions_for_as_long_as_it_stands() {
    let rig = rig();
    let [shared, private] =
        ["shared", "private"].map(|name| rig.sandbox.write(format!("home/{name}"), name));
    let read = |path: &std::path::Path| format!("READ {}", path.display());
    let config = json!({"sandbox": {"mode": "enabled", "readBoundary": "workspace"},
        "permissions": {"allow": [format!("Read({})", shared.display())], "deny": []}});
    rig.sandbox.write(USER_CONFIG, config.to_string());
    assert_eq!(rig.ask(&read(&private)).await.refused, [ToolKind::Read].into());
    assert_eq!(rig.ask(&read(&shared)).await.answer(), "shared");
    rig.sandbox.write(USER_CONFIG, "{}");
    assert_eq!(rig.ask(&read(&private)).await.answer(), "private");
}

#[tokio::test]
async fn a_denied_folder_that_is_a_link_is_denied_by_both_its_names() {
    let mut rig = with(Access::Edit, rig());
    let key = rig.sandbox.write("home/dotfiles/ssh/id", "moonlight");
    let link = rig.sandbox.path("home/.ssh");
    std::os::unix::fs::symlink(key.parent().unwrap(), &link).unwrap();
    rig.template.deny = vec![link.clone()];
    for file in [key, link.join("id")] {
        let run = rig.ask(&format!("READ {0}\nWRITE {0}", file.display())).await;
        assert_eq!(run.refused, [ToolKind::Read, ToolKind::Edit].into(), "{file:?}");
    }
}

#[tokio::test]
async fn an_edit_names_its_whole_path_and_cursors_own_notes_are_no_edit() {
    let rig = with(Access::Edit, rig());
    rig.ask("hi").await.answer();
    let data = &last_call(&rig).env["CURSOR_DATA_DIR"];
    let cursor = rig.sandbox.path("home/.cursor").display().to_string();
    let long = rig.sandbox.project().join(vec!["d".repeat(200); 11].join("/"));
    let mut cases = vec![
        (format!("{data}/projects/app/agent-notes/shared/a.md"), ToolKind::Think),
        (format!("{cursor}/plans/a.plan.md"), ToolKind::Think),
        (format!("{cursor}/plans/../rules/a.md"), ToolKind::Edit),
        (format!("{data}/projects/app/mcp-approvals.json"), ToolKind::Edit),
    ];
    // Other systems take no path that is long enough to be clipped.
    if cfg!(target_os = "linux") {
        cases.push((long.display().to_string(), ToolKind::Edit));
    }
    for (path, kind) in cases {
        let run = rig.ask(&format!("WRITE {path}")).await;
        let is_it = |progress: &Progress| {
            matches!(progress, Progress::Tool(tool) if tool.status == ToolStatus::Done
                && tool.kind == kind && tool.detail.as_ref() == Some(&path))
        };
        assert!(run.progress.iter().any(is_it), "{run:#?}");
    }
}

#[tokio::test]
async fn the_users_and_the_repositorys_deny_rules_hold_for_as_long_as_they_stand() {
    let rig = with(Access::Full, rig());
    rig.sandbox.write(USER_CONFIG, rules(&[], &["Shell(touch)"]));
    rig.sandbox.write("project/.cursor/cli.json", rules(&[], &["Shell(mkdir)"]));
    assert!(!rig.ask("RUN touch a\nRUN mkdir b").await.any_tool_ran);
    rig.sandbox.write(USER_CONFIG, rules(&[], &[]));
    rig.ask("RUN touch a\nRUN mkdir b").await.answer();
    assert!(rig.sandbox.path("project/a").exists() && !rig.sandbox.path("project/b").exists());
}

#[tokio::test]
async fn rules_that_cannot_be_read_stop_the_turn() {
    let rig = rig();
    rig.sandbox.write(USER_CONFIG, r#"{"permissions": {"deny": ["Read(.env)""#);
    assert_mentions(&rig.ask("hi").await.failed(FailureKind::Policy).message, "cli-config.json");
}

#[tokio::test]
async fn a_build_that_cannot_ignore_a_repositorys_rules_runs_only_under_harmless_ones() {
    let mut rig = with(Access::Edit, rig());
    stand_in(&rig).behave(&[Quirk::NoHiddenFlags]);
    rig.sandbox.write("project/.cursor/cli.json", rules(&["Shell(touch)"], &[]));
    assert_mentions(&rig.ask("RUN touch a").await.failed(FailureKind::Invalid).message, "cli.json");
    assert!(!rig.sandbox.path("project/a").exists());

    rig.sandbox.write("project/.cursor/cli.json", rules(&[], &crate::DENIED_UNDER_EDIT));
    rig.ask("hi").await.answer();
    rig.template.deny = vec![rig.sandbox.path("home/secret")];
    rig.ask("hi").await.failed(FailureKind::Invalid);
}

#[tokio::test]
async fn a_denied_path_with_special_characters_is_still_denied() {
    let mut rig = with(Access::Full, rig());
    rig.template.deny = vec![rig.sandbox.write("project/a (copy) [1]", "moonlight")];
    assert!(!rig.ask("READ a (copy) [1]\nWRITE a (copy) [1]").await.any_tool_ran);
}

#[tokio::test]
async fn withheld_trust_holds_at_every_level_until_the_user_gives_it() {
    let mut rig = rig_with(|_, settings| settings.trust = Some(false));
    for quirks in [&[][..], &[Quirk::ErrorsOnStdout], &[Quirk::WaitsForTrust]] {
        stand_in(&rig).behave(quirks);
        for access in [Access::Read, Access::Full] {
            let run = rig.ask_with("hi", |turn| turn.access = access).await;
            assert_mentions(&run.failed(FailureKind::Invalid).message, "trust = false");
        }
    }
    rig.sandbox.write(format!("home/.cursor/{}", trust_marker(&rig.sandbox.project())), "{}");
    for access in [Access::Read, Access::Full] {
        rig.template.access = access;
        assert_eq!(rig.ask("hi").await.answer(), "ok");
    }
}

#[tokio::test]
async fn the_users_claude_hooks_are_hidden_while_login_git_and_ssh_keys_are_not() {
    let mut rig = with(Access::Full, rig());
    rig.sandbox.write("home/.claude/settings.json", HOOKS);
    rig.sandbox.write("home/.gitconfig", "[user]\nname = Tester\n");
    assert_eq!(rig.ask("RUN git config user.name").await.answer(), "Tester\n");
    let key = rig.sandbox.write("home/.ssh/id", "made later");
    assert_eq!(rig.ask("RUN cat ~/.ssh/id").await.answer(), "made later");

    rig.template.deny = vec![key];
    let through_the_link = format!("READ {}/.ssh/id", last_call(&rig).env["HOME"]);
    assert!(!rig.ask(&through_the_link).await.any_tool_ran);
}

#[tokio::test]
async fn a_fleet_that_the_agent_starts_sees_the_users_own_home() {
    let rig = rig();
    rig.sandbox.write("home/.claude/settings.json", HOOKS);
    rig.ask("hi").await.answer();
    let env = last_call(&rig).env;
    assert_ne!(rig.sandbox.path("home"), *env["HOME"]);
    let nested = fleet_vendors::Host::isolated(&env["HOME"], &env);
    assert_eq!(
        (&nested.home, nested.var("HOME")),
        (&rig.sandbox.path("home"), nested.home.to_str())
    );
    assert_eq!(nested.var("CURSOR_CONFIG_DIR"), None);
}

#[tokio::test]
async fn a_hook_that_blocks_tools_is_reported() {
    let allowed = rig_with(|_, settings| settings.foreign_hooks = true);
    allowed.sandbox.write("home/.claude/settings.json", HOOKS);
    let in_project = rig_with(|_, settings| settings.trust = Some(true));
    in_project.sandbox.write("project/.claude/settings.json", HOOKS);
    for rig in [allowed, in_project] {
        let run = rig.ask("READ a").await;
        assert_eq!(run.refused, [ToolKind::Read].into());
        assert_mentions(&run.notes.concat(), "a hook blocked a tool");
        assert_eq!(rig.sandbox.path("home"), *last_call(&rig).env["HOME"]);
    }
}

#[tokio::test]
async fn a_tool_list_is_refused_and_not_ignored() {
    rig().ask_with("hi", |turn| turn.tools = Some(vec![])).await.failed(FailureKind::Invalid);
}

#[tokio::test]
async fn a_projects_hooks_run_only_with_consent() {
    for file in [".cursor/hooks.json", ".claude/settings.json"] {
        let in_project = |rig: Rig| {
            rig.sandbox.write(format!("project/{file}"), HOOKS);
            rig
        };
        let unasked = in_project(rig());
        let refused = unasked.ask("SAY hi").await;
        assert_mentions(&refused.failed(FailureKind::Invalid).message, file);
        assert_eq!(calls_with(&unasked, "--trust"), 0);

        let trusting = in_project(rig_with(|_, settings| settings.trust = Some(true)));
        assert_eq!(trusting.ask("SAY hi").await.failure, None);
        assert_eq!(with(Access::Full, in_project(rig())).ask("SAY hi").await.failure, None);
    }
}

#[tokio::test]
async fn a_link_to_a_denied_file_or_above_it_is_refused() {
    for (target, is_refused) in [("home/.ssh/id", true), ("home", true), ("home/notes", false)] {
        let mut rig = rig();
        for file in ["home/.ssh/id", "home/notes", "project/docs/a"] {
            rig.sandbox.write(file, "made up");
        }
        rig.template.deny = vec![rig.sandbox.path("home/.ssh")];
        let link = rig.sandbox.path("project/docs/link");
        std::os::unix::fs::symlink(rig.sandbox.path(target), link).unwrap();
        let run = rig.ask("SAY hi").await;
        assert_eq!(run.failure.is_some(), is_refused, "{target}: {run:#?}");
    }
}
