//! Lists batches.

use fleet_process::suspension::is_suspended;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::Fleet;
use crate::{
    JobState, Result,
    ids::HolderId,
    report::{BatchState, activity::BatchActivity},
    store::{OverviewRow, Store},
};

/// A line about a stored batch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BatchSummary {
    /// fleet's id for it.
    pub batch: String,
    /// The name that it was given.
    pub name: Option<String>,
    /// The file that it is known by, if it has no name.
    pub file: Option<String>,
    /// The folder that it works in.
    pub folder: Option<String>,
    /// Whether there is more to come.
    pub state: BatchState,
    /// How many jobs it has.
    pub jobs: usize,
    /// How many of them have ended for now, apart from those that are `waiting`.
    pub done: usize,
    /// How many are in each state, the most common first. No word is there twice.
    #[serde(serialize_with = "as_map")]
    pub states: Vec<(JobState, usize)>,
    /// How many have passed their latest check.
    pub checks_passed: usize,
    /// How many have failed it.
    pub checks_failed: usize,
    /// What keeps it from going on, if anything does.
    pub waits_for: Option<String>,
    /// The words of the command that last gave it, without secrets. A program's batch has none.
    pub command: Vec<String>,
    /// When it was begun.
    pub created_at: Timestamp,
    /// When it was finished.
    pub finished_at: Option<Timestamp>,
}

fn as_map<S: Serializer>(states: &[(JobState, usize)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(states.iter().copied())
}

impl BatchSummary {
    /// How many of its jobs are in a state that is written as this one is.
    pub fn count(&self, state: JobState) -> usize {
        let found = self.states.iter().find(|(it, _)| it.as_str() == state.as_str());
        found.map_or(0, |(_, jobs)| *jobs)
    }

    fn add(&mut self, state: JobState, jobs: usize) {
        self.jobs += jobs;
        if matches!(state, JobState::Ended(status) if status != crate::Status::Waiting) {
            self.done += jobs;
        }
        match self.states.iter_mut().find(|(it, _)| it.as_str() == state.as_str()) {
            Some((_, count)) => *count += jobs,
            None => self.states.push((state, jobs)),
        }
    }
}

impl Fleet {
    /// The batches that are being run, and then the newest of the others, up to `most` in all.
    /// It reads no job of a batch that has ended, so it is quick however many are stored.
    pub async fn batches(&self, most: Option<usize>) -> Result<Vec<BatchSummary>> {
        let host = self.setup().host.clone();
        self.read(move |store, holders| {
            let living = holders.living();
            let summarise = |row: OverviewRow| {
                let runner = row.holder.filter(|holder| living.contains(holder));
                let activity = BatchActivity::of(&host, &row.id, runner.is_some());
                let mut summary = summarise(store, row, activity, &living)?;
                if let Some(pid) = runner.and_then(|holder| holders.pid(holder))
                    && is_suspended(pid)
                {
                    summary.waits_for = Some(format!("its process, {pid}, which is suspended"));
                }
                Ok(summary)
            };
            store.at_one_moment(|| {
                store.overview(&living, most)?.into_iter().map(summarise).collect()
            })
        })
        .await
    }
}

fn summarise(
    store: &Store,
    row: OverviewRow,
    activity: BatchActivity,
    living: &[HolderId],
) -> Result<BatchSummary> {
    let is_alive = |holder: Option<HolderId>| holder.is_some_and(|it| living.contains(&it));
    let is_finished = row.finished_at.is_some() || is_alive(row.closer);
    let mut summary = BatchSummary {
        batch: row.id,
        name: row.name,
        file: row.file,
        folder: row.folder,
        state: BatchState::of(store, row.seq, activity, row.is_paused, is_finished)?,
        jobs: 0,
        done: 0,
        states: Vec::new(),
        checks_passed: 0,
        checks_failed: 0,
        waits_for: None,
        command: row.command,
        created_at: row.created_at,
        finished_at: row.finished_at,
    };
    let mut parked_for = None;
    for count in row.counts.map_or_else(|| store.count_rows(row.seq), Ok)? {
        let is_held = is_alive(count.holder.map(HolderId));
        let jobs = count.jobs as usize;
        let is_parked = count.parked_for.is_some();
        summary.add(JobState::of_row(&count.state, is_held, count.has_begun, is_parked), jobs);
        match count.passed {
            Some(true) => summary.checks_passed += jobs,
            Some(false) => summary.checks_failed += jobs,
            None => {}
        }
        parked_for = parked_for.or(count.parked_for);
    }
    summary.states.sort_by_key(|(state, jobs)| (std::cmp::Reverse(*jobs), state.as_str()));

    let is_idle = summary.count(JobState::Running) == 0 && summary.count(JobState::Queued) > 0;
    let to_be_resumed = "to be resumed".to_owned();
    summary.waits_for = match summary.state {
        BatchState::Finished => None,
        BatchState::Running if activity == BatchActivity::Merging => Some("its merge".to_owned()),
        BatchState::Running if parked_for.is_none() && is_idle => {
            Some("a slot, or a working tree".to_owned())
        }
        BatchState::Running => parked_for,
        BatchState::Paused => Some(to_be_resumed),
        BatchState::Unfinished => Some(match row.obstacle {
            Some(obstacle) => format!("{to_be_resumed}: {obstacle}"),
            None if row.holder.is_some() => format!("{to_be_resumed}: its process has ended"),
            None => to_be_resumed,
        }),
    };
    Ok(summary)
}
