//! The CLI's built-in tools: which ones a turn is offered, and what each does.

use std::path::{Path, PathBuf};

use fleet_core::{Access, Tool, ToolKind, ToolName, ToolStatus, adapter::Turn};
use fleet_process::paths::resolve;
use serde_json::Value;

use crate::{Profile, account::logins};

pub(super) const EDITORS: &[&str] = &["Edit", "Write", "NotebookEdit"];
const READERS: &[&str] = &["Read", "Grep", "Glob", "WebSearch"];

/// A call of it ends the turn, with the question as its text.
pub(super) const ASKER: &str = "AskUserQuestion";

/// What `full` adds: the tools whose work is over when they return.
///
/// Any other, such as a wake-up, a monitor or a plan to approve, has the agent end its turn and
/// wait for something that never comes. Releases keep adding those, so it is these that are listed.
const ONLY_UNDER_FULL: &[&str] = &[
    "Agent",
    "Bash",
    "EnterWorktree",
    "ExitWorktree",
    "ListMcpResourcesTool",
    "LSP",
    "PowerShell",
    "ReadMcpResourceDirTool",
    "ReadMcpResourceTool",
    "Skill",
    "ToolSearch",
    "WaitForMcpServers",
    "WebFetch",
];

/// The built-in tools for the turn.
///
/// `read` is offered the smallest editor, so that a job which needs to write is seen to be refused.
pub(super) fn offered(turn: &Turn) -> Vec<&'static str> {
    let full = turn.access == Access::Full;
    match &turn.tools {
        None if full => [READERS, EDITORS, &[ASKER], ONLY_UNDER_FULL].concat(),
        None if turn.shell.is_some() => {
            [READERS, EDITORS, &[ASKER], called(ToolName::Shell)].concat()
        }
        None if turn.access == Access::Read => [READERS, &["Write", ASKER]].concat(),
        None => [READERS, EDITORS, &[ASKER]].concat(),
        Some(listed) => {
            let has_shell = full || turn.shell.is_some();
            let permitted = listed.iter().filter(|&&name| has_shell || name != ToolName::Shell);
            permitted.flat_map(|&name| called(name)).copied().collect()
        }
    }
}

fn called(name: ToolName) -> &'static [&'static str] {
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
        "Bash" | "PowerShell" => ToolKind::Shell,
        "ToolSearch" | ASKER => ToolKind::Think,
        _ if EDITORS.contains(&tool) => ToolKind::Edit,
        _ => ToolKind::Other,
    }
}

/// The file that an editing tool would change.
pub(super) fn edited_file<'a>(tool: &str, input: &'a Value) -> Option<&'a str> {
    let field = if tool == "NotebookEdit" { "notebook_path" } else { "file_path" };
    input[field].as_str()
}

/// The MCP server that a tool belongs to.
pub(super) fn server_of(tool: &str) -> Option<&str> {
    Some(tool.strip_prefix("mcp__")?.split_once("__")?.0)
}

/// The report of a call that has begun.
pub(super) fn started(id: String, name: String, input: &Value, notes: &Notes) -> Tool {
    let mut kind = kind_of(&name);
    let detail = if kind == ToolKind::Edit {
        edited_file(&name, input)
    } else {
        let fields = ["file_path", "command", "pattern", "url", "query"];
        fields.iter().find_map(|&field| input[field].as_str())
    };
    if kind == ToolKind::Edit && detail.is_some_and(|file| notes.contain(Path::new(file))) {
        kind = ToolKind::Think;
    }
    Tool { id, name, kind, status: ToolStatus::Started, detail: detail.map(str::to_owned) }
}

/// The CLI's own plans and memories, which are no part of a job's work.
#[derive(Default)]
pub(super) struct Notes {
    config_dir: PathBuf,
    workspace: PathBuf,
}

impl Notes {
    pub(super) fn of(profile: &Profile, workspace: &Path) -> Self {
        Self { config_dir: logins::claude_home(profile), workspace: workspace.to_owned() }
    }

    fn contain(&self, file: &Path) -> bool {
        let Some(inside) = path_within(file, &self.config_dir) else { return false };
        let is_note = inside.starts_with("plans")
            || inside.starts_with("agent-memory")
            || inside.starts_with("projects") && inside.iter().nth(2) == Some("memory".as_ref());
        is_note && path_within(file, &self.workspace).is_none()
    }
}

fn path_within(file: &Path, folder: &Path) -> Option<PathBuf> {
    Some(resolve(file)?.strip_prefix(resolve(folder)?).ok()?.to_owned())
}
