//! A lock on a file in `merges/`. The last holder deletes the file, and a killed one holds no lock.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_process::Host;
use same_file::Handle;

use crate::{Error, Result};

const FOLDER: &str = "merges";
/// A file this old that nobody holds was left by a process that was killed.
const LEFT_OVER_AFTER: Duration = Duration::from_hours(24);

pub(super) struct LockFile {
    path: PathBuf,
    file: File,
}

impl LockFile {
    /// Takes a lock that others may hold too.
    pub(super) fn shared(host: &Host, name: &str) -> Result<Self> {
        loop {
            let (path, file) = create(host, name)?;
            file.lock_shared().map_err(|error| failed(&path, &error))?;
            if is_at(&file, &path).map_err(|error| failed(&path, &error))? {
                return Ok(Self { path, file });
            }
        }
    }

    /// Takes the only lock. It is `None` if someone else has it just now.
    pub(super) fn try_exclusive(host: &Host, name: &str) -> Result<Option<Self>> {
        loop {
            let (path, file) = create(host, name)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(failed(&path, &error)),
            }
            if is_at(&file, &path).map_err(|error| failed(&path, &error))? {
                return Ok(Some(Self { path, file }));
            }
        }
    }

    /// Whether anyone holds a lock of either kind.
    pub(super) fn is_held(host: &Host, name: &str) -> bool {
        let file = File::open(host.state_dir.join(FOLDER).join(name));
        file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Whether anyone holds the exclusive lock. Those who ask this do not see each other.
    pub(super) fn is_held_exclusively(host: &Host, name: &str) -> bool {
        let file = File::open(host.state_dir.join(FOLDER).join(name));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Deletes the files that killed processes have left.
    pub(super) fn sweep(host: &Host) {
        for entry in fs::read_dir(host.state_dir.join(FOLDER)).into_iter().flatten().flatten() {
            let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if age > Some(LEFT_OVER_AFTER)
                && let Ok(file) = File::open(entry.path())
            {
                delete_if_free(&file, &entry.path());
            }
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // A shared lock cannot be made exclusive on every system, so it is given up first.
        if self.file.unlock().is_ok() {
            delete_if_free(&self.file, &self.path);
        }
    }
}

fn delete_if_free(file: &File, path: &Path) {
    if file.try_lock().is_ok() && is_at(file, path).unwrap_or(false) {
        // One that stays does no harm, and is swept later.
        let _ = fs::remove_file(path);
    }
}

/// Whether `file` is still the one at `path`. Its last holder may have deleted it since it was
/// opened, and a lock on it would then keep nobody out.
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match Handle::from_path(path) {
        Ok(there) => Ok(there == Handle::from_file(file.try_clone()?)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

fn create(host: &Host, name: &str) -> Result<(PathBuf, File)> {
    let folder = host.private_dir(FOLDER).map_err(|error| failed(&host.state_dir, &error))?;
    let path = folder.join(name);
    let file = File::create(&path).map_err(|error| failed(&path, &error))?;
    Ok((path, file))
}

fn failed(path: &Path, error: &io::Error) -> Error {
    Error::Store { path: path.to_owned(), cause: error.to_string().into() }
}
