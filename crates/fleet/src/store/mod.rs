//! The SQLite file that all fleet processes of a user share.

mod accounts;
mod attempts;
mod batches;
mod deadlines;
mod definitions;
mod earlier;
mod edges;
mod erase;
mod events;
mod holders;
mod import;
mod jobs;
mod listing;
mod locks;
mod merges;
mod messages;
mod overview;
mod readings;
mod record;
mod report;
mod rewrite;
mod specs;

use std::{
    cell::Cell,
    fs::{File, OpenOptions},
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) use accounts::CatalogRow;
pub use attempts::{AttemptDetail, UsageGroup, UsageRow};
pub(crate) use attempts::{GaugedAttempt, NewAttempt};
pub(crate) use batches::BatchRow;
pub(crate) use deadlines::Due;
pub use definitions::CommandLine;
pub(crate) use definitions::{Author, Definition, KeptOptions, Rows, Settings};
pub(crate) use earlier::EarlierJob;
pub(crate) use edges::Lineup;
use fleet_process::Host;
pub(crate) use holders::{Holder, Holders};
pub use import::Charge;
pub(crate) use import::{ForeignBatch, ForeignJob, ForeignRow};
use jiff::Timestamp;
pub(crate) use jobs::{JobRow, NewJob};
pub use listing::{Activity, JobFilter, JobState, JobSummary};
pub(crate) use locks::{Lock, StopTarget};
pub(crate) use merges::{MergeWrite, Merged, PendingRepair, RowRecord, Setback};
pub(crate) use messages::ActiveJob;
pub(crate) use messages::Delivery;
pub(crate) use overview::{OverviewRow, Parking};
pub(crate) use readings::ReadingRow;
pub(crate) use record::{Answer, Imported, Record, conversation_lock};
pub(crate) use report::{LedgerRow, ReportRow};
use rusqlite::{
    Connection, ErrorCode, OptionalExtension, Params, Row, ToSql,
    config::DbConfig,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Hint, Problem, Result, setup::STORE_FOLDER as FOLDER};

/// Append only: a released migration never changes.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
/// How long to wait for another process that is using the store.
const PATIENCE: Duration = Duration::from_mins(1);
/// The same, for the engine. It tries again and again, and hears stops in between.
const WRITER_PATIENCE: Duration = Duration::from_millis(250);
const DAMAGED: &str = "It has been left as it is; move it and its -wal file aside to start afresh";

pub(crate) struct Store {
    connection: Connection,
    path: PathBuf,
    id_salt: u64,
    /// Whether a statement has failed as it would on a full disk.
    ran_out_of_room: Cell<bool>,
}

impl Store {
    pub(crate) fn open(host: &Host) -> Result<Self> {
        let mut store = Self::connect(host)?;
        store.set_up().map(|()| store)
    }

    /// Opens the store for [`try_begin`](Self::try_begin).
    pub(crate) fn open_to_write(host: &Host) -> Result<Self> {
        let store = Self::open(host)?;
        store.connection.busy_timeout(WRITER_PATIENCE).map_err(|error| store.failed(&error))?;
        store.make_room_for_large_transactions()?;
        Ok(store)
    }

    /// With SQLite's own 2 MB, one would write the same pages of an index again and again.
    fn make_room_for_large_transactions(&self) -> Result<()> {
        self.execute("PRAGMA cache_size = -20000", []).map(drop)
    }

    fn set_up(&mut self) -> Result<()> {
        // Commits do not wait for the disk; `Durability::sync` does, before an outcome is shown.
        let pragmas = "PRAGMA synchronous = NORMAL;
                       PRAGMA wal_autocheckpoint = 512;
                       PRAGMA journal_size_limit = 4194304;";
        self.configure(PATIENCE, pragmas).map_err(|error| self.failed(&error))?;
        self.migrate()?;
        self.id_salt = self
            .row("SELECT id_salt FROM meta", [], |row| row.get(0))?
            .map_or(0, i64::cast_unsigned);
        Ok(())
    }

    fn connect(host: &Host) -> Result<Self> {
        let folder = host.private_dir(FOLDER).map_err(|error| io_error(&host.state_dir, &error))?;
        let path = folder.join("fleet.db");
        if !path.exists() {
            // SQLite would make it readable by all, and gives its other files the same mode.
            // Only when absent: closing a descriptor drops this process's locks on the file.
            private_file(&path).map_err(|error| io_error(&path, &error))?;
        }
        let connection = Connection::open(&path).map_err(|error| explain(&path, &error))?;
        Ok(Self { connection, path, id_salt: 0, ran_out_of_room: Cell::new(false) })
    }

    fn configure(&self, patience: Duration, pragmas: &str) -> rusqlite::Result<()> {
        self.connection.busy_timeout(patience)?;
        self.connection.set_prepared_statement_cache_capacity(64);
        // A checkpoint at every exit would cost a short run more than all its other work.
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // On macOS a plain sync leaves data in the drive's cache, where a power cut could lose pages
        // that a checkpoint has already dropped from the log. Other systems ignore this.
        self.connection.execute_batch("PRAGMA checkpoint_fullfsync = ON")?;
        self.connection.execute_batch(pragmas)
    }

    fn format(&self) -> Result<i64> {
        Ok(self.row("PRAGMA user_version", [], |row| row.get(0))?.unwrap_or(0))
    }

    /// Refuses a store that a newer fleet has migrated, as it may have since this one opened it.
    pub(crate) fn check_format(&self) -> Result<i64> {
        let format = self.format()?;
        let latest = MIGRATIONS.len() as i64;
        if format > latest {
            let cause = format!(
                "a newer fleet wrote it (format {format}; this one reads up to {latest}). \
                 Upgrade fleet, or set FLEET_STATE_DIR to another folder"
            );
            return Err(Error::Store { path: self.path.clone(), cause: cause.into() });
        }
        Ok(format)
    }

    /// The fleets of format 1 would not notice a migration, and would go on writing their own.
    fn check_unused(&self) -> Result<()> {
        let holders = Holders::beside(&self.path);
        let Some(pid) = holders.living().into_iter().find_map(|holder| holders.pid(holder)) else {
            return Ok(());
        };
        let cause = format!(
            "an older fleet is using it (process {pid}). Let that one end, or stop it, and try again"
        );
        Err(Error::Store { path: self.path.clone(), cause: cause.into() })
    }

    fn migrate(&mut self) -> Result<()> {
        let version = self.check_format()?;
        let latest = MIGRATIONS.len() as i64;
        // A copy that was restored from a backup has lost its journal mode.
        let journal: Option<String> = self.row("PRAGMA journal_mode", [], |row| row.get(0))?;
        if version < latest || journal.as_deref() != Some("wal") {
            // Neither step below waits for another process that is doing the same.
            let lock = self.path.with_file_name("migration.lock");
            let _turn = private_file(&lock)
                .and_then(|file| file.lock().map(|()| file))
                .map_err(|error| io_error(&lock, &error))?;
            if self.check_format()? == 1 {
                self.check_unused()?;
            }
            self.row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
            self.in_transaction(Self::apply_migrations)?;
        }
        Ok(())
    }

    /// Brings the store to the latest format, within a transaction that has begun.
    fn apply_migrations(&self) -> Result<()> {
        let pending = MIGRATIONS[self.check_format()? as usize..].concat();
        let sql = format!("{pending} PRAGMA user_version = {}", MIGRATIONS.len());
        self.connection.execute_batch(&sql).map_err(|error| self.failed(&error))
    }

    /// Has the next commit begin the log afresh, if it is long enough to slow a process's start.
    /// That takes several syncs, and is wasted unless this process commits again.
    pub(crate) fn shorten_log(&self) {
        const LONG: i64 = 128;
        let pages = self.row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get::<_, i64>(1));
        if pages.is_ok_and(|pages| pages > Some(LONG)) {
            // A checkpoint that fails loses nothing.
            let _ = self.row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
        }
    }

    pub(crate) fn begin(&self) -> Result<()> {
        self.execute("BEGIN IMMEDIATE", []).map(drop)
    }

    /// Begins a transaction, unless another process goes on holding the write lock.
    pub(crate) fn try_begin(&self) -> Result<bool> {
        let begin = || self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([]);
        match begin() {
            Ok(_) => Ok(true),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(false),
            Err(error) => Err(self.failed(&error)),
        }
    }

    /// Marks a point in the transaction that can be gone back to.
    pub(crate) fn savepoint(&self) -> Result<()> {
        self.execute("SAVEPOINT command", []).map(drop)
    }

    /// Ends the latest savepoint. Unless told to `keep` them, it undoes the writes since.
    pub(crate) fn end_savepoint(&self, keep: bool) -> Result<()> {
        if !keep {
            self.execute("ROLLBACK TO command", [])?;
        }
        self.execute("RELEASE command", []).map(drop)
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.execute("COMMIT", []).map(drop)
    }

    pub(crate) fn roll_back(&self) {
        // It fails when SQLite has already rolled back, as it does on a full disk.
        let _ = self.execute("ROLLBACK", []);
    }

    /// A number that changes whenever another connection commits.
    pub(crate) fn version(&self) -> Result<i64> {
        Ok(self.row("PRAGMA data_version", [], |row| row.get(0))?.unwrap_or_default())
    }

    pub(crate) fn durability(&self) -> Durability {
        Durability { log: self.path.with_extension("db-wal") }
    }

    /// Six characters that differ for every `seq`, and early, so that a short prefix is enough.
    fn short_id(&self, seq: i64) -> String {
        const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
        // Multiplying by an odd number permutes the integers modulo any power of two.
        let mixed = seq.cast_unsigned().wrapping_add(self.id_salt).wrapping_mul(0x278d_de6d);
        (0..6)
            .rev()
            .map(|place| char::from(ALPHABET[(mixed >> (5 * place)) as usize % 32]))
            .collect()
    }

    fn failed(&self, error: &rusqlite::Error) -> Error {
        if is_lack_of_room(error) {
            self.ran_out_of_room.set(true);
        }
        explain(&self.path, error)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        let run = || self.connection.prepare_cached(sql)?.execute(params);
        run().map_err(|error| self.failed(&error))
    }

    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let run = || self.connection.prepare_cached(sql)?.query_row(params, read).optional();
        run().map_err(|error| self.failed(&error))
    }

    /// Hands over rows one by one, for a reader that has queries of its own to make.
    fn each_row(
        &self,
        sql: &str,
        params: impl Params,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        self.rows(sql, params, |row| Ok(take(row)))?
    }

    fn rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        let run = || {
            self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<C, _>>()
        };
        run().map_err(|error| self.failed(&error))
    }
}

/// Forces all that has been committed to the disk, from any thread and for many commits at once.
pub(crate) struct Durability {
    log: PathBuf,
}

impl Durability {
    pub(crate) fn sync(&self) -> Result<()> {
        // SQLite holds no lock on its log file, so opening and closing that is safe.
        let log = OpenOptions::new().write(true).open(&self.log);
        log.and_then(|log| log.sync_data()).map_err(|error| io_error(&self.log, &error))
    }
}

fn private_file(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).truncate(false).open(path)
}

fn io_error(path: &Path, error: &std::io::Error) -> Error {
    let cause = format!("{error}. Mend that, or set FLEET_STATE_DIR to another folder");
    let source = std::io::Error::new(error.kind(), error.to_string());
    Error::Store { path: path.to_owned(), cause: Problem::new(cause).caused_by(source) }
}

/// A quota or a limit on a file's size shows only as a failed write.
fn is_lack_of_room(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let advice = match error.sqlite_error_code() {
        _ if is_lack_of_room(error) => {
            "Check the disk's free space; with room, the work can be continued"
        }
        Some(ErrorCode::DatabaseBusy) => {
            "Another fleet process is holding it, and may be suspended"
        }
        Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied | ErrorCode::ReadOnly) => {
            "Check its permissions, or set FLEET_STATE_DIR to another folder"
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => DAMAGED,
        // A missing table or an unreadable value may only mean that another version wrote it.
        _ => "It has been left as it is. Upgrade fleet, or set FLEET_STATE_DIR to another folder",
    };
    let mut cause = Problem::new(format!("{error}. {advice}"));
    if let Some(source) = error.sqlite_error() {
        cause = cause.caused_by(*source);
    }
    if is_lack_of_room(error) {
        cause = cause.hinting(Hint::Prune);
    }
    Error::Store { path: path.to_owned(), cause }
}

/// A value in a column of JSON text.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(assign)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

fn json<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<Json<T>>>(column)?.map(|json| json.0))
}

fn time(row: &Row, column: &str) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.and_then(|ms| Timestamp::from_millisecond(ms).ok()))
}

fn sql_limit(limit: Option<usize>) -> i64 {
    limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1)
}
