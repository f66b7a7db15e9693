//! `fleet jobs`.

use std::time::Duration;

use anyhow::Result;
use console::{StyledObject, style};
use fleet::{
    Fleet, JobFilter, JobState, JobSummary, Status,
    internal::{text, time::parse_duration},
};
use jiff::Timestamp;

use super::page::{Page, note_older_ones};
use crate::{
    exit::Exit,
    output::{self, Stdout, one_line},
};

/// List jobs, newest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet jobs --status running\n  fleet jobs --batch nightly --status failed --all --json"
)]
pub(crate) struct Args {
    /// queued, running, not_started, interrupted, ok, failed, incomplete, stopped, waiting or skipped
    #[arg(long)]
    status: Option<JobState>,
    /// Only those that last ran on this account
    #[arg(long)]
    account: Option<String>,
    /// Only those of this batch, by its id or name
    #[arg(long)]
    batch: Option<String>,
    /// Only those this recent, like 2h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    page: Page,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let since = self.since.and_then(|age| Timestamp::now().checked_sub(age).ok());
        let is_filtered = self.status.is_some()
            || self.account.is_some()
            || self.batch.is_some()
            || since.is_some();
        let mut filter = JobFilter::default();
        filter.state = self.status;
        filter.account = self.account;
        filter.batch = self.batch;
        filter.since = since;
        filter.limit = self.page.to_read();
        let mut jobs = fleet.jobs(filter).await?;
        let has_more = self.page.cut(&mut jobs);
        if self.json {
            Stdout::default().json(&jobs)?;
        } else if !jobs.is_empty() {
            print(&jobs)?;
        } else if is_filtered {
            output::note("no job matches");
        } else {
            output::note("no jobs yet; `fleet run` starts one");
        }
        if has_more {
            note_older_ones();
        }
        Ok(Exit::Ok)
    }
}

fn print(jobs: &[JobSummary]) -> Result<()> {
    let roomy = output::width().is_none_or(|width| width >= 70);
    let has_batches = roomy && jobs.iter().any(|job| job.batch.is_some());
    let now = Timestamp::now();
    let row = |job: &JobSummary| {
        let or_dash = |cell: &Option<String>| one_line(cell.as_deref().unwrap_or("-"));
        let batch = if has_batches {
            text::clip(&or_dash(&job.batch_name.clone().or(job.batch.clone())), 40)
        } else {
            String::new()
        };
        let status = coloured(job.state).to_string();
        vec![job.job.clone(), status, or_dash(&job.account), age(job, now), batch, task(job)]
    };
    // A column with nothing in it takes no room.
    let batch = if has_batches { "BATCH" } else { "" };
    output::table(&["JOB", "STATUS", "ACCOUNT", "AGE", batch, "TASK"], jobs.iter().map(row))
}

/// How long the job has been running, or has been over, or else has existed.
pub(super) fn age(job: &JobSummary, now: Timestamp) -> String {
    let started_at = if job.state == JobState::Running { job.started_at } else { None };
    let since = job.finished_at.or(started_at).unwrap_or(job.created_at);
    fleet::internal::time::approximate(fleet::internal::time::between(since, now))
}

pub(super) fn task(job: &JobSummary) -> String {
    let label = job.id.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
    text::clip(&one_line(&format!("{label}{}", job.prompt)), 120)
}

pub(super) fn coloured(state: JobState) -> StyledObject<JobState> {
    match state {
        JobState::Ended(Status::Ok) => style(state).green(),
        JobState::Ended(Status::Failed) => style(state).red(),
        JobState::Running => style(state).cyan(),
        JobState::Queued => style(state).dim(),
        _ => style(state).yellow(),
    }
}
