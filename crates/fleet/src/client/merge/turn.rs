//! Keeps merges apart over all processes, and lets other processes see and stop them.

use std::path::Path;

use fleet_process::Host;

use super::lock_file::LockFile;
use crate::{Result, client::Pause};

/// Says, for as long as it lives, that a batch is being merged or is about to be.
pub(in crate::client) struct Intent {
    _lock: LockFile,
}

impl Intent {
    pub(in crate::client) fn declare(host: &Host, batch: &str) -> Result<Self> {
        LockFile::sweep(host);
        Ok(Self { _lock: LockFile::shared(host, &format!("{batch}.wanted"))? })
    }

    pub(in crate::client) fn exists(host: &Host, batch: &str) -> bool {
        LockFile::is_held(host, &format!("{batch}.wanted"))
    }
}

/// Asks, for as long as it lives, that every merge of a batch stop.
pub(super) struct StopSign {
    _lock: LockFile,
}

impl StopSign {
    /// It is `None` if the lock is someone else's just now.
    pub(super) fn raise(host: &Host, batch: &str) -> Result<Option<Self>> {
        let lock = LockFile::try_exclusive(host, &format!("{batch}.stop"))?;
        Ok(lock.map(|lock| Self { _lock: lock }))
    }

    /// Waits until one is raised.
    pub(super) async fn seen(host: &Host, batch: &str) {
        let mut pause = Pause::default();
        while !LockFile::is_held_exclusively(host, &format!("{batch}.stop")) {
            pause.wait().await;
        }
    }
}

/// The right to merge one batch, and into one branch.
pub(super) struct Turn {
    _locks: Vec<LockFile>,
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
        let mut locks = Vec::new();
        let mut on_wait = Some(on_wait);
        let mut pause = Pause::default();
        // Always in this order, so that no two merges wait for each other.
        for name in [batch, &target.to_hex()[..16]] {
            loop {
                if let Some(lock) = LockFile::try_exclusive(host, name)? {
                    locks.push(lock);
                    break;
                }
                if let Some(tell) = on_wait.take() {
                    tell();
                }
                pause.wait().await;
            }
        }
        Ok(Self { _locks: locks })
    }
}
