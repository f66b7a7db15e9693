//! The inline config that holds opencode to a turn's access. It is laid over the user's own.

use std::path::{Path, PathBuf};

use fleet_core::{
    Access, Failure, FailureKind, ToolName,
    adapter::{Launch, Turn},
};
use serde_json::{Map, Value, json};

use super::{fork, shell};
use crate::{
    Profile,
    paths::{project_files, project_folders},
    transport::acp::without_dots,
    turn::limits,
};

/// An agent's rules are read last, so they outrank any that the user has for all agents.
pub(super) const AGENT: &str = "fleet";
/// An agent that is never run. It has no rules of its own, so opencode lists the user's for it.
pub(super) const PLAIN_AGENT: &str = "fleet-plain";
pub(super) const INLINE: &str = "OPENCODE_CONFIG_CONTENT";
pub(super) const NO_PROJECT_CONFIG: &str = "OPENCODE_DISABLE_PROJECT_CONFIG";
/// These can name plugins, servers and providers.
const PROJECT_CONFIG: [&str; 3] = ["opencode.json", "opencode.jsonc", ".opencode"];
const TOOLS: [(ToolName, &[&str]); 6] = [
    (ToolName::Read, &["read"]),
    (ToolName::Grep, &["grep"]),
    (ToolName::Glob, &["glob", "list"]),
    (ToolName::Edit, &["edit"]),
    (ToolName::Shell, &["bash"]),
    (ToolName::Web, &["webfetch", "websearch"]),
];

/// Gives `launch` the turn's config. Returns a note if the project's own is left out.
pub(super) fn apply(
    profile: &Profile,
    turn: &Turn,
    launch: &mut Launch,
) -> Result<Option<String>, Failure> {
    let mut config: Value = serde_json::from_str::<Map<_, _>>(profile.var(INLINE).unwrap_or("{}"))
        .map_err(|error| {
            FailureKind::Invalid
                .because(format!("{INLINE} is not a JSON object: {error}"))
                .advise("Write it without comments, or move it to opencode's config file")
        })?
        .into();
    // A title would cost one more request for each job.
    let agents = json!({
        "title": {"disable": true},
        AGENT: {"mode": "primary", "permission": rules(turn)},
        PLAIN_AGENT: {"mode": "primary", "hidden": true},
    });
    merge(&mut config, json!({"agent": agents, "default_agent": AGENT}));
    if turn.access == Access::Full {
        // A subagent's requests for permission do not reach the client, so none must be made.
        let unasked = json!({"external_directory": "allow", "doom_loop": "deny"});
        merge(&mut config, json!({"permission": unasked}));
    } else {
        // Formatters and language servers run a project's code.
        merge(&mut config, json!({"formatter": false, "lsp": false}));
    }
    if let Some(shell) = &turn.shell {
        merge(&mut config, json!({"shell": shell::program(shell)?.to_string_lossy()}));
        shell::allow_long_commands(launch);
    }

    let project_config = project_files(profile, &turn.cwd, &PROJECT_CONFIG).next();
    // The other folder's config is as little to be trusted as this one's.
    if project_config.is_some() || fork::opens_other_folder(turn) {
        // The switch also hides the project's instructions, so those are named.
        launch.env(NO_PROJECT_CONFIG, "1");
        let mut files = Vec::from_iter(project_files(profile, &turn.cwd, &["AGENTS.md"]));
        if files.is_empty() {
            files.extend(project_files(profile, &turn.cwd, &["CLAUDE.md"]));
        }
        let instructions = Vec::from_iter(files.iter().map(|path| path.to_string_lossy()));
        merge(&mut config, json!({"instructions": instructions}));
    }
    launch.env(INLINE, config.to_string());
    Ok(project_config.map(|path| {
        format!("{} was not loaded, as it could widen the job's access", path.display())
    }))
}

/// The rules of the turn's agent. The last that matches decides, and `*` sorts first.
///
/// Where they replace the user's rules they ask, so that fleet can hold the call to both.
fn rules(turn: &Turn) -> Value {
    let mut rules = json!({});
    if turn.tools.is_some() {
        rules["*"] = "deny".into();
    } else if turn.access != Access::Full || turn.mcp.is_some() {
        // The pattern covers MCP tools and `external_directory`. A subagent has rules of its own.
        rules = json!({"*_*": "deny", "task": "deny"});
    }
    if turn.access == Access::Full && rules != json!({}) {
        rules["external_directory"] = "allow".into();
    }
    if turn.tools.is_none() {
        rules["question"] = "allow".into();
    }
    for server in turn.mcp.iter().flat_map(|servers| servers.keys()) {
        let plain = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        rules[format!("{plain}_*")] = "allow".into();
    }
    let denied = denied_patterns(turn);
    for (tool, names) in TOOLS {
        let action = action(tool, turn);
        let by_path = matches!(tool, ToolName::Read | ToolName::Edit) && action != Some("deny");
        let rule = if by_path && !denied.is_empty() {
            let denials = denied.iter().map(|pattern| (pattern.as_str(), "deny"));
            Some(Value::from_iter(action.map(|action| ("*", action)).into_iter().chain(denials)))
        } else {
            action.map(Value::from)
        };
        let Some(rule) = rule else { continue };
        names.iter().for_each(|name| rules[*name] = rule.clone());
    }
    if !limits::may_fetch(turn) {
        rules["webfetch"] = "deny".into();
    }
    rules
}

/// What to do with a tool, unless that is left to the user's rules.
fn action(tool: ToolName, turn: &Turn) -> Option<&'static str> {
    match (tool, turn.access, &turn.tools) {
        (_, _, Some(listed)) if !listed.contains(&tool) => Some("deny"),
        (ToolName::Edit, Access::Read, _) => Some("deny"),
        (ToolName::Shell, ..) if !turn.has_shell() => Some("deny"),
        (ToolName::Web, _, listed) | (ToolName::Grep | ToolName::Glob, Access::Full, listed) => {
            listed.as_ref().map(|_| "allow")
        }
        (_, Access::Full, None) => None,
        // Its own check takes in the whole repository, follows no link, and passes any search.
        _ => Some("ask"),
    }
}

/// The folder from which opencode measures paths: the top of the repository, or else of the disk.
fn worktree(cwd: &Path) -> &Path {
    project_folders(cwd).last().unwrap_or(cwd)
}

/// A path as opencode matches it against rules, for a job in `cwd`.
pub(super) fn relative_to_worktree(cwd: &Path, path: &Path) -> String {
    let path = without_dots(&cwd.join(path));
    for (ups, start) in worktree(cwd).ancestors().enumerate() {
        if let Ok(rest) = path.strip_prefix(start) {
            return "../".repeat(ups) + &rest.to_string_lossy().replace('\\', "/");
        }
    }
    path.display().to_string()
}

/// The denied paths as opencode matches them: from the top of the repository.
fn denied_patterns(turn: &Turn) -> Vec<String> {
    let top = worktree(&turn.cwd);
    // Below `full`, all that is outside the repository, or else the folder, is denied already.
    let within_reach = if top.join(".git").exists() { top } else { &turn.cwd };
    let matters = |path: &&PathBuf| {
        !turn.cwd.starts_with(path)
            && (turn.access == Access::Full || path.starts_with(within_reach))
    };
    let relative =
        turn.deny.iter().filter(matters).map(|path| relative_to_worktree(&turn.cwd, path));
    relative.flat_map(|path| [format!("*{path}"), format!("*{path}/*")]).collect()
}

fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(overlay)) => base.extend(overlay),
        (base, overlay) => *base = overlay,
    }
}
