//! The paths that children are given, and those that they touch.

use std::path::{Component, Path, PathBuf};

use fleet_core::{Failure, FailureKind};

/// Where `path` leads, though its end may not exist yet. `None` for a link to nowhere.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|start| start.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    if !rest.components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    let real = existing.canonicalize().ok()?;
    Some(real.components().chain(rest.components()).collect())
}

/// Fails unless there is a `folder` for a child to run in.
pub fn require_folder(folder: &Path) -> Result<(), Failure> {
    if folder.is_dir() {
        return Ok(());
    }
    Err(FailureKind::Invalid.because(format!("the folder {} does not exist", folder.display())))
}
