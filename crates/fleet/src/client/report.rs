//! The report on a batch.

use std::{collections::HashMap, path::PathBuf};

use fleet_process::Redactor;

use super::Fleet;
use crate::{
    Result,
    report::{self, Diff, Report, Row, activity::BatchActivity},
    store::Store,
    submit::batch::command_line::masked,
    workspace::{self, Work, merging::Merger},
};

impl Fleet {
    /// What has become of a batch, known by its name or id. It only reads, and so can be
    /// asked for while the batch runs.
    pub async fn report(&self, batch: &str) -> Result<Report> {
        let batch = batch.to_owned();
        let host = self.setup().host.clone();
        let mut report = self
            .read(move |store, holders| {
                store.at_one_moment(|| {
                    let row = store.batch(store.find_batch(&batch)?)?;
                    let activity = BatchActivity::of(&host, &row.id, row.is_being_run(holders));
                    report::assemble(store, holders, row, activity, host.now())
                })
            })
            .await?;
        report.simulated = self.setup().simulation.is_some();
        if let Some(check) = report.merge.as_mut().and_then(|merge| merge.check.as_mut()) {
            *check = masked(check, &Redactor::new(self.setup().secrets().to_vec()));
        }
        if let (Some(merge), Some(row)) = (&mut report.merge, report.landed.first()) {
            merge.is_deleted = self.lacks_branch(&row.job, &merge.branch).await?;
        }
        Ok(report)
    }

    /// Whether the repository that `job` worked on is known to have no such branch.
    async fn lacks_branch(&self, job: &str, branch: &str) -> Result<bool> {
        let jobs = [job.to_owned()];
        let origins = self.read(move |store, _| origins(store, &jobs)).await?;
        let [Some(origin)] = &origins[..] else { return Ok(false) };
        let Ok(git) = Merger::open(&self.setup().host, origin).await else { return Ok(false) };
        Ok(git.tip(branch).await.is_none())
    }

    /// The diffs of `rows`, by [`job`](Row::job), until they come to about `bytes`. Each is cut at
    /// 16 KB. A row has none if its work, or its repository, is gone.
    pub async fn diffs(&self, rows: &[&Row], mut bytes: usize) -> Result<HashMap<String, Diff>> {
        let works = Vec::from_iter(rows.iter().filter_map(|row| Some((&*row.job, work_of(row)?))));
        let jobs = Vec::from_iter(works.iter().map(|(job, _)| job.to_string()));
        let origins = self.read(move |store, _| origins(store, &jobs)).await?;
        let mut trees: Vec<(PathBuf, Vec<_>)> = Vec::new();
        let mut places = HashMap::new();
        for (work, origin) in works.into_iter().zip(origins) {
            let Some(origin) = origin else { continue };
            let place = *places.entry(origin.clone()).or_insert(trees.len());
            if place == trees.len() {
                trees.push((origin, Vec::new()));
            }
            trees[place].1.push(work);
        }

        let host = &self.setup().host;
        let mut diffs = HashMap::new();
        let redactor = Redactor::new(self.setup().secrets().to_vec());
        for (tree, works) in trees {
            match workspace::diffs(host, &tree, works, &redactor, &mut bytes).await {
                Ok(found) => diffs.extend(found),
                Err(failure) => tracing::debug!("there are no diffs: {failure}"),
            }
        }
        Ok(diffs)
    }
}

fn work_of(row: &Row) -> Option<Work<'_>> {
    match (&row.commit, &row.branch, &row.base) {
        (Some(commit), ..) => Some(Work::Commit(commit)),
        (None, Some(name), Some(base)) => Some(Work::Branch { name, base }),
        _ => None,
    }
}

/// The repository that each job's checkout was made from.
fn origins(store: &Store, jobs: &[String]) -> Result<Vec<Option<PathBuf>>> {
    let origin = |job: &String| {
        let worktree = store.job(store.find_job(job)?)?.record.worktree;
        Ok(worktree.map(|worktree| worktree.origin))
    };
    jobs.iter().map(origin).collect()
}
