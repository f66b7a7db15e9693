//! The history of the accounts' windows, for reports.

use fleet_core::Window;
use jiff::Timestamp;
use rusqlite::params;

use super::{Store, time};
use crate::Result;

/// How many readings are kept, over all accounts. A window that fills takes up to 200.
const KEPT: i64 = 50_000;

pub(crate) struct ReadingRow {
    pub(crate) account: String,
    pub(crate) label: String,
    pub(crate) at: Timestamp,
    pub(crate) used_percent: f64,
    pub(crate) resets_at: Option<Timestamp>,
}

impl Store {
    pub(crate) fn log_reading(&self, account: &str, window: &Window, at: Timestamp) -> Result<()> {
        let resets_at = window.resets_at.map(Timestamp::as_millisecond);
        self.execute(
            "INSERT INTO readings (account, label, at, used_percent, resets_at) VALUES (?, ?, ?, ?, ?)",
            params![account, window.label, at.as_millisecond(), window.used_percent, resets_at],
        )?;
        let newest = self.connection.last_insert_rowid();
        self.execute("DELETE FROM readings WHERE seq <= ?", [newest - KEPT]).map(drop)
    }

    /// The readings of a period, oldest first.
    pub(crate) fn readings(&self, from: Timestamp, to: Timestamp) -> Result<Vec<ReadingRow>> {
        let sql = "SELECT * FROM readings WHERE at BETWEEN ? AND ? ORDER BY at, seq";
        self.rows(sql, [from.as_millisecond(), to.as_millisecond()], |row| {
            Ok(ReadingRow {
                account: row.get("account")?,
                label: row.get("label")?,
                at: time(row, "at")?.unwrap_or_default(),
                used_percent: row.get("used_percent")?,
                resets_at: time(row, "resets_at")?,
            })
        })
    }

    /// Deletes the readings from before `cutoff`, but for those that a stored batch's report shows.
    pub(crate) fn delete_readings(&self, cutoff: Timestamp) -> Result<()> {
        let sql = "DELETE FROM readings WHERE at <= ? AND at < coalesce(
                       (SELECT min(created_at) - 3600000 FROM batches), at + 1)";
        self.execute(sql, [cutoff.as_millisecond()]).map(drop)
    }
}
