//! Keeps merges apart, over all processes. These are locks on files, so a killed merge holds none.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use fleet_process::Host;

use crate::{Error, Result, client::Pause};

const FOLDER: &str = "merges";

/// Says, for as long as it lives, that a batch is being merged or is about to be.
pub(in crate::client) struct Intent {
    _lock: File,
}

impl Intent {
    pub(in crate::client) fn declare(host: &Host, batch: &str) -> Result<Self> {
        let (path, file) = open(host, &format!("{batch}.wanted"))?;
        file.lock_shared().map_err(|error| failed(&path, &error))?;
        Ok(Self { _lock: file })
    }

    pub(in crate::client) fn exists(host: &Host, batch: &str) -> bool {
        let file = File::open(host.state_dir.join(FOLDER).join(format!("{batch}.wanted")));
        file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

/// Asks, for as long as it lives, that every merge of a batch stop.
pub(super) struct StopSign {
    _lock: File,
}

impl StopSign {
    /// It is `None` if the lock is someone else's just now.
    pub(super) fn raise(host: &Host, batch: &str) -> Result<Option<Self>> {
        let (_, file) = open(host, &format!("{batch}.stop"))?;
        Ok(file.try_lock().ok().map(|()| Self { _lock: file }))
    }

    pub(super) async fn seen(host: &Host, batch: &str) {
        let path = host.state_dir.join(FOLDER).join(format!("{batch}.stop"));
        let is_held = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let mut pause = Pause::default();
        while !File::open(&path).is_ok_and(is_held) {
            pause.wait().await;
        }
    }
}

/// The right to merge one batch, and into one branch.
pub(super) struct Turn {
    _locks: Vec<File>,
}

impl Turn {
    /// Calls `on_wait` if another merge has either.
    pub(super) async fn take(
        host: &Host,
        batch: &str,
        origin: &Path,
        branch: &str,
        on_wait: impl FnOnce(),
    ) -> Result<Self> {
        let target = blake3::hash(format!("{branch} {}", origin.display()).as_bytes());
        let (mut locks, mut on_wait, mut pause) = (Vec::new(), Some(on_wait), Pause::default());
        // Always in this order, so that no two merges wait for each other.
        for name in [batch, &target.to_hex()[..16]] {
            let (path, file) = open(host, name)?;
            while let Err(error) = file.try_lock() {
                if let TryLockError::Error(error) = error {
                    return Err(failed(&path, &error));
                }
                if let Some(tell) = on_wait.take() {
                    tell();
                }
                pause.wait().await;
            }
            locks.push(file);
        }
        Ok(Self { _locks: locks })
    }
}

fn open(host: &Host, name: &str) -> Result<(PathBuf, File)> {
    let folder = host.private_dir(FOLDER).map_err(|error| failed(&host.state_dir, &error))?;
    let path = folder.join(name);
    let file = File::create(&path).map_err(|error| failed(&path, &error))?;
    Ok((path, file))
}

fn failed(path: &Path, error: &io::Error) -> Error {
    Error::Store { path: path.to_owned(), cause: error.to_string().into() }
}
