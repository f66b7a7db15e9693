//! `fleet prune`.

use std::time::Duration;

use anyhow::Result;
use fleet::internal::{text, time::parse_duration};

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
/// kept or deleted whole.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet prune\n  fleet prune --older-than 7d")]
pub(crate) struct Args {
    /// How long ago a job must have ended
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "30d")]
    older_than: Duration,
    /// Also delete unfinished jobs and batches in which no attempt began or ended for that long
    #[arg(long)]
    unfinished: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        let builder = context.builder()?;
        let pruned = if self.unfinished {
            builder.prune_unfinished(self.older_than).await?
        } else {
            builder.prune(self.older_than).await?
        };
        if self.json {
            return Stdout::default().json(&pruned).map(|()| Exit::Ok);
        }
        for branch in &pruned.unmerged {
            output::note(format!("kept {branch}, which holds work that is nowhere else"));
        }
        Stdout::default().line(&format!("Deleted {}.", text::count(pruned.jobs, "job")))?;
        Ok(Exit::Ok)
    }
}
