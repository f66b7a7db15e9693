//! Clears up after the last of the jobs that run commands in a folder.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fleet_core::confinement::Policy;

use super::system;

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
    /// Takes a share in `temp`, which is made if need be.
    pub fn begin(temp: &Path, policy: &Policy) -> io::Result<Self> {
        loop {
            fs::create_dir_all(temp)?;
            let lock = match File::open(temp) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            lock.lock_shared()?;
            // The last tenant may have removed the folder meanwhile.
            let held = same_file::Handle::from_file(lock.try_clone()?)?;
            if same_file::Handle::from_path(temp).is_ok_and(|current| current == held) {
                return Ok(Self {
                    lock,
                    temp: temp.to_owned(),
                    read_only: policy.read_only.clone(),
                });
            }
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        // Two that leave at once must not each take the other for a tenant.
        let _ = self.lock.unlock();
        if self.lock.try_lock().is_ok() {
            self.read_only.iter().for_each(|path| system::remove_placeholder(path));
            let _ = fs::remove_dir_all(&self.temp);
            let _ = self.lock.unlock();
        }
    }
}
