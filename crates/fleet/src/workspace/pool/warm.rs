//! Which of a checkout's warm folders can be trusted, since any job may have written in them.
//!
//! A check must not pass because of what a job put there, which is on no branch. And `setup` must
//! not run it, since `setup` has the network and credentials that the job lacked.

use std::{
    fs::{self, DirEntry, File, Metadata},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use fleet_process::paths::delete;

use crate::workspace::fingerprint::touched;

/// The folders in which tools install packages, and which no build writes in.
const PACKAGES: [&str; 6] = ["node_modules", "bower_components", ".venv", "venv", "vendor", "Pods"];
/// Tools keep their caches and locks under the other names there that begin with a dot.
const DOTTED: [&str; 2] = [".bin", ".pnpm"];

/// Whether anything at all has been done in `folder` since then.
pub(super) fn is_touched(folder: &Path, since: SystemTime) -> bool {
    let is_later = |file: io::Result<Metadata>| is_later(file, since);
    is_later(folder.symlink_metadata()) || all_in(folder).any(|entry| is_later(entry.metadata()))
}

/// Whether `folder` has changed since then, other than in the caches that tools keep there.
pub(super) fn is_altered(folder: &Path, since: SystemTime) -> bool {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let mut has_cache = false;
        for entry in entries(&folder) {
            if is_cache(&entry.file_name().to_string_lossy()) {
                has_cache = true;
            } else if is_folder(&entry) {
                folders.push(entry.path());
            } else if is_later(entry.metadata(), since) {
                return true;
            }
        }
        // To make a cache in a folder is to touch that folder.
        if !has_cache && is_later(folder.symlink_metadata(), since) {
            return true;
        }
    }
    false
}

/// Whether `path` is a tool's own cache, such as Cargo's `target`, which it compares with the sources.
pub(super) fn is_tools_own(path: &Path) -> bool {
    let Some(name) = path.file_name().map(|name| name.to_string_lossy()) else { return false };
    !holds_packages(path) && (name.starts_with('.') || path.join("CACHEDIR.TAG").is_file())
}

pub(super) fn holds_packages(path: &Path) -> bool {
    PACKAGES.iter().any(|name| path.ends_with(name))
}

/// Replaces each hard link in `folder` with a copy. Installers link to the files in their caches,
/// so that a job which edited a package would edit the cache too.
pub(super) fn unshare(folder: &Path) -> io::Result<()> {
    for entry in all_in(folder) {
        let file = entry.metadata()?;
        if file.is_file() && has_other_names(&file) {
            let path = entry.path();
            let mut copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(folder))?;
            io::copy(&mut File::open(&path)?, copy.as_file_mut())?;
            copy.as_file().set_permissions(file.permissions())?;
            copy.as_file().set_modified(file.modified()?)?;
            copy.persist(path)?;
        }
    }
    Ok(())
}

#[cfg(unix)]
fn has_other_names(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 1
}

/// Nothing is confined there, so a job could as well write in the cache itself.
#[cfg(windows)]
fn has_other_names(_: &Metadata) -> bool {
    false
}

/// All that is in `folder`, at any depth. It follows no link.
fn all_in(folder: &Path) -> impl Iterator<Item = DirEntry> {
    let mut pending = entries(folder);
    std::iter::from_fn(move || {
        let entry = pending.pop()?;
        if is_folder(&entry) {
            pending.extend(entries(&entry.path()));
        }
        Some(entry)
    })
}

fn entries(folder: &Path) -> Vec<DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten().collect()
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// A file of which nothing is known counts as changed.
fn is_later(file: io::Result<Metadata>, since: SystemTime) -> bool {
    file.ok().and_then(|file| touched(&file)).is_none_or(|touched| touched > since)
}

fn is_cache(name: &str) -> bool {
    name == "__pycache__" || name.starts_with('.') && !DOTTED.contains(&name)
}

/// Warm folders that have been moved out of a checkout while `setup` runs in it.
#[derive(Default)]
pub(super) struct Withheld {
    /// Where each is now, and where it was.
    moves: Vec<(PathBuf, PathBuf)>,
}

impl Withheld {
    /// Moves `folders` into `shelf`, in place of whatever a failed `setup` left there.
    pub(super) fn take(folders: Vec<PathBuf>, shelf: &Path) -> io::Result<Self> {
        delete(shelf)?;
        let mut moves = Vec::new();
        for (index, folder) in folders.into_iter().enumerate() {
            let place = shelf.join(index.to_string());
            fs::create_dir_all(shelf)?;
            // A folder that is read-only cannot be moved.
            match fs::rename(&folder, &place) {
                Ok(()) => moves.push((place, folder)),
                Err(_) => delete(&folder)?,
            }
        }
        Ok(Self { moves })
    }

    /// Puts back those that `setup` has not made anew, and deletes the others.
    pub(super) fn put_back(self) -> io::Result<()> {
        for (place, folder) in self.moves {
            let has_parent = folder
                .parent()
                .is_some_and(|parent| dunce::canonicalize(parent).is_ok_and(|real| real == parent));
            if has_parent && folder.symlink_metadata().is_err() {
                fs::rename(place, folder)?;
            } else {
                delete(&place)?;
            }
        }
        Ok(())
    }
}
