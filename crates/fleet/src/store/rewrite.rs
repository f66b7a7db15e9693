//! The last resort on a full disk: builds a smaller store in memory, and writes it over the old one.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::Path,
    time::Duration,
};

use fleet_process::Host;
use rusqlite::{Connection, ErrorCode, MAIN_DB, params_from_iter, types::Value};
use tempfile::NamedTempFile;

use super::{MIGRATIONS, Store, explain, io_error};
use crate::{Error, Result};

impl Store {
    /// Opens the store in a way that writes nothing, and that keeps every other connection out.
    /// An older format is migrated in memory.
    pub(super) fn open_alone(host: &Host) -> Result<Self> {
        let store = Self::connect(host)?;
        // The exclusive mode needs no shared-memory file, and changes stay in memory until a commit.
        let lock = "PRAGMA locking_mode = EXCLUSIVE;
                    PRAGMA cache_spill = OFF;
                    PRAGMA temp_store = MEMORY;
                    BEGIN EXCLUSIVE;";
        let locked = store.configure(Duration::from_secs(1), lock);
        locked.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Error::Store {
                path: store.path.clone(),
                cause: "the disk is full, and another fleet has the store open. End that one or make some room, and prune again".into(),
            },
            _ => explain(&store.path, &error),
        })?;
        store.apply_migrations()?;
        Ok(store)
    }

    /// Replaces a store that is open alone by what `delete` leaves of it.
    pub(super) fn rewrite<T>(self, delete: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let deleted = delete(&self)?;
        let image = self.image().map_err(|error| self.failed(&error))?;
        self.roll_back();

        let path = self.path.clone();
        let file = File::options().read(true).write(true).open(&path);
        let mut file = file.map_err(|error| io_error(&path, &error))?;
        let written = overwrite(&mut file, &path, &image);
        // Closing the file drops this process's locks on it, so that comes last.
        drop(self);
        written.map(|()| deleted)
    }

    /// The bytes of a new database with the same tables and rows.
    fn image(&self) -> rusqlite::Result<Vec<u8>> {
        let mut copy = Connection::open_in_memory()?;
        let mut schema = self.connection.prepare(
            "SELECT name, type = 'table', sql FROM sqlite_schema
             WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite%' ORDER BY type = 'table' DESC",
        )?;
        let mut objects = schema.query([])?;
        copy.execute_batch("BEGIN")?;
        while let Some(object) = objects.next()? {
            copy.execute_batch(&object.get::<_, String>(2)?)?;
            if object.get(1)? {
                copy_rows(&self.connection, &copy, &object.get::<_, String>(0)?)?;
            }
        }
        // It has the highest numbers ever given out, so that no id is used twice.
        copy.execute("DELETE FROM sqlite_sequence", [])?;
        copy_rows(&self.connection, &copy, "sqlite_sequence")?;
        copy.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        copy.execute_batch("COMMIT")?;
        let mut image = copy.serialize(MAIN_DB)?.to_vec();
        // The header's mark of a write-ahead log. Turning that on later would take room for a journal.
        image[18..20].fill(2);
        Ok(image)
    }
}

fn copy_rows(from: &Connection, to: &Connection, table: &str) -> rusqlite::Result<()> {
    let mut select = from.prepare(&format!("SELECT * FROM \"{table}\""))?;
    let columns = select.column_count();
    let places = vec!["?"; columns].join(", ");
    let mut insert = to.prepare(&format!("INSERT INTO \"{table}\" VALUES ({places})"))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let values = (0..columns).map(|column| row.get::<_, Value>(column));
        insert.execute(params_from_iter(values.collect::<rusqlite::Result<Vec<_>>>()?))?;
    }
    Ok(())
}

/// No journal guards this, so it begins only with a spare copy, or with proof that the bytes fit.
fn overwrite(file: &mut File, path: &Path, image: &[u8]) -> Result<()> {
    let spare = spare_copy(image);
    if spare.is_none() {
        rehearse(file, image.len()).map_err(|error| Error::Store {
            path: path.to_owned(),
            cause: format!("{error}. There is no room for the jobs that are kept; prune more of them, or set TMPDIR to a folder on another disk").into(),
        })?;
    }
    let Err(error) = replace(file, &path.with_extension("db-wal"), image) else { return Ok(()) };
    match spare.and_then(|spare| spare.keep().ok()) {
        Some((_, spare)) => {
            let cause = format!("{error}. Make some room, and move {} here", spare.display());
            Err(Error::Store { path: path.to_owned(), cause: cause.into() })
        }
        None => Err(io_error(path, &error)),
    }
}

/// A copy that outlasts a crash, if the temporary folder or Linux's shared memory has room.
fn spare_copy(image: &[u8]) -> Option<NamedTempFile> {
    let write_in = |folder| {
        let mut spare = NamedTempFile::with_prefix_in("fleet-store-", folder).ok()?;
        spare.write_all(image).and_then(|()| spare.as_file().sync_all()).ok()?;
        Some(spare)
    };
    [std::env::temp_dir(), "/dev/shm".into()].into_iter().find_map(write_in)
}

/// Writes the start of a file over itself. Where even that takes room, as on a file system that
/// copies on write, it fails with nothing lost.
fn rehearse(file: &mut File, length: usize) -> io::Result<()> {
    let mut start = Vec::with_capacity(length);
    Read::take(&*file, length as u64).read_to_end(&mut start)?;
    start.resize(length, 0);
    file.rewind()?;
    file.write_all(&start)?;
    file.sync_all()
}

fn replace(file: &mut File, log: &Path, image: &[u8]) -> io::Result<()> {
    // The log goes first, or its pages would be laid over the new file.
    if fs::exists(log)? {
        File::create(log)?.sync_all()?;
    }
    file.set_len(image.len() as u64)?;
    file.rewind()?;
    file.write_all(image)?;
    file.sync_all()
}
