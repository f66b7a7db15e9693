//! Deletes rows so that no trace of them is left in the store's files, and gives their space back.
//!
//! SQLite only marks a deleted row's space as free, and its log keeps old pages. Rebuilding the file
//! clears all of that, whenever it was written, and costs an ordinary run nothing.

use std::time::{Duration, Instant};

use fleet_process::Host;

use super::{PATIENCE, Store};
use crate::{Error, Result};

impl Store {
    /// Opens the store, alone if there is no room even for the files that go with it.
    pub(crate) fn open_to_prune(host: &Host) -> Result<Self> {
        let mut store = Self::connect(host)?;
        match store.set_up() {
            Err(_) if store.ran_out_of_room.get() => {
                drop(store);
                Self::open_alone(host)
            }
            ready => ready.map(|()| store),
        }
    }

    /// Runs `delete` in a transaction, and erases what it deleted. It may be run a second time.
    pub(crate) fn erase<T>(host: &Host, delete: impl Fn(&Self) -> Result<T>) -> Result<T> {
        // On a full disk SQLite can neither delete nor compact, since it logs every change first.
        let store = Self::open_to_prune(host)?;
        if store.is_alone()? {
            return store.rewrite(delete);
        }
        let deleted = match store.in_transaction(&delete) {
            Err(_) if store.ran_out_of_room.get() => {
                drop(store);
                return Self::open_alone(host)?.rewrite(delete);
            }
            deleted => deleted?,
        };
        match store.compact() {
            Err(_) if store.ran_out_of_room.get() => {
                drop(store);
                Self::open_alone(host)?.rewrite(|_| Ok(deleted))
            }
            compacted => compacted.map(|()| deleted),
        }
    }

    fn is_alone(&self) -> Result<bool> {
        let mode: Option<String> = self.row("PRAGMA locking_mode", [], |row| row.get(0))?;
        Ok(mode.as_deref() == Some("exclusive"))
    }

    pub(crate) fn in_transaction<T>(&self, work: impl Fn(&Self) -> Result<T>) -> Result<T> {
        self.make_room_for_large_transactions()?;
        self.begin()?;
        self.check_format()?;
        let done = work(self)?;
        self.commit().map(|()| done)
    }

    fn compact(&self) -> Result<()> {
        // The log's space is needed for the rebuilding, which then passes through the log.
        self.empty_log()?;
        // SQLite builds the new file in the temporary folder, which may be the one that is full.
        let rebuilt = self
            .connection
            .execute_batch("VACUUM")
            .or_else(|_| self.connection.execute_batch("PRAGMA temp_store = MEMORY; VACUUM"));
        self.empty_log()?;
        rebuilt.map_err(|error| self.failed(&error))
    }

    fn empty_log(&self) -> Result<()> {
        let started = Instant::now();
        // This waits for readers and writers, but not for another process that is checkpointing.
        while self.row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? == Some(true) {
            if started.elapsed() > PATIENCE {
                let cause = "another process keeps reading it, so nothing was erased. Prune again once that has ended";
                return Err(Error::Store { path: self.path.clone(), cause: cause.into() });
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}
