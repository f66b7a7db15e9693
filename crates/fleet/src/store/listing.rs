//! Lists stored jobs.

use std::{collections::HashMap, fmt, str::FromStr};

use fleet_core::{Status, text};
use jiff::Timestamp;
use rusqlite::{ToSql, params_from_iter};
use serde::{Serialize, Serializer};

use super::{Holders, Store, time};
use crate::Result;

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// A running fleet will start it when it can.
    Queued,
    /// An agent is working on it.
    Running,
    /// The fleet that had it is gone. It can be continued.
    Interrupted,
    /// It has an outcome.
    Ended(Status),
}

impl JobState {
    const OPEN: [(Self, &str); 3] =
        [(Self::Queued, "queued"), (Self::Running, "running"), (Self::Interrupted, "interrupted")];

    /// The state as it is written.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ended(status) => status.as_str(),
            open => {
                Self::OPEN.iter().find(|(state, _)| *state == open).map_or("", |(_, word)| word)
            }
        }
    }

    /// Whether a running fleet has the job.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl FromStr for JobState {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let open = Self::OPEN.iter().find(|(_, name)| name.eq_ignore_ascii_case(word));
        open.map(|(state, _)| *state).or_else(|| word.parse().ok().map(Self::Ended)).ok_or_else(
            || {
                text::unknown(
                    "state",
                    word,
                    &[&Self::OPEN.map(|(_, name)| name), Status::WORDS].concat(),
                )
            },
        )
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for JobState {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.as_str())
    }
}

/// Which jobs to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Only those in this state.
    pub state: Option<JobState>,
    /// Only those that last ran on this account.
    pub account: Option<String>,
    /// Only those of this batch, by its name or id.
    pub batch: Option<String>,
    /// Only those submitted since then.
    pub since: Option<Timestamp>,
    /// At most this many, the newest.
    pub limit: Option<usize>,
}

/// A line about a stored job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobSummary {
    /// fleet's id for it.
    pub job: String,
    /// The caller's id for it.
    pub id: Option<String>,
    /// Its batch's id.
    pub batch: Option<String>,
    /// Where it stands.
    pub state: JobState,
    /// The account of its latest attempt.
    pub account: Option<String>,
    /// The first 200 characters of its prompt.
    pub prompt: String,
    /// When it was submitted.
    pub created_at: Timestamp,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
}

impl Store {
    /// The jobs that match, newest first.
    pub(crate) fn list(&self, filter: &JobFilter, holders: &Holders) -> Result<Vec<JobSummary>> {
        let mut conditions: Vec<(&str, Box<dyn ToSql>)> = Vec::new();
        if let Some(account) = &filter.account {
            conditions.push(("account = ?", Box::new(account)));
        }
        if let Some(batch) = &filter.batch {
            conditions.push(("batch = ?", Box::new(self.find_batch(batch)?)));
        }
        if let Some(since) = filter.since {
            conditions.push(("created_at >= ?", Box::new(since.as_millisecond())));
        }
        if let Some(state) = filter.state {
            if state != JobState::Interrupted {
                conditions.push(("state = ?", Box::new(state.as_str())));
            }
            let living = || Box::new(super::Json(holders.living()));
            match state {
                JobState::Ended(_) => {}
                JobState::Interrupted => conditions.push((
                    "state IN ('queued', 'running') AND coalesce(holder, 0) NOT IN (SELECT value FROM json_each(?))",
                    living(),
                )),
                _ => conditions.push(("holder IN (SELECT value FROM json_each(?))", living())),
            }
        }
        self.summaries(&conditions, filter.limit, holders)
    }

    pub(crate) fn summary(&self, seq: i64, holders: &Holders) -> Result<JobSummary> {
        let found = self.summaries(&[("seq = ?", Box::new(seq))], None, holders)?.pop();
        found.ok_or_else(super::jobs::pruned)
    }

    fn summaries(
        &self,
        conditions: &[(&str, Box<dyn ToSql + '_>)],
        limit: Option<usize>,
        holders: &Holders,
    ) -> Result<Vec<JobSummary>> {
        let clauses: Vec<&str> =
            conditions.iter().map(|(clause, _)| *clause).chain(["1"]).collect();
        let sql = format!(
            "SELECT id, label, (SELECT id FROM batches WHERE seq = batch) AS batch_id, state, holder,
             account, substr(prompt, 1, 200) AS preview, created_at, finished_at
             FROM jobs WHERE {} ORDER BY seq DESC LIMIT {}",
            clauses.join(" AND "),
            limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1),
        );
        let mut alive = HashMap::new();
        self.rows(&sql, params_from_iter(conditions.iter().map(|(_, value)| value)), |row| {
            let state: JobState =
                row.get_ref("state")?.as_str()?.parse().unwrap_or(JobState::Interrupted);
            let holder: Option<i64> = row.get("holder")?;
            let held =
                holder.is_some_and(|h| *alive.entry(h).or_insert_with(|| holders.is_alive(h)));
            Ok(JobSummary {
                job: row.get("id")?,
                id: row.get("label")?,
                batch: row.get("batch_id")?,
                state: if state.is_active() && !held { JobState::Interrupted } else { state },
                account: row.get("account")?,
                prompt: row.get("preview")?,
                created_at: time(row, "created_at")?.unwrap_or_default(),
                finished_at: time(row, "finished_at")?,
            })
        })
    }
}
