//! `fleet-cluster report`.

use std::collections::HashMap;

use anyhow::Result;
use fleet::{Fleet, JobState, Report, report::BatchState};
use fleet_cli::{ReportForm, exit::Exit};

use crate::{
    cluster::{Cluster, Earlier},
    results::{self, Row},
    submit::Record,
};

/// Say what became of a batch, starting with what needs you
///
/// It prints Markdown. It only reads, so it can be asked for while the batch runs. For diffs, run
/// `fleet-cluster fetch` and then `fleet report`.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The batch's id or name
    batch: String,
    #[command(flatten)]
    form: ReportForm,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        let record = Record::named(cluster, &self.batch).await?;
        let rows = results::rows(cluster, &record.batch).await?;
        let open: HashMap<_, _> = rows.iter().filter_map(state_if_open).collect();

        // Reports are made from a store, and this one is thrown away.
        let scratch = tempfile::tempdir()?;
        let fleet = Fleet::builder().state_dir(scratch.path()).build()?;
        let shown = async {
            let rows = rows.into_iter().map(Row::into_import).collect();
            fleet::internal::import(&fleet, results::import_of(&record, rows)).await?;
            let mut report = fleet.report(&record.batch).await?;
            report.on_cluster = true;
            mark_pending(&mut report, &open);
            self.form.show(&fleet, report).await
        };
        let exit = shown.await;
        fleet.close().await;
        exit
    }
}

fn state_if_open(row: &Row) -> Option<(String, JobState)> {
    let Some(Earlier::Open { is_running, .. }) = row.state else { return None };
    Some((row.job.clone(), if is_running { JobState::Running } else { JobState::Queued }))
}

/// The store knows of no process that has the `open` jobs, and so takes them to be abandoned.
fn mark_pending(report: &mut Report, open: &HashMap<String, JobState>) {
    for group in &mut report.needs_you {
        report.pending.extend(group.rows.extract_if(.., |row| open.contains_key(&row.job)));
    }
    report.needs_you.retain(|group| !group.rows.is_empty());
    for row in &mut report.pending {
        row.state = open.get(&row.job).copied().unwrap_or(row.state);
    }
    if !open.is_empty() {
        report.state = BatchState::Running;
    }
}
