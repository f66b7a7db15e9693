//! Lists stored jobs.

use std::{collections::HashMap, fmt, str::FromStr};

use fleet_core::{Status, text};
use jiff::Timestamp;
use rusqlite::{Params, ToSql, params, params_from_iter};
use serde::{Serialize, Serializer};

use super::{Holders, Json, Store, json, time};
use crate::{
    Result,
    ids::{HolderId, JobId},
};

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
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
    /// When its latest attempt began.
    pub started_at: Option<Timestamp>,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
}

/// What all fleet processes are doing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Activity {
    /// The running jobs, oldest first.
    pub running: Vec<JobSummary>,
    /// The oldest of the queued jobs.
    pub queued: Vec<JobSummary>,
    /// How many are queued in all.
    pub queue_length: usize,
    /// The jobs that ended last, latest first. Those that gave up waiting for quota are among them.
    pub ended: Vec<JobSummary>,
}

/// Whether a job's holder is in a JSON list of the living ones.
const HELD: &str = "holder IN (SELECT value FROM json_each(?))";
const INTERRUPTED: &str = "state IN ('queued', 'running')
    AND coalesce(holder, 0) NOT IN (SELECT value FROM json_each(?))";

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
        let living = || Box::new(Json(holders.living()));
        match filter.state {
            Some(JobState::Interrupted) => conditions.push((INTERRUPTED, living())),
            Some(state) => {
                conditions.push(("state = ?", Box::new(state.as_str())));
                if state.is_active() {
                    conditions.push((HELD, living()));
                }
            }
            None => {}
        }
        let (clauses, values): (Vec<_>, Vec<_>) = conditions.into_iter().unzip();
        let rest = format!(
            "INDEXED BY jobs_listed WHERE {} ORDER BY seq DESC LIMIT {}",
            [&clauses[..], &["1"]].concat().join(" AND "),
            sql_limit(filter.limit),
        );
        self.summaries(&rest, params_from_iter(values), holders)
    }

    pub(crate) fn summary(&self, seq: JobId, holders: &Holders) -> Result<JobSummary> {
        self.summaries("WHERE seq = ?", [seq], holders)?.pop().ok_or_else(super::jobs::pruned)
    }

    /// Whether a running fleet has the job. It does not read the prompt, and so suits polling.
    pub(crate) fn is_active(&self, seq: JobId, holders: &Holders) -> Result<bool> {
        let holder = self.row("SELECT holder FROM jobs WHERE seq = ?", [seq], |row| row.get(0))?;
        let holder: Option<HolderId> = holder.ok_or_else(super::jobs::pruned)?;
        Ok(holder.is_some_and(|holder| holders.is_alive(holder)))
    }

    pub(crate) fn activity(&self, most: usize, holders: &Holders) -> Result<Activity> {
        let (living, most) = (Json(holders.living()), sql_limit(Some(most)));
        let held = format!("FROM jobs INDEXED BY jobs_held WHERE {HELD} AND state = ?");
        let oldest = format!("WHERE seq IN (SELECT seq {held} ORDER BY seq LIMIT ?) ORDER BY seq");
        let latest = "WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT ?";
        let count = format!("SELECT count(*) {held}");
        let queued = self.row(&count, params![living, "queued"], |row| row.get::<_, u32>(0))?;
        Ok(Activity {
            running: self.summaries(&oldest, params![living, "running", most], holders)?,
            queued: self.summaries(&oldest, params![living, "queued", most], holders)?,
            queue_length: queued.unwrap_or_default() as usize,
            ended: self.summaries(latest, [most], holders)?,
        })
    }

    /// `rest` is what follows `FROM jobs`.
    fn summaries(
        &self,
        rest: &str,
        params: impl Params,
        holders: &Holders,
    ) -> Result<Vec<JobSummary>> {
        let sql = format!(
            "SELECT id, label, (SELECT id FROM batches WHERE seq = batch) AS batch_id, state, holder,
             account, substr(prompt, 1, 200) AS preview, created_at, finished_at,
             record -> '$.started_at' AS started_at FROM jobs {rest}"
        );
        let mut alive = HashMap::new();
        self.rows(&sql, params, |row| {
            let state: JobState =
                row.get_ref("state")?.as_str()?.parse().unwrap_or(JobState::Interrupted);
            let holder: Option<HolderId> = row.get("holder")?;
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
                started_at: json(row, "started_at")?.flatten(),
                finished_at: time(row, "finished_at")?,
            })
        })
    }
}

fn sql_limit(limit: Option<usize>) -> i64 {
    limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1)
}
