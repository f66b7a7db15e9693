//! The paths that children are given, and those that they touch.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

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

/// Deletes a file, a link or a whole folder, if there is one at `path`.
pub fn delete(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Some tools, such as Go's, make their folders read-only.
#[cfg(unix)]
fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}

/// A folder's mode keeps nothing in it from being deleted.
#[cfg(windows)]
fn make_writable(_: &Path) {}
