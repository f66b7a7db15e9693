//! Files and folders, as several adapters need them.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind};

use crate::Profile;

/// `cwd` and the folders above it, up to the top of its repository or else of the disk.
pub(crate) fn project_folders(cwd: &Path) -> impl Iterator<Item = &Path> {
    let top = cwd.ancestors().position(|folder| folder.join(".git").exists());
    cwd.ancestors().take(top.map_or(usize::MAX, |top| top + 1))
}

/// The project's files of these names, nearest first. Those in the home folder are the user's.
pub(crate) fn project_files(
    profile: &Profile,
    cwd: &Path,
    names: &[&str],
) -> impl Iterator<Item = PathBuf> {
    let folders = project_folders(cwd).filter(|folder| *folder != profile.host.home);
    let paths = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
    paths.filter(|path| path.exists())
}

/// Replaces a file in one step, so that no reader sees part of it.
pub(crate) fn replace(path: &Path, content: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    FailureKind::Crash.because(format!("cannot write {}: {error}", path.display()))
}
