//! What people have said to jobs while they ran.
//!
//! A message is stored as sent before any agent is given it, and as heard once its model has it.
//! So a crash can lose none, and leaves a doubt only about one that was on its way.

use std::collections::HashSet;

use fleet_core::adapter::Message;
use rusqlite::{ToSql, params};

use super::{Holders, Json, Store};
use crate::{
    Result,
    ids::{BatchId, HolderId, JobId},
};

/// How far a message has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    New,
    /// An agent may have it.
    Sent,
    Heard,
}

/// A job that a running fleet has.
pub(crate) struct ActiveJob {
    pub(crate) seq: JobId,
    pub(crate) id: String,
    /// The first job of its conversation.
    pub(crate) root: JobId,
    pub(crate) holder: HolderId,
}

impl Store {
    /// The active jobs among a batch's rows and their follow-ups.
    pub(crate) fn active_in_batch(
        &self,
        batch: BatchId,
        holders: &Holders,
    ) -> Result<Vec<ActiveJob>> {
        let sql = "SELECT seq, id, coalesce(root, seq), holder FROM jobs INDEXED BY jobs_held
                   WHERE holder IS NOT NULL
                   AND (batch = ?1 OR (SELECT batch FROM jobs AS row WHERE seq = jobs.root) = ?1)";
        self.active_jobs(sql, batch, holders)
    }

    /// The active jobs of the conversation that `job` is in, oldest first.
    pub(crate) fn active_in_thread(&self, job: JobId, holders: &Holders) -> Result<Vec<ActiveJob>> {
        let sql = "SELECT root FROM jobs WHERE seq = ? AND root IS NOT NULL";
        let root = self.row(sql, [job], |row| row.get(0))?.unwrap_or(job);
        let sql = "SELECT seq, id, ?1, holder FROM jobs
                   WHERE (seq = ?1 OR root = ?1) AND +holder IS NOT NULL ORDER BY seq";
        self.active_jobs(sql, root, holders)
    }

    /// Those of the jobs that `sql` selects whose holders are still running.
    fn active_jobs(&self, sql: &str, of: impl ToSql, holders: &Holders) -> Result<Vec<ActiveJob>> {
        let mut jobs: Vec<ActiveJob> = self.rows(sql, [of], |row| {
            Ok(ActiveJob {
                seq: row.get(0)?,
                id: row.get(1)?,
                root: row.get(2)?,
                holder: row.get(3)?,
            })
        })?;
        let mut living: HashSet<HolderId> = jobs.iter().map(|job| job.holder).collect();
        living.retain(|&holder| holders.is_alive(holder));
        jobs.retain(|job| living.contains(&job.holder));
        Ok(jobs)
    }

    /// The ids of the follow-ups to a batch's rows that never began, and that no fleet has.
    /// A merge's repairs are left out, since the merge sees to those.
    pub(crate) fn unsent_in_batch(&self, batch: BatchId, holders: &Holders) -> Result<Vec<String>> {
        let sql = "SELECT id FROM jobs WHERE root > 0 AND outcome IS NULL AND account IS NULL
                   AND (SELECT batch FROM jobs AS row WHERE seq = jobs.root) = ?1
                   AND coalesce(holder, 0) NOT IN (SELECT value FROM json_each(?2))
                   AND NOT EXISTS (SELECT 1 FROM merged_rows WHERE job = jobs.root
                                   AND instr(merged_rows.record, json_quote(jobs.id)))
                   ORDER BY root, seq";
        self.rows(sql, params![batch, Json(holders.living())], |row| row.get(0))
    }

    /// The id of the latest message that a follow-up has from the jobs before it, or 0.
    pub(crate) fn last_inherited_message(&self, job: JobId) -> Result<u64> {
        let sql = "SELECT coalesce(max(seq), 0) FROM messages WHERE job = ? AND is_inherited";
        let last: Option<i64> = self.row(sql, [job], |row| row.get(0))?;
        Ok(last.unwrap_or_default().cast_unsigned())
    }

    pub(crate) fn insert_message(&self, job: JobId, text: &str) -> Result<()> {
        let sql = "INSERT INTO messages (job, state, text) VALUES (?, 'new', ?)";
        self.execute(sql, params![job, text]).map(drop)
    }

    /// A job's messages, oldest first.
    pub(crate) fn messages(&self, job: JobId) -> Result<Vec<(Message, Delivery)>> {
        self.rows(
            "SELECT seq, text, state FROM messages WHERE job = ? ORDER BY seq",
            [job],
            |row| {
                let message =
                    Message { id: row.get::<_, i64>(0)?.cast_unsigned(), text: row.get(1)? };
                let delivery = match row.get_ref(2)?.as_str()? {
                    "new" => Delivery::New,
                    "heard" => Delivery::Heard,
                    _ => Delivery::Sent,
                };
                Ok((message, delivery))
            },
        )
    }

    /// What a job's agent has been told beside its prompt, oldest first.
    pub(crate) fn heard_messages(&self, job: JobId) -> Result<Vec<String>> {
        let sql = "SELECT text FROM messages WHERE job = ? AND state = 'heard' ORDER BY seq";
        self.rows(sql, [job], |row| row.get(0))
    }

    pub(crate) fn has_unheard_messages(&self, job: JobId) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE job = ? AND state != 'heard'";
        Ok(self.row(sql, [job], |_| Ok(()))?.is_some())
    }

    /// Marks a job's new messages as sent, and says whether it had any.
    pub(crate) fn send_messages(&self, job: JobId) -> Result<bool> {
        let sql = "UPDATE messages SET state = 'sent' WHERE job = ? AND state = 'new'";
        Ok(self.execute(sql, [job])? > 0)
    }

    /// Marks the messages `after` this id as new again, since no agent was given them after all.
    pub(crate) fn unsend_messages(&self, job: JobId, after: u64) -> Result<()> {
        let sql = "UPDATE messages SET state = 'new' WHERE job = ? AND state = 'sent' AND seq > ?";
        self.execute(sql, params![job, after.cast_signed()]).map(drop)
    }

    pub(crate) fn message_was_heard(&self, id: u64) -> Result<()> {
        let sql = "UPDATE messages SET state = 'heard' WHERE seq = ?";
        self.execute(sql, [id.cast_signed()]).map(drop)
    }

    /// Gives a follow-up the messages that the jobs before it never heard.
    pub(crate) fn inherit_messages(&self, root: JobId, follow_up: JobId) -> Result<()> {
        let sql = "UPDATE messages SET job = ?2, is_inherited = true WHERE state != 'heard'
                   AND job IN (SELECT seq FROM jobs WHERE (seq = ?1 OR root = ?1) AND seq < ?2)";
        self.execute(sql, [root, follow_up]).map(drop)
    }
}
