//! Tells the notes and plans that Cursor keeps for itself from a job's own files.

use std::path::{Path, PathBuf};

use fleet_core::{Tool, ToolKind};
use fleet_process::paths::resolve;

/// The folders in `projects/<name>` that Cursor lets its agent write in unasked.
const SCRATCH: [&str; 4] = ["agent-notes", "agent-tools", "assets", "swarm-agents"];

/// The folders in which one launch of the CLI keeps its own files.
pub(super) struct Notebook {
    cwd: PathBuf,
    folders: Vec<PathBuf>,
}

impl Notebook {
    pub(super) fn new(cwd: &Path, folders: Vec<PathBuf>) -> Self {
        Self { cwd: cwd.to_owned(), folders }
    }

    /// Calls it thinking when the agent writes a note or a plan, which is no edit of the job's.
    pub(super) fn relabel(&self, tool: &mut Tool) {
        if tool.kind == ToolKind::Edit
            && tool.detail.as_deref().is_some_and(|path| self.holds(path))
        {
            tool.kind = ToolKind::Think;
        }
    }

    fn holds(&self, path: &str) -> bool {
        let Some(path) = resolve(&self.cwd.join(path)) else { return false };
        self.folders.iter().filter_map(|folder| resolve(folder)).any(|folder| {
            let Ok(inside) = path.strip_prefix(folder) else { return false };
            let names: Vec<_> =
                inside.iter().map(|name| name.to_str().unwrap_or_default()).collect();
            match names[..] {
                ["plans", _, ..] => true,
                ["projects", _, scratch, _, ..] => SCRATCH.contains(&scratch),
                _ => false,
            }
        })
    }
}
