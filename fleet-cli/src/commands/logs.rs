//! `fleet logs`.

use anyhow::Result;
use fleet::Fleet;
use futures_util::TryStreamExt;

use crate::{
    exit::Exit,
    output::{Live, Stdout},
};

/// Print what a job has said and done
#[derive(clap::Args)]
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
        let (mut stdout, mut live) = (Stdout::default(), Live::of_log());
        while let Some(event) = events.try_next().await? {
            if self.json { stdout.json(&event)? } else { live.show(&event)? }
        }
        live.end_line().map(|()| Exit::Ok)
    }
}
