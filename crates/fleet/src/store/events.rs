//! Each job's latest events.

use fleet_core::Event;
use rusqlite::params;

use super::Store;
use crate::{Result, ids::JobId};

/// Older chunks are deleted, so a job keeps about this much.
const KEPT_BYTES: i64 = 256 << 10;

impl Store {
    pub(crate) fn append_events(&self, job: JobId, events: &[Event]) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let lines: String =
            events.iter().filter_map(|e| Some(serde_json::to_string(e).ok()? + "\n")).collect();
        let last = "SELECT start + octet_length(lines) FROM events WHERE job = ? ORDER BY start DESC LIMIT 1";
        let start: i64 = self.row(last, [job], |row| row.get(0))?.unwrap_or(0);
        self.execute("INSERT INTO events VALUES (?, ?, ?)", params![job, start, lines])?;
        if start > KEPT_BYTES {
            self.execute(
                "DELETE FROM events WHERE job = ? AND start < ?",
                params![job, start - KEPT_BYTES],
            )?;
        }
        Ok(())
    }

    /// The events from byte `from` on, and the byte at which to go on later.
    pub(crate) fn events(&self, job: JobId, mut from: i64) -> Result<(Vec<Event>, i64)> {
        let sql = "SELECT start, lines FROM events WHERE job = ? AND start >= ? ORDER BY start";
        let chunks: Vec<(i64, String)> =
            self.rows(sql, params![job, from], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut events = Vec::new();
        for (start, lines) in chunks {
            if start > from {
                events.push(Event::Note { text: "earlier events were not kept".into() });
            }
            events.extend(lines.lines().filter_map(|line| serde_json::from_str(line).ok()));
            from = start + lines.len() as i64;
        }
        Ok((events, from))
    }
}
