//! `fleet logs`.

use anyhow::Result;
use fleet::Fleet;
use futures_util::TryStreamExt;

use crate::{
    exit::Exit,
    output::{Stdout, Story},
};

/// Print what a job has said and done
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet logs k3f9a2\n  fleet logs k3f --follow")]
pub(crate) struct Args {
    /// The job's id, or the start of it
    job: String,
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Print events as JSON lines
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let mut events = std::pin::pin!(fleet.logs(&self.job, self.follow).await?);
        let mut stdout = Stdout::default();
        let mut story = Story::default();
        while let Some(event) = events.try_next().await? {
            if self.json { stdout.json(&event)? } else { story.tell(&event)? }
        }
        story.end_line().map(|()| Exit::Ok)
    }
}
