//! The CLI's command lines.

use std::path::Path;

use fleet_core::{
    Access, Failure, FailureKind,
    adapter::{Launch, Turn},
    text,
};
use serde_json::{Value, json};

use super::{account, permission, project::Project, shell, tools};
use crate::Profile;

const EFFORTS: &[&str] = &["low", "medium", "high", "xhigh", "max"];

/// Variables that an account's `env` may override.
const DEFAULTS: [(&str, &str); 4] = [
    // Four seconds ride out a passing error. The CLI's own ten tries take three minutes.
    ("CLAUDE_CODE_MAX_RETRIES", "3"),
    // A background command would start turns of its own after the answer.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // One job's notes would become the next one's context.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1"),
];

/// The process for a turn. Its prompt, system text, schema and MCP servers follow on stdin.
pub(super) fn for_turn(
    profile: &Profile,
    turn: &Turn,
    project: &Project,
) -> Result<Launch, Failure> {
    let mut launch = headless(profile, &turn.cwd)?;
    launch.envs(&turn.env).arg("--include-partial-messages");
    if let Some(shell) = &turn.shell {
        launch.envs(&shell::variables(shell));
    }
    // fleet answers each prompt. Unlike the bypass mode, that works for root too.
    launch.args(["--permission-mode=default", "--permission-prompt-tool=stdio"]);
    let mut settings = permission::settings(turn, project, Vec::new());
    if asks_for_fast_mode(profile) {
        settings["fastMode"] = true.into();
    }
    launch.arg(format!("--settings={settings}"));
    launch.args(["--tools", &tools::offered(turn).join(",")]);
    // What the user's own servers can do is unknown, so only `full` gets them.
    if turn.access != Access::Full || turn.mcp.is_some() || turn.tools.is_some() {
        launch.arg("--strict-mcp-config");
    }
    for folder in project.folders_with_memory() {
        launch.arg("--add-dir").arg(folder);
    }
    if turn.past().is_some() && turn.system.is_some() {
        launch.arg("--system-prompt-snapshot=off");
    }
    launch.args(turn.budget_usd.map(|usd| format!("--max-budget-usd={usd}")));
    choose(&mut launch, turn)?;
    Ok(launch)
}

/// Whether the account's `command` turns fast mode on, in a `--settings` that fleet's replaces.
///
/// Without a terminal, the CLI takes fast mode from that flag alone, and not from the user's files.
fn asks_for_fast_mode(profile: &Profile) -> bool {
    profile.settings.command.iter().any(|word| {
        let settings = serde_json::from_str::<Value>(word.trim_start_matches("--settings="));
        settings.is_ok_and(|settings| settings["fastMode"] == true)
    })
}

/// A process that only answers questions about the account.
pub(super) fn for_probe(profile: &Profile) -> Result<Launch, Failure> {
    let mut launch = headless(profile, &profile.neutral_dir()?)?;
    launch.args(["--no-session-persistence", "--strict-mcp-config"]);
    launch.arg(format!("--settings={}", json!({"disableAllHooks": true})));
    Ok(launch)
}

/// The CLI's own interface, where the person answers its prompts.
pub(super) fn interactive(profile: &Profile, turn: &Turn) -> Result<Launch, Failure> {
    let mut launch = account::launch(profile, &turn.cwd)?;
    choose(&mut launch, turn)?;
    Ok(launch)
}

fn headless(profile: &Profile, cwd: &Path) -> Result<Launch, Failure> {
    let mut launch = account::launch(profile, cwd)?;
    launch.args(["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]);
    // A repository's settings could run hooks, or bring an API key.
    launch.arg("--setting-sources=user");
    for (name, value) in DEFAULTS {
        if !profile.settings.env.contains_key(name) {
            launch.env(name, value);
        }
    }
    Ok(launch)
}

/// Adds the turn's conversation, model and effort.
fn choose(launch: &mut Launch, turn: &Turn) -> Result<(), Failure> {
    if let Some(conversation) = turn.past() {
        // The flag would also take a title, or the path of any transcript.
        let id = &conversation.id;
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
            let id = text::clip(id, 80);
            return Err(FailureKind::Invalid.because(format!("`{id}` is not a claude session id")));
        }
        launch.arg(format!("--resume={id}")).args(turn.is_fork().then_some("--fork-session"));
    }
    if let Some(effort) = turn.effort.as_deref() {
        // The CLI would only warn, and go on at its default.
        if !EFFORTS.contains(&effort) {
            return Err(FailureKind::Invalid.because(text::unknown("effort", effort, EFFORTS)));
        }
        launch.arg(format!("--effort={effort}"));
    }
    launch.args(turn.model.iter().map(|model| format!("--model={model}")));
    Ok(())
}
