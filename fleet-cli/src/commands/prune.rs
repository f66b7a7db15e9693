//! `fleet prune`.

use std::time::Duration;

use anyhow::Result;
use fleet::{
    Prune,
    internal::{text, time::parse_duration},
};

use crate::{
    context::Context,
    exit::Exit,
    output::{self, Stdout},
};

/// Delete old jobs, with their events, usage and merged branches, and idle checkouts
///
/// Their prompts and answers are erased from the store's files, and the space is given back.
///
/// It keeps an unfinished batch, a job whose branch has not been merged, and the conversation of a
/// job that is waiting or interrupted, or that is incomplete or stopped with no later job ok.
/// `fleet stop JOB` gives such a job up, and --unfinished all of them that are old. A batch is
/// kept or deleted whole. A branch whose change `fleet merge` has landed counts as merged.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet prune
  fleet prune --older-than 7d
  fleet prune logging --dry-run
  fleet prune k3f9a2 --discard")]
pub(crate) struct Args {
    /// Only this batch or job, whatever its age
    #[arg(conflicts_with = "older_than")]
    id: Option<String>,
    /// How long ago a job must have ended
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "30d")]
    older_than: Duration,
    /// Also delete unfinished jobs and batches in which no attempt began or ended for that long
    #[arg(long)]
    unfinished: bool,
    /// With an id, also delete unmerged branches, set-aside files and unfinished jobs
    #[arg(long, requires = "id")]
    discard: bool,
    /// List what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        let prune = self.id.as_ref().map_or(Prune::older_than(self.older_than), Prune::only);
        let prune = prune.unfinished(self.unfinished).discard(self.discard).dry_run(self.dry_run);
        let pruned = context.builder()?.prune_with(prune).await?;
        let mut stdout = Stdout::default();
        if self.json {
            return stdout.json(&pruned).map(|()| Exit::Ok);
        }
        for branch in &pruned.unmerged {
            if self.discard {
                output::note(format!("kept {branch}, which is in use"))
            } else {
                output::note(format!("kept {branch}, which holds work that is nowhere else"))
            }
        }
        if self.id.is_some() && pruned.jobs == 0 && pruned.unmerged.is_empty() {
            output::note("the job's record stays with its batch, which is deleted only whole");
        }
        let mut what = text::count(pruned.jobs, "job");
        match pruned.branches.len() {
            0 => {}
            1 => what += " and 1 branch",
            several => what += &format!(" and {several} branches"),
        }
        if !self.dry_run {
            return stdout.line(&format!("Deleted {what}.")).map(|()| Exit::Ok);
        }
        for job in &pruned.ids {
            stdout.line(&format!("job {job}"))?;
        }
        for branch in &pruned.branches {
            stdout.line(&format!("branch {branch}"))?;
        }
        stdout.line(&format!("Would delete {what}.")).map(|()| Exit::Ok)
    }
}
