//! The inline config that holds opencode to a turn's access. It is laid over the user's own.

use std::path::{Path, PathBuf};

use fleet_core::{
    Access, Failure, FailureKind, ToolName,
    adapter::{Launch, Turn},
};
use serde_json::{Map, Value, json};

use crate::Profile;

/// An agent's rules are read last, so they outrank any that the user has for all agents.
pub(super) const AGENT: &str = "fleet";
const INLINE: &str = "OPENCODE_CONFIG_CONTENT";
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
    let agents =
        json!({"title": {"disable": true}, AGENT: {"mode": "primary", "permission": rules(turn)}});
    merge(&mut config, json!({"agent": agents, "default_agent": AGENT}));
    if turn.access == Access::Full {
        // A subagent's requests for permission do not reach the client, so none must be made.
        let unasked = json!({"external_directory": "allow", "doom_loop": "deny"});
        merge(&mut config, json!({"permission": unasked}));
    } else {
        // Formatters and language servers run a project's code.
        merge(&mut config, json!({"formatter": false, "lsp": false}));
    }

    let folders = || project_folders(&turn.cwd).filter(|folder| *folder != profile.host.home);
    let files = |names: &'static [&str]| {
        let paths = folders().flat_map(move |folder| names.iter().map(|name| folder.join(name)));
        paths.filter(|path| path.exists())
    };
    let project_config = files(&PROJECT_CONFIG).next();
    if project_config.is_some() {
        // The switch also hides the project's instructions, so those are named.
        launch.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let instructions: Vec<_> =
            files(&["AGENTS.md"]).map(|path| path.display().to_string()).collect();
        merge(&mut config, json!({"instructions": instructions}));
    }
    launch.env(INLINE, config.to_string());
    Ok(project_config.map(|path| {
        format!("{} was not loaded, as it could widen the job's access", path.display())
    }))
}

/// The rules of the turn's agent. The last that matches decides, and `*` sorts first.
fn rules(turn: &Turn) -> Value {
    let full = turn.access == Access::Full;
    let mut rules = json!({});
    if !full || turn.tools.is_some() || turn.mcp.is_some() {
        rules["*"] = "deny".into();
        for (tool, names) in TOOLS {
            let action = match (tool, turn.access) {
                _ if turn.tools.as_ref().is_some_and(|listed| !listed.contains(&tool)) => continue,
                (ToolName::Edit, Access::Read) => continue,
                (ToolName::Shell, Access::Read | Access::Edit) => continue,
                // Its own check takes in the whole repository, and follows no link.
                (ToolName::Edit, Access::Edit) => "ask",
                _ => "allow",
            };
            names.iter().for_each(|name| rules[*name] = action.into());
        }
        if turn.tools.is_none() {
            merge(&mut rules, json!({"skill": "allow", "todowrite": "allow"}));
        }
        if full {
            rules["external_directory"] = "allow".into();
        }
        for server in turn.mcp.iter().flat_map(|servers| servers.keys()) {
            let plain = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            rules[format!("{plain}_*")] = "allow".into();
        }
    }
    let denied = denied_patterns(turn);
    for tool in ["read", "edit"] {
        // A tool that is denied outright has no rule here, and needs none.
        if !denied.is_empty() && (rules["*"].is_null() || !rules[tool].is_null()) {
            let otherwise = rules.get(tool).map(|action| ("*".to_owned(), action.clone()));
            let denials = denied.iter().map(|pattern| (pattern.clone(), "deny".into()));
            rules[tool] = Value::Object(otherwise.into_iter().chain(denials).collect());
        }
    }
    rules
}

/// The denied paths as opencode matches them: from the top of the repository.
fn denied_patterns(turn: &Turn) -> Vec<String> {
    let top = project_folders(&turn.cwd).last().unwrap_or(&turn.cwd);
    // Below `full`, all that is outside the repository is denied already.
    let matters = |path: &&PathBuf| {
        !turn.cwd.starts_with(path) && (turn.access == Access::Full || path.starts_with(top))
    };
    let relative = turn.deny.iter().filter(matters).filter_map(|path| {
        let (ups, shared) =
            top.ancestors().enumerate().find(|(_, start)| path.starts_with(start))?;
        let rest = path.strip_prefix(shared).ok()?.to_string_lossy().replace('\\', "/");
        Some("../".repeat(ups) + &rest)
    });
    relative.flat_map(|path| [format!("*{path}"), format!("*{path}/*")]).collect()
}

/// `cwd` and the folders above it, up to the top of its repository or else of the disk.
fn project_folders(cwd: &Path) -> impl Iterator<Item = &Path> {
    let top = cwd.ancestors().position(|folder| folder.join(".git").exists());
    cwd.ancestors().take(top.map_or(usize::MAX, |top| top + 1))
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
