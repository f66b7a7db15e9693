//! Keeps an agent to its access level.
//!
//! The CLI's permission modes give way to the user's allow rules. So below `full` the agent is
//! offered no tool that runs a command, and an ask rule, which outranks any allow rule, brings
//! every edit here to be decided.

use std::path::{Component, Path};

use fleet_core::{Access, ToolKind, ToolName, adapter::Turn};

use super::wire::Ask;
use crate::paths::resolve;

const EDITORS: &[&str] = &["Edit", "Write", "NotebookEdit"];
/// A change to one of these is a command that runs later.
const EXECUTED: [&str; 3] = [".git", ".claude", ".mcp.json"];

fn tools_called(name: ToolName) -> &'static [&'static str] {
    match name {
        ToolName::Read => &["Read"],
        ToolName::Grep => &["Grep"],
        ToolName::Glob => &["Glob"],
        ToolName::Edit => EDITORS,
        ToolName::Shell => &["Bash"],
        ToolName::Web => &["WebSearch", "WebFetch"],
    }
}

pub(super) fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "Read" | "Grep" | "Glob" | "WebSearch" | "WebFetch" => ToolKind::Read,
        "Bash" | "PowerShell" | "Monitor" => ToolKind::Shell,
        "TodoWrite" | "ToolSearch" => ToolKind::Think,
        _ if EDITORS.contains(&tool) => ToolKind::Edit,
        _ => ToolKind::Other,
    }
}

/// The built-in tools for the turn, or `None` for all of them.
///
/// `read` is offered the editors too, so that a job which needs them is seen to be refused.
pub(super) fn offered_tools(turn: &Turn) -> Option<Vec<&'static str>> {
    let full = turn.access == Access::Full;
    let Some(listed) = &turn.tools else {
        return (!full).then(|| [&["Read", "Grep", "Glob", "WebSearch"], EDITORS].concat());
    };
    let permitted = listed.iter().filter(|&&name| full || name != ToolName::Shell);
    Some(permitted.flat_map(|&name| tools_called(name)).copied().collect())
}

pub(super) fn ask_rules(turn: &Turn) -> &'static [&'static str] {
    if turn.access == Access::Full { &[] } else { EDITORS }
}

pub(super) fn deny_rules(turn: &Turn) -> Vec<String> {
    // A deny rule has no exceptions, so one above the workspace would cover that too.
    let paths = turn.deny.iter().filter(|path| !turn.cwd.starts_with(path));
    let rules = paths.map(|path| pattern(path)).flat_map(|pattern| {
        ["Read", "Edit"].map(|tool| [format!("{tool}({pattern})"), format!("{tool}({pattern}/**)")])
    });
    rules.flatten().collect()
}

/// The rule pattern, in gitignore's syntax, that matches just this absolute path.
pub(super) fn pattern(path: &Path) -> String {
    let mut pattern = "/".to_owned();
    for part in path.components().filter(|part| *part != Component::RootDir) {
        pattern.push('/');
        let name = part.as_os_str().to_string_lossy();
        match part {
            // A drive is written `/c`.
            Component::Prefix(_) => {
                pattern.extend(name.to_lowercase().rmatches(char::is_alphabetic).take(1))
            }
            _ => pattern.extend(name.chars().map(|c| if "[]()*\\".contains(c) { '?' } else { c })),
        }
    }
    pattern
}

/// Lets a tool call go ahead, or gives the reason to tell the agent.
pub(super) fn decide(turn: &Turn, ask: &Ask) -> Result<(), &'static str> {
    let needs_person = match ask.decision_reason_type.as_deref() {
        // An ask rule of the user's, and not one of fleet's own.
        Some("rule") => ask.decision_reason_rule_source.as_deref() != Some("flagSettings"),
        Some("safetyCheck") => turn.access != Access::Full,
        _ => false,
    };
    if needs_person || ask.tool_name == "AskUserQuestion" {
        return Err("This needs a person, and the job is unattended.");
    }
    match (turn.access, kind_of(&ask.tool_name)) {
        (Access::Full, _) | (_, ToolKind::Read | ToolKind::Think) => Ok(()),
        // Only the servers that the job listed are connected.
        _ if ask.tool_name.starts_with("mcp__") && turn.mcp.is_some() => Ok(()),
        (Access::Edit, ToolKind::Edit) if ask.path().is_some_and(|p| editable(&turn.cwd, p)) => {
            Ok(())
        }
        (Access::Edit, _) => Err("This job may only change ordinary files in its working folder."),
        (Access::Read, _) => Err("This job has read-only access."),
    }
}

/// Whether `file`, once its links are followed, is an ordinary file under `workspace`.
fn editable(workspace: &Path, file: &str) -> bool {
    // The CLI expands `~` and trims blanks, so such a path is not what it seems.
    if file.starts_with('~') || file.trim() != file {
        return false;
    }
    let file = workspace.join(file);
    let inside =
        || Some(resolve(&file)?.strip_prefix(workspace.canonicalize().ok()?).ok()?.to_owned());
    let executed =
        |part: Component| EXECUTED.iter().any(|n| part.as_os_str().eq_ignore_ascii_case(n));
    !file.components().any(|part| part == Component::ParentDir)
        && inside().is_some_and(|inside| !inside.components().any(executed))
}
