//! Keeps an agent to its access level.
//!
//! The CLI's permission modes give way to the user's allow rules. So below `full` the agent is
//! offered no tool that runs an unconfined command, and an ask rule, which outranks any allow rule,
//! brings every edit here to be decided.

use std::path::Component;

use fleet_core::{Access, ToolKind, adapter::Turn};
use fleet_process::paths::resolve;
use serde_json::{Value, json};

use super::{
    ask_rules::BarredCommands,
    pattern::pattern,
    project::Project,
    shell,
    tools::{self, EDITORS},
    wire::Ask,
};
use crate::turn::limits;

/// What the CLI calls the source of the rules that fleet gives it.
const OWN_SOURCE: &str = "flagSettings";

/// The settings that carry fleet's rules for a turn, with `also_denied` among them.
pub(super) fn settings(turn: &Turn, project: &Project, also_denied: Vec<String>) -> Value {
    let ask = if turn.access == Access::Full { &[] } else { EDITORS };
    let deny = [deny_rules(turn), project.deny_rules(), also_denied].concat();
    let mut settings = json!({"permissions": {"ask": ask, "deny": deny}});
    if let Some(shell) = &turn.shell {
        settings["env"] = json!(shell::variables(shell));
    }
    settings
}

fn deny_rules(turn: &Turn) -> Vec<String> {
    // A deny rule has no exceptions, so one above the workspace would cover that too.
    let paths = turn.deny.iter().filter(|path| !turn.cwd.starts_with(path));
    let rules = paths.map(|path| pattern(path)).flat_map(|pattern| {
        ["Read", "Edit"].map(|tool| [format!("{tool}({pattern})"), format!("{tool}({pattern}/**)")])
    });
    rules.flatten().collect()
}

/// Lets a tool call go ahead, or gives the reason to tell the agent.
pub(super) fn decide(turn: &Turn, ask: &Ask, barred: &BarredCommands) -> Result<(), &'static str> {
    if needs_person(turn, ask, barred) {
        return Err("This needs a person, and the job is unattended.");
    }
    let file = tools::edited_file(&ask.tool_name, &ask.input);
    match (turn.access, tools::kind_of(&ask.tool_name)) {
        (Access::Full, _) | (_, ToolKind::Read | ToolKind::Think) => Ok(()),
        // Only the servers that the job listed are connected.
        _ if ask.tool_name.starts_with("mcp__") && turn.mcp.is_some() => Ok(()),
        (Access::Edit, ToolKind::Edit) if file.is_some_and(|file| editable(turn, file)) => Ok(()),
        (Access::Edit, ToolKind::Shell) if turn.shell.is_some() => Ok(()),
        (Access::Edit, _) => Err("This job may only change ordinary files in its working folder."),
        (Access::Read, _) => Err("This job has read-only access."),
    }
}

fn needs_person(turn: &Turn, ask: &Ask, barred: &BarredCommands) -> bool {
    if ask.requires_user_interaction == Some(true) {
        return true;
    }
    if ask.tool_name == "Bash"
        && ask.input["command"].as_str().is_some_and(|command| barred.are_nested_in(command))
    {
        return true;
    }
    // Only one reason is given. A hook or a rule that asks as well is named beside it.
    let users_rule = ask.matched_ask_rule.as_ref().is_some_and(|rule| rule.source != OWN_SOURCE);
    if users_rule || ask.hook_asked == Some(true) {
        return true;
    }
    match ask.decision_reason_type.as_deref() {
        Some("rule") => ask.decision_reason_rule_source.as_deref() != Some(OWN_SOURCE),
        Some("hook") => true,
        Some("safetyCheck") => turn.access != Access::Full,
        Some("subcommandResults") => barred.may_hide,
        _ => false,
    }
}

/// Whether `file`, once its links are followed, is an ordinary file in the turn's folder.
fn editable(turn: &Turn, file: &str) -> bool {
    let workspace = &turn.cwd;
    // The CLI expands `~` and trims blanks, so such a path is not what it seems.
    if file.starts_with('~') || file.trim() != file {
        return false;
    }
    let file = workspace.join(file);
    let inside =
        || Some(resolve(&file)?.strip_prefix(workspace.canonicalize().ok()?).ok()?.to_owned());
    !file.components().any(|part| part == Component::ParentDir)
        && inside().is_some_and(|inside| limits::may_edit(turn, &inside))
}
