//! Where a conversation's files are kept when they are on no branch and its checkout is reset.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use fleet_process::Host;

use super::survey::{is_named_as_built, name_of};

const FOLDER: &str = "set-aside";
/// What is in here is put back when the conversation returns.
const IGNORED: &str = "ignored";
const UNCOMMITTED: &str = "uncommitted";

pub(super) struct Aside {
    host: Host,
    pub(super) folder: PathBuf,
    /// This departure's own place, so that nothing of an earlier one is overwritten.
    uncommitted: PathBuf,
}

impl Aside {
    /// The place for the branch `fleet/NAME`, or for anything else of this `name`.
    pub(super) fn of(host: &Host, name: &str) -> Self {
        let folder = host.build_root().join(FOLDER).join(name.trim_start_matches("fleet/"));
        Self { host: host.clone(), uncommitted: unused(folder.join(UNCOMMITTED)), folder }
    }

    /// Whether it holds nothing, in which case it is removed.
    pub(super) fn remove_if_empty(&self) -> bool {
        remove_empty_folders(&self.folder);
        !self.folder.exists()
    }

    pub(super) fn keep_ignored(&self, tree: &Path, path: &Path) -> io::Result<()> {
        self.keep(&tree.join(path), self.folder.join(IGNORED).join(path))
    }

    pub(super) fn keep_uncommitted(&self, tree: &Path, path: &Path) -> io::Result<()> {
        self.keep(&tree.join(path), self.uncommitted.join(path))
    }

    pub(super) fn keep_whole(&self, tree: &Path) -> io::Result<()> {
        self.keep(tree, self.uncommitted.clone())
    }

    fn keep(&self, from: &Path, to: PathBuf) -> io::Result<()> {
        self.host.build_dir(FOLDER)?;
        fs::create_dir_all(to.parent().unwrap_or(&self.folder))?;
        fs::rename(from, unused(to))
    }

    /// The build folders among its ignored files, by their names from the top of the tree.
    pub(super) fn build_folders(&self) -> BTreeSet<String> {
        let ignored = self.folder.join(IGNORED);
        let mut found = BTreeSet::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(ignored.join(&folder)).into_iter().flatten().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
                let path = folder.join(entry.file_name());
                if is_named_as_built(&path) {
                    found.insert(name_of(&path));
                } else {
                    folders.push(path);
                }
            }
        }
        found
    }

    /// Moves the ignored files back, except those whose names have been taken.
    pub(super) fn restore(&self, tree: &Path) -> io::Result<()> {
        let ignored = self.folder.join(IGNORED);
        if ignored.is_dir() {
            move_into(&ignored, tree)?;
            remove_empty_folders(&self.folder);
        }
        Ok(())
    }
}

fn move_into(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let place = to.join(entry.file_name());
        match place.symlink_metadata() {
            Err(_) => fs::rename(entry.path(), place)?,
            Ok(taken) if taken.is_dir() && entry.file_type()?.is_dir() => {
                move_into(&entry.path(), &place)?;
            }
            Ok(_) => {}
        }
    }
    Ok(())
}

/// It leaves a repository alone, since git needs its empty folders.
fn remove_empty_folders(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != ".git" {
            remove_empty_folders(&entry.path());
        }
    }
    let _ = fs::remove_dir(folder);
}

/// `path`, with a number after it if it is taken.
fn unused(path: PathBuf) -> PathBuf {
    let mut candidate = path.clone();
    for number in 2.. {
        if candidate.symlink_metadata().is_err() {
            break;
        }
        let mut name = path.clone().into_os_string();
        name.push(format!("-{number}"));
        candidate = name.into();
    }
    candidate
}
