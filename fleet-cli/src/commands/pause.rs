//! `fleet pause`.

use anyhow::Result;
use fleet::{
    Fleet,
    internal::{BatchActivity, activity},
};

use crate::{
    exit::Exit,
    output::{self, Stdout},
};

/// Let a batch's running jobs finish, and start no more
///
/// It returns at once, whichever process runs the batch. `fleet wait` waits for those jobs, and
/// `fleet resume` continues the batch.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet pause nightly\n  fleet resume nightly --detach")]
pub(crate) struct Args {
    /// The batch's name or id
    batch: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let batch = &self.batch;
        let paused = fleet.pause_batch(&self.batch).await?;
        if self.json {
            Stdout::default().json(&serde_json::json!({"id": batch, "paused": paused}))?;
        } else if paused {
            output::note(format!("{batch} is paused; its running jobs will finish"));
        } else if activity(fleet, batch).await? == BatchActivity::Merging {
            output::note(format!(
                "{batch} is being merged, which cannot be paused; `fleet stop {batch}` stops that"
            ));
        } else {
            output::note(format!("{batch} was not running"));
        }
        Ok(Exit::Ok)
    }
}
