//! Decides what an agent may touch, from the job's access and its denied paths.

use std::path::{Component, Path, PathBuf};

use fleet_core::{Access, ToolKind, adapter::Turn};
use fleet_process::{
    confine::{Shell, require},
    paths::resolve,
};

use crate::turn::limits;

/// What a tool call is about to do, as far as the agent has said.
#[derive(Clone, Debug)]
pub(super) struct Intent {
    pub(super) kind: ToolKind,
    /// Whether it is a search, which starts in the job's folder unless it names another.
    pub(super) searches: bool,
    pub(super) fetches: bool,
    pub(super) paths: Vec<PathBuf>,
    pub(super) command: Option<String>,
}

impl Default for Intent {
    fn default() -> Self {
        Self {
            kind: ToolKind::Other,
            searches: false,
            fetches: false,
            paths: Vec::new(),
            command: None,
        }
    }
}

/// Whether `turn` may make the call. `shell` is what a command would run through.
pub(super) fn permits(turn: &Turn, shell: Option<&Shell>, intent: &Intent) -> bool {
    let Some(cwd) = resolve(&turn.cwd) else { return false };
    // After a link, `..` leads to one place for the system, and to another for most agents.
    let readings =
        intent.paths.iter().flat_map(|path| [resolve(path), resolve(&without_dots(path))]);
    let paths: Option<Vec<_>> = readings.collect();
    let Some(mut paths) = paths else { return turn.access == Access::Full };
    if intent.searches && paths.is_empty() {
        paths.push(cwd.clone());
    }
    if turn.deny.iter().any(|denied| reaches(intent, &paths, denied, &cwd, shell)) {
        return false;
    }
    if intent.fetches && !limits::may_fetch(turn) {
        return false;
    }
    match (turn.access, intent.kind) {
        (Access::Full, _) | (_, ToolKind::Read | ToolKind::Think) => true,
        (Access::Edit, ToolKind::Edit) => {
            let may_edit = |path: &PathBuf| {
                path.strip_prefix(&cwd).is_ok_and(|inside| limits::may_edit(turn, inside))
            };
            !paths.is_empty() && paths.iter().all(may_edit)
        }
        (Access::Edit, ToolKind::Shell) => shell.is_some_and(|shell| require(shell).is_ok()),
        _ => false,
    }
}

/// The real paths that are denied, and yet open to an agent that works unasked in the job's
/// folder and in `other_folders`.
pub(crate) fn exposed_paths(turn: &Turn, other_folders: &[PathBuf]) -> Vec<PathBuf> {
    let cwd = real(&turn.cwd);
    let mut open: Vec<_> = other_folders.iter().map(|folder| real(folder)).collect();
    open.push(cwd.clone());

    let mut exposed = Vec::new();
    for denied in &turn.deny {
        let denied = real(denied);
        let overlaps = |folder: &PathBuf| denied.starts_with(folder) || folder.starts_with(&denied);
        if !cwd.starts_with(&denied) && open.iter().any(overlaps) {
            exposed.push(denied);
        }
    }
    exposed
}

/// `path` with each `..` cancelling the name before it, be that a link or not.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

fn reaches(
    intent: &Intent,
    paths: &[PathBuf],
    denied: &Path,
    cwd: &Path,
    shell: Option<&Shell>,
) -> bool {
    let target = real(denied);
    // A job's own folder may lie in a denied one, as a worktree does in fleet's state.
    let is_own = |path: &Path| cwd.starts_with(&target) && path.starts_with(cwd);
    let searches_it =
        |path: &Path| intent.kind == ToolKind::Read && target.starts_with(path) && target.exists();
    let names_it = |command: &String| {
        let mut command = command.replace(&*cwd.to_string_lossy(), ".");
        if let Some(shell) = shell {
            command = command.replace(&*shell.temp.to_string_lossy(), "$TMPDIR");
        }
        command.contains(&*denied.to_string_lossy())
    };
    paths.iter().any(|path| !is_own(path) && (path.starts_with(&target) || searches_it(path)))
        || intent.command.as_ref().is_some_and(names_it)
}

fn real(path: &Path) -> PathBuf {
    resolve(path).unwrap_or_else(|| path.to_owned())
}
