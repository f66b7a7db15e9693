//! Clears up after the last of the jobs that run commands in a folder.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fleet_core::confinement::Policy;
use same_file::Handle;

use super::system;
use crate::paths::delete;

/// A job's share in a temporary folder, and in the placeholders that keep a policy's missing
/// read-only paths from being created. When the last share in any process is dropped, they go.
#[derive(Debug)]
pub struct Tenancy {
    /// The temporary folder, with a shared lock on it.
    lock: File,
    temp: PathBuf,
    read_only: Vec<PathBuf>,
}

impl Tenancy {
    /// Takes a share in `temp`, which is empty unless another job has one.
    pub fn begin(temp: &Path, policy: &Policy) -> io::Result<Self> {
        // A fleet that was killed has not cleared up.
        if let Some(_vacant) = lock_if_vacant(temp) {
            let _ = delete(temp);
        }
        loop {
            fs::create_dir_all(temp)?;
            let lock = match File::open(temp) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            lock.lock_shared()?;
            if is_still_at(&lock, temp)? {
                let read_only = policy.read_only.clone();
                return Ok(Self { lock, temp: temp.to_owned(), read_only });
            }
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        // Two that leave at once must not each take the other for a tenant.
        let _ = self.lock.unlock();
        if let Some(vacant) = lock_if_vacant(&self.temp) {
            self.read_only.iter().for_each(|path| system::remove_placeholder(path));
            let _ = delete(&self.temp);
            let _ = vacant.unlock();
        }
    }
}

/// A lock that keeps tenants out of `temp`, if it has none.
fn lock_if_vacant(temp: &Path) -> Option<File> {
    let folder = File::open(temp).ok()?;
    folder.try_lock().ok()?;
    is_still_at(&folder, temp).ok()?.then_some(folder)
}

/// The last tenant may remove a folder between its being opened and its being locked.
fn is_still_at(folder: &File, path: &Path) -> io::Result<bool> {
    let held = Handle::from_file(folder.try_clone()?)?;
    Ok(Handle::from_path(path).is_ok_and(|current| current == held))
}
