//! Where agents look for a project's own settings.

use std::path::{Path, PathBuf};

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
