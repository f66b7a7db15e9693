//! A folder for one process's logs, which may hold prompts and answers.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use fleet_core::Failure;
use fleet_process::Host;
use tempfile::TempDir;

use crate::{Profile, paths::cannot_write};

const PARENT: &str = "agent-logs";
/// The file that a folder's owner keeps locked for as long as it lives.
const LOCK: &str = "lock";

/// A private folder, which is removed when it is dropped.
pub(crate) struct LogFolder {
    // It is closed first, as Windows removes no folder with an open file.
    _lock: File,
    folder: TempDir,
}

impl LogFolder {
    pub(crate) fn new(profile: &Profile) -> Result<Self, Failure> {
        erase_abandoned_logs(&profile.host);
        let parent = profile.private_dir(PARENT)?;
        Self::create_in(&parent).map_err(|error| cannot_write(&parent, &error))
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let folder = TempDir::new_in(parent)?;
        // The file gets its name once it is locked, or the folder could pass for abandoned.
        let unnamed = folder.path().join("new");
        let lock = File::create(&unnamed)?;
        if lock.try_lock().is_ok() {
            fs::rename(unnamed, folder.path().join(LOCK))?;
        }
        Ok(Self { _lock: lock, folder })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Erases the agents' logs that processes left in the state folder when they were killed.
pub fn erase_abandoned_logs(host: &Host) {
    for entry in fs::read_dir(host.state_dir.join(PARENT)).into_iter().flatten().flatten() {
        let folder = entry.path();
        let is_abandoned = File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_abandoned && let Err(error) = fs::remove_dir_all(&folder) {
            tracing::debug!(folder = %folder.display(), %error, "cannot erase an agent's logs");
        }
    }
}
