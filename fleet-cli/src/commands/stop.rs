//! `fleet stop`.

use anyhow::Result;
use fleet::Fleet;

use crate::{
    exit::Exit,
    output::{self, Stdout},
};

/// Stop jobs or batches, whichever process runs them
///
/// A stopped job can be resumed, and the command of a stopped batch continues it.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job's id, a batch's id or name, or the start of an id
    #[arg(required = true)]
    ids: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        for id in &self.ids {
            let stopped = if fleet.is_batch(id).await? {
                fleet.stop_batch(id).await?
            } else {
                fleet.stop(id).await?
            };
            match self.json {
                true => {
                    Stdout::default().json(&serde_json::json!({"id": id, "stopped": stopped}))?
                }
                false => output::note(format!(
                    "{id} {}",
                    if stopped { "is stopped" } else { "was not running" }
                )),
            }
        }
        Ok(Exit::Ok)
    }
}
