//! Tells which fleets are still running.
//!
//! Each keeps a lock on a file named for it. The system drops the lock when the process dies, so
//! neither a reused pid nor a reboot can make a dead fleet look alive.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use fleet_process::{Host, Owner};

use super::{FOLDER, io_error, private_file};
use crate::{Result, ids::HolderId, workspace::GitTrace};

const FLEETS_PER_PROCESS: u64 = 10_000_000;

/// The proof that one fleet is running.
pub(crate) struct Holder {
    pub(crate) id: HolderId,
    path: PathBuf,
    _lock: File,
}

impl Drop for Holder {
    fn drop(&mut self) {
        // With no file there is no process to clean up after.
        let _ = fs::remove_file(&self.path);
    }
}

/// The folder of lock files.
#[derive(Clone)]
pub(crate) struct Holders {
    folder: PathBuf,
}

impl Holders {
    pub(crate) fn open(host: &Host) -> Result<Self> {
        let folder = host.private_dir(format!("{FOLDER}/holders"));
        Ok(Self { folder: folder.map_err(|error| io_error(&host.state_dir, &error))? })
    }

    /// Those of the store at `path`. Nothing is made, so this works on a full disk.
    pub(super) fn beside(path: &Path) -> Self {
        Self { folder: path.with_file_name("holders") }
    }

    pub(crate) fn join(&self) -> Result<Holder> {
        static FLEETS: AtomicU64 = AtomicU64::new(0);
        let serial = FLEETS.fetch_add(1, Ordering::Relaxed) % FLEETS_PER_PROCESS;
        let id = HolderId::of_owner(Owner::current().0 * FLEETS_PER_PROCESS + serial);
        let path = self.folder.join(id.0.to_string());
        let take = || {
            let mut file = private_file(&path)?;
            file.lock()?;
            write!(file, "{}", std::process::id()).map(|()| file)
        };
        let lock = take().map_err(|error| io_error(&path, &error))?;
        Ok(Holder { id, path, _lock: lock })
    }

    /// The process that `holder` is in.
    pub(crate) fn owner(holder: HolderId) -> Owner {
        Owner(holder.as_owner() / FLEETS_PER_PROCESS)
    }

    pub(crate) fn pid(&self, holder: HolderId) -> Option<u32> {
        fs::read_to_string(self.folder.join(holder.0.to_string())).ok()?.parse().ok()
    }

    /// The holders that are running.
    pub(crate) fn living(&self) -> Vec<HolderId> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        // A file that is still empty belongs to a fleet that has yet to lock it.
        let files = files.filter(|file| file.metadata().is_ok_and(|file| file.len() > 0));
        let ids = files.filter_map(|file| file.file_name().to_str()?.parse().ok().map(HolderId));
        ids.filter(|&holder| self.is_alive(holder)).collect()
    }

    /// Whether `holder` is running. If it was killed, its agents are dead when this returns.
    pub(crate) fn is_alive(&self, holder: HolderId) -> bool {
        let path = self.folder.join(holder.0.to_string());
        let file = match File::open(&path) {
            Ok(file) => file,
            Err(error) => return error.kind() != std::io::ErrorKind::NotFound,
        };
        if let Err(TryLockError::WouldBlock | TryLockError::Error(_)) = file.try_lock_shared() {
            return true;
        }
        // Its watchdog does this too, but may not have finished, or may have been killed with it.
        Self::owner(holder).kill_orphans();
        GitTrace::erase_all(&self.folder.with_file_name(""), Self::owner(holder));
        let _ = fs::remove_file(path);
        false
    }
}
