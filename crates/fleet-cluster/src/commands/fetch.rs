//! `fleet-cluster fetch`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use fleet::{
    Access, Fleet, Options,
    internal::{Checkout, Commits, ImportedRow, text},
    vendors::Host,
};
use fleet_cli::{
    advice,
    exit::{Exit, usage},
    output::{self, Stdout},
};

use crate::{
    cluster::Cluster,
    protocol::{LocalJob, Place, needs_worktree},
    results::{self, Row},
    submit::Record,
};

/// How many jobs' work is asked for at a time, which bounds the memory that a pack takes.
const JOBS_IN_PACK: usize = 200;

/// Bring a batch's branches into this repository, ready for `fleet merge`
///
/// The commits come from the workers, through the server. Run again, it brings only what is new.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet-cluster fetch logging --setup 'npm ci'
  fleet merge logging --into migrate/logging --check 'npm test'")]
pub(crate) struct Args {
    /// The batch's id or name
    batch: String,
    /// A shell command that makes a checkout ready here, for the merge's check and repairs
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A shell command that the merged branch and its repairs must pass
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The most access that those commands and the repairs have here: edit or full
    #[arg(long, default_value = "edit")]
    access: Access,
}

impl Args {
    pub(crate) async fn run(self, cluster: &Cluster) -> Result<Exit> {
        if self.access == Access::Read {
            return Err(usage("a merge's repairs write, so `--access` is edit or full"));
        }
        let checkout = Checkout::around(&dunce::canonicalize(".")?)
            .ok_or_else(|| usage("this folder is in no git repository; run this in the project"))?;
        let record = Record::named(cluster, &self.batch).await?;
        let folder = record.origin.folder_in(&checkout).await?;
        let rows = results::rows(cluster, &record.batch).await?;
        if !rows.iter().any(|row| needs_worktree(&row.task.options)) {
            return Err(usage("the batch has no job that writes, and so no branch to fetch"));
        }
        let builder = Fleet::builder().advice(advice::for_command_line).config()?;
        let home = Home { cluster, checkout, host: Host::default() };
        home.bring(&rows).await?;

        let unended = rows.iter().filter(|row| !row.has_ended()).count();
        let with_work = rows.iter().filter(|row| row.work().is_some()).count();
        let mut import = results::import_of(&record, home.rows_here(rows, &folder).await?);
        let here = import.rows.iter().filter(|row| row.commits.is_some()).count();
        import.folder = Some(folder);
        import.options.setup = self.setup;
        import.options.check = self.check;
        import.options.access = Some(self.access);
        let fleet = builder.build()?;
        let diverged = fleet::internal::import(&fleet, import).await;
        fleet.close().await;

        let diverged = diverged?;
        for job in &diverged {
            output::warn(format!(
                "{job} has changed both on the cluster and here, so fleet/{job} is left as it is"
            ));
        }
        if unended > 0 {
            let jobs = text::count(unended, "job");
            output::warn(format!("{jobs} still to end; fetch again after `fleet-cluster wait`"));
        }
        let (batch, here) = (&record.batch, here.saturating_sub(diverged.len()));
        Stdout::default().line(&format!("{batch}: {here} of {with_work} branches are here"))?;
        output::note(format!("`fleet merge {batch} --into BRANCH` gathers them"));
        Ok(if here == with_work && unended == 0 { Exit::Ok } else { Exit::Failed })
    }
}

/// The repository that the work is brought to.
struct Home<'a> {
    cluster: &'a Cluster,
    checkout: Checkout,
    host: Host,
}

impl Home<'_> {
    /// Gets the commits that are not here yet, and says why if some cannot be had.
    async fn bring(&self, rows: &[Row]) -> Result<()> {
        let works = Vec::from_iter(rows.iter().filter_map(Row::work));
        let ids = works.iter().flat_map(|(_, commits)| [&commits.base, &commits.tip]);
        let present = self.checkout.commits_among(&self.host, ids).await?;
        let (mut by_worker, mut lacking) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (LocalJob { worker, job }, Commits { base, tip }) in works {
            if !present.contains(base) {
                lacking.insert((worker, base));
            } else if !present.contains(tip) {
                by_worker.entry(worker).or_default().push((job.clone(), tip.clone()));
            }
        }
        for (worker, base) in lacking {
            output::warn(format!(
                "work on {worker} began at {base}, which this repository lacks; pull that, and fetch again"
            ));
        }

        let roster = self.cluster.roster().await?;
        for (worker, jobs) in by_worker {
            if !roster.iter().any(|present| present.name == *worker) {
                output::warn(format!("{worker} is not connected; start it, and fetch again"));
                continue;
            }
            for jobs in jobs.chunks(JOBS_IN_PACK) {
                if let Err(error) = self.bring_from(worker, jobs.to_vec()).await {
                    output::warn(format!("cannot fetch from {worker}: {error:#}"));
                }
            }
        }
        Ok(())
    }

    /// A pack is of one of the worker's clones, so it can take several.
    async fn bring_from(&self, worker: &str, mut jobs: Vec<(String, String)>) -> Result<()> {
        while !jobs.is_empty() {
            let pack = self.cluster.pack(worker, jobs.clone()).await?;
            self.checkout.unpack(&self.host, &pack).await?;
            let tips = jobs.iter().map(|(_, tip)| tip);
            let arrived = self.checkout.commits_among(&self.host, tips).await?;
            if arrived.is_empty() {
                bail!("it sent other commits than were asked for");
            }
            jobs.retain(|(_, tip)| !arrived.contains(tip));
        }
        Ok(())
    }

    /// The rows, each with its folder on this machine, and with its commits if those are here.
    async fn rows_here(&self, rows: Vec<Row>, folder: &Path) -> Result<Vec<ImportedRow>> {
        let works = rows.iter().filter_map(Row::work);
        let ids = works.flat_map(|(_, commits)| [&commits.base, &commits.tip]);
        let present = self.checkout.commits_among(&self.host, ids).await?;
        let mut imported = Vec::new();
        for row in rows {
            let commits = row.work().map(|(_, commits)| commits.clone());
            let mut row = row.into_import();
            row.commits =
                commits.filter(|it| present.contains(&it.base) && present.contains(&it.tip));
            row.task.options.cwd = self.folder_of(&row.task.options, folder);
            // Each worker's own `fleet usage` has them, and this machine may be one.
            row.turns.iter_mut().for_each(|turn| turn.charges.clear());
            imported.push(row);
        }
        Ok(imported)
    }

    fn folder_of(&self, options: &Options, submitters: &Path) -> Option<PathBuf> {
        match Place::of(options.cwd.as_deref().unwrap_or(Path::new(""))) {
            Place::Under { root: None, path } => Some(submitters.join(path)),
            Place::Under { root: Some(_), path } => Some(self.checkout.top().join(path)),
            Place::Absolute(_) => None,
        }
    }
}
