//! The policy file that holds Gemini to a turn's access and tools.
//!
//! It ranks with the user's own policies: above all of them where it forbids, and below them where
//! it allows. Whatever it sets to `ask_user` comes to fleet as a request for permission.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use fleet_core::{
    Access, Failure, ToolName,
    adapter::{Launch, Turn},
};
use serde_json::json;

use super::{account::Account, user_rules};
use crate::{Profile, paths, transport::acp::exposed_paths, turn::limits};

const HIGHEST: u16 = 999;
const TOOLS: [(ToolName, &[&str]); 6] = [
    (ToolName::Read, &["read_file", "read_many_files"]),
    (ToolName::Grep, &["grep_search"]),
    (ToolName::Glob, &["glob", "list_directory"]),
    (ToolName::Edit, &["write_file", "replace"]),
    (ToolName::Shell, &["run_shell_command"]),
    (ToolName::Web, &["google_web_search", "web_fetch"]),
];

/// Gives `launch` the turn's policies. Returns a note if they take tools away.
pub(super) fn apply(
    account: &Account,
    turn: &Turn,
    launch: &mut Launch,
) -> Result<Option<String>, Failure> {
    // Its file tools never leave the workspace, so only denied paths inside it need watching.
    let exposed = exposed_paths(turn, &account.included_folders(&turn.cwd));
    let guarded = exposed.iter().find(|path| turn.access != Access::Full && path.exists());

    let users = account.folder().join("policies");
    let mut policies = vec![policy(turn, !exposed.is_empty())];
    if guarded.is_some() {
        policies.push(guard_rules());
        // Those rules outrank the user's denials, which must therefore rise above them.
        policies.extend(user_rules::as_denials(&users, Some(HIGHEST)));
    } else {
        policies.extend(user_rules::as_denials(&users, None));
    }
    for policy in policies {
        launch.arg("--policy").arg(install(account.profile, &policy)?);
    }
    // Naming any policy replaces the user's folder of them, so that is named too.
    launch.arg("--policy").arg(users);

    Ok(guarded.map(|denied| {
        let denied = denied.display();
        format!(
            "Gemini's tools for searching and listing were withheld, as they would reach {denied}"
        )
    }))
}

/// Writes a policy, under a name that its content decides.
fn install(profile: &Profile, policy: &str) -> Result<PathBuf, Failure> {
    let mut hasher = DefaultHasher::new();
    policy.hash(&mut hasher);
    let folder = profile.private_dir("gemini")?;
    let path = folder.join(format!("policy-{:016x}.toml", hasher.finish()));
    if !std::fs::read_to_string(&path).is_ok_and(|written| written == policy) {
        paths::replace(&path, policy).map_err(|error| paths::cannot_write(&path, &error))?;
    }
    Ok(path)
}

/// Keeps every file tool from a denied path in the workspace, whatever the user has granted.
fn guard_rules() -> String {
    // A request to search does not say where, so it cannot be judged.
    let searches = ["grep_search", "glob", "list_directory", "read_many_files"];
    rule(&searches, "deny", HIGHEST)
        + &rule(&["read_file", "write_file", "replace"], "ask_user", HIGHEST - 1)
}

fn policy(turn: &Turn, watched: bool) -> String {
    // Leaving plan mode would switch to another mode of approval.
    let mut policy = rule(&["enter_plan_mode", "exit_plan_mode"], "deny", HIGHEST);
    if turn.tools.is_some() {
        policy += &rule(&["*"], "deny", 0);
    } else if turn.access == Access::Full {
        policy += &rule(&["*"], "allow", 0);
        policy += "allowRedirection = true\nallowCommandSubstitution = true\n";
    }
    if turn.access != Access::Full || turn.tools.is_some() || watched {
        // A subagent's requests for permission do not reach the client.
        policy += &rule(&["invoke_agent"], "deny", HIGHEST);
    }
    if !limits::may_fetch(turn) {
        policy += &rule(&["web_fetch"], "deny", HIGHEST);
    }
    for (tool, names) in TOOLS {
        let beyond_access = match tool {
            ToolName::Edit => turn.access == Access::Read,
            ToolName::Shell => !turn.has_shell(),
            _ => false,
        };
        policy += &match &turn.tools {
            Some(listed) if !listed.contains(&tool) => rule(names, "deny", HIGHEST),
            // Asking would not do, as it runs commands that it deems safe unasked. The pattern
            // keeps the tool on offer, so that a call is reported as refused.
            _ if beyond_access => rule(names, "deny", HIGHEST) + "argsPattern = '.'\n",
            Some(_) => rule(names, "ask_user", 1),
            None if watched && !matches!(tool, ToolName::Grep | ToolName::Glob) => {
                rule(names, "ask_user", 1)
            }
            None => continue,
        };
    }
    for server in turn.mcp.iter().flat_map(|servers| servers.keys()) {
        policy += &rule(&["*"], "allow", 1);
        policy += &format!("mcpName = {}\n", json!(server));
    }
    policy
}

fn rule(tools: &[&str], decision: &str, priority: u16) -> String {
    let tools = json!(tools);
    format!("[[rule]]\ntoolName = {tools}\ndecision = \"{decision}\"\npriority = {priority}\n")
}
