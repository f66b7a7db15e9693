//! Refuses a project whose files would take a job past its access, since no rule of Cursor's can stop them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind, adapter::Turn};

use super::trust;
use crate::{Profile, paths::project_files, turn::hooks};

const HOOKS: &str = ".cursor/hooks.json";

pub(super) async fn vet(profile: &Profile, turn: &Turn) -> Result<(), Failure> {
    if turn.access == Access::Full {
        return Ok(());
    }
    // Cursor runs them for the user too, in a folder that they trust. In a checkout they may be a job's.
    let is_checkout =
        dunce::canonicalize(profile.host.build_root()).is_ok_and(|root| turn.cwd.starts_with(root));
    if is_checkout || !trust::is_trusted(profile, &turn.cwd) {
        let names = [&[HOOKS][..], &hooks::CLAUDE_SETTINGS].concat();
        hooks::vet("Cursor", profile, turn, project_files(profile, &turn.cwd, &names))?;
    }
    let (cwd, denied) = (turn.cwd.clone(), turn.deny.clone());
    let search = tokio::task::spawn_blocking(move || link_to_any(&cwd, &denied));
    let Some(link) = search.await.map_err(|_| Failure::stopped())? else { return Ok(()) };
    let cause =
        format!("the link {} would let Cursor read a file that jobs may not", link.display());
    Err(FailureKind::Invalid.because(cause).advise("Remove the link, or use another vendor"))
}

/// A link in `cwd` that leads out of it, to or above a `denied` path. Cursor matches a read's path as
/// it is written, so no deny rule would apply.
fn link_to_any(cwd: &Path, denied: &[PathBuf]) -> Option<PathBuf> {
    let cwd = dunce::canonicalize(cwd).ok()?;
    let mut denied = Vec::from_iter(denied.iter().flat_map(dunce::canonicalize));
    denied.retain(|path| !path.starts_with(&cwd) && !cwd.starts_with(path));
    if denied.is_empty() {
        return None;
    }
    let reaches_denied = |target: PathBuf| {
        denied.iter().any(|path| path.starts_with(&target) || target.starts_with(path))
    };
    let mut folders = vec![cwd];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_dir() && entry.file_name() != ".git" {
                folders.push(entry.path());
            } else if kind.is_symlink()
                && dunce::canonicalize(entry.path()).is_ok_and(reaches_denied)
            {
                return Some(entry.path());
            }
        }
    }
    None
}
