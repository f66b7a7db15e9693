//! Lists stored jobs.

use std::{collections::HashMap, fmt, str::FromStr};

use fleet_core::{Status, text};
use jiff::Timestamp;
use rusqlite::{Params, ToSql, params, params_from_iter};
use serde::{Serialize, Serializer};

use super::{
    Holders, Json, Store, batches::GIVEN_NAME, json, overview::PARKED_FOR, sql_limit, time,
};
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
    /// A running fleet will start it after a reset or an outage. It is written `waiting`, as is
    /// the status of a job whose fleet has given up on that.
    Parked,
    /// It has never begun, and no fleet has it. It can be continued.
    NotStarted,
    /// It had begun, and the fleet that had it is gone. It can be continued.
    Interrupted,
    /// It has an outcome.
    Ended(Status),
}

impl JobState {
    const OPEN: [(Self, &str); 4] = [
        (Self::Queued, "queued"),
        (Self::Running, "running"),
        (Self::NotStarted, "not_started"),
        (Self::Interrupted, "interrupted"),
    ];

    /// The state of a job whose row has the word `stored`. `is_held` says whether its fleet is alive.
    pub(crate) fn of_row(stored: &str, is_held: bool, has_begun: bool, is_parked: bool) -> Self {
        match stored.parse() {
            Ok(Self::Ended(status)) => Self::Ended(status),
            Ok(_) if is_held && is_parked => Self::Parked,
            Ok(open) if is_held => open,
            _ if has_begun => Self::Interrupted,
            _ => Self::NotStarted,
        }
    }

    /// The state as it is written.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ended(status) => status.as_str(),
            Self::Parked => Status::Waiting.as_str(),
            open => {
                Self::OPEN.iter().find(|(state, _)| *state == open).map_or("", |(_, word)| word)
            }
        }
    }

    /// Whether a running fleet has the job.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Parked)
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
    /// Only those in this state. Either kind of `waiting` finds both.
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
    /// Its batch's name, if that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_name: Option<String>,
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
const ABANDONED: &str = "state IN ('queued', 'running')
    AND coalesce(holder, 0) NOT IN (SELECT value FROM json_each(?))";

/// The condition for a state. The flag says whether it takes the list of living holders.
fn condition(state: JobState) -> (String, bool) {
    let condition = match state {
        JobState::Queued => format!("state = 'queued' AND {HELD} AND {PARKED_FOR} IS NULL"),
        JobState::Running => format!("state = 'running' AND {HELD}"),
        JobState::Parked | JobState::Ended(Status::Waiting) => {
            format!("(state = 'waiting' OR {HELD} AND {PARKED_FOR} IS NOT NULL)")
        }
        JobState::NotStarted => format!("{ABANDONED} AND account IS NULL"),
        JobState::Interrupted => format!("{ABANDONED} AND account IS NOT NULL"),
        JobState::Ended(status) => return (format!("state = '{status}'"), false),
    };
    (condition, true)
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
        let (mut clauses, mut values): (Vec<_>, Vec<_>) = conditions.into_iter().unzip();
        let of_state = filter.state.map(condition);
        if let Some((clause, takes_holders)) = &of_state {
            clauses.push(clause);
            if *takes_holders {
                values.push(Box::new(Json(holders.living())));
            }
        }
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
        let living = Json(holders.living());
        let most = sql_limit(Some(most));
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
             record -> '$.started_at' AS started_at, {PARKED_FOR} IS NOT NULL AS is_parked,
             (SELECT {GIVEN_NAME} FROM batches WHERE seq = batch) AS batch_name FROM jobs {rest}"
        );
        let mut alive = HashMap::new();
        self.rows(&sql, params, |row| {
            let account: Option<String> = row.get("account")?;
            let holder: Option<HolderId> = row.get("holder")?;
            let held =
                holder.is_some_and(|h| *alive.entry(h).or_insert_with(|| holders.is_alive(h)));
            Ok(JobSummary {
                job: row.get("id")?,
                id: row.get("label")?,
                batch: row.get("batch_id")?,
                batch_name: row.get("batch_name")?,
                state: JobState::of_row(
                    row.get_ref("state")?.as_str()?,
                    held,
                    account.is_some(),
                    row.get("is_parked")?,
                ),
                account,
                prompt: row.get("preview")?,
                created_at: time(row, "created_at")?.unwrap_or_default(),
                started_at: json(row, "started_at")?.flatten(),
                finished_at: time(row, "finished_at")?,
            })
        })
    }
}
