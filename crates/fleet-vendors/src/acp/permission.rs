//! Decides an agent's requests for permission from the job's access.

use std::path::{Path, PathBuf};

use fleet_core::{Access, ToolKind, adapter::Turn};

use crate::paths::resolve;

/// What a tool call is about to do, as far as the agent has said.
#[derive(Clone, Debug)]
pub(super) struct Intent {
    pub(super) kind: ToolKind,
    pub(super) paths: Vec<PathBuf>,
    pub(super) command: Option<String>,
}

/// Whether `turn` may make the call.
pub(super) fn permits(turn: &Turn, intent: &Intent) -> bool {
    let Some(cwd) = resolve(&turn.cwd) else { return false };
    let paths: Option<Vec<_>> = intent.paths.iter().map(|path| resolve(&cwd.join(path))).collect();
    let Some(paths) = paths else { return turn.access == Access::Full };
    if turn.deny.iter().any(|denied| reaches(intent, &paths, denied, &cwd)) {
        return false;
    }
    match (turn.access, intent.kind) {
        (Access::Full, _) | (_, ToolKind::Read | ToolKind::Think) => true,
        (Access::Edit, ToolKind::Edit) => {
            !paths.is_empty() && paths.iter().all(|path| is_working_file(path, &cwd))
        }
        _ => false,
    }
}

fn reaches(intent: &Intent, paths: &[PathBuf], denied: &Path, cwd: &Path) -> bool {
    let real = resolve(denied).unwrap_or_else(|| denied.to_owned());
    // A job's own folder may lie in a denied one, as a worktree does in fleet's state.
    let is_own = |path: &Path| cwd.starts_with(&real) && path.starts_with(cwd);
    let searches_it = |path: &Path| intent.kind == ToolKind::Read && real.starts_with(path);
    let names_it = |command: &String| {
        let command = command.replace(&*cwd.to_string_lossy(), ".");
        command.contains(&*denied.to_string_lossy())
    };
    paths.iter().any(|path| !is_own(path) && (path.starts_with(&real) || searches_it(path)))
        || intent.command.as_ref().is_some_and(names_it)
}

/// Git runs what is in its hooks and config, so a write there would be a command.
fn is_working_file(path: &Path, cwd: &Path) -> bool {
    path.strip_prefix(cwd)
        .is_ok_and(|inside| !inside.iter().any(|name| name.eq_ignore_ascii_case(".git")))
}
