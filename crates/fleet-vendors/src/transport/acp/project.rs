//! Where agents look for a project's own settings.

use std::path::{Path, PathBuf};

use crate::{Profile, paths::project_folders};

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
