//! The policy file that holds Gemini to a turn's access and tools.
//!
//! It ranks with the user's own policies: above all of them where it forbids, and below them where
//! it allows. Whatever it sets to `ask_user` comes to fleet as a request for permission.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use fleet_core::{Access, Failure, ToolName, adapter::Turn};
use serde_json::json;

use crate::{Profile, paths};

const HIGHEST: u16 = 999;
const TOOLS: [(ToolName, &[&str]); 6] = [
    (ToolName::Read, &["read_file", "read_many_files"]),
    (ToolName::Grep, &["grep_search"]),
    (ToolName::Glob, &["glob", "list_directory"]),
    (ToolName::Edit, &["write_file", "replace"]),
    (ToolName::Shell, &["run_shell_command"]),
    (ToolName::Web, &["google_web_search", "web_fetch"]),
];

/// Writes the turn's policy, under a name that its content decides.
pub(super) fn install(profile: &Profile, turn: &Turn) -> Result<PathBuf, Failure> {
    let (policy, mut hasher) = (policy(turn), DefaultHasher::new());
    policy.hash(&mut hasher);
    let folder = profile.private_dir("gemini")?;
    let path = folder.join(format!("policy-{:016x}.toml", hasher.finish()));
    if !std::fs::read_to_string(&path).is_ok_and(|written| written == policy) {
        paths::replace(&path, &policy).map_err(|error| paths::cannot_write(&path, &error))?;
    }
    Ok(path)
}

fn policy(turn: &Turn) -> String {
    // Leaving plan mode would switch to another mode of approval.
    let mut policy = rule(&["enter_plan_mode", "exit_plan_mode"], "deny", HIGHEST);
    // Its file tools never leave the workspace, so only denied paths inside it need watching.
    let watched = turn.deny.iter().any(|path| path.starts_with(&turn.cwd));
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
    for (tool, names) in TOOLS {
        let beyond_access = match tool {
            ToolName::Edit => turn.access == Access::Read,
            ToolName::Shell => turn.access != Access::Full,
            _ => false,
        };
        policy += &match &turn.tools {
            Some(listed) if !listed.contains(&tool) => rule(names, "deny", HIGHEST),
            // Asking would not do, as it runs commands that it deems safe unasked. The pattern
            // keeps the tool on offer, so that a call is reported as refused.
            _ if beyond_access => rule(names, "deny", HIGHEST) + "argsPattern = '.'\n",
            Some(_) => rule(names, "ask_user", 1),
            None if watched => rule(names, "ask_user", 1),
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
