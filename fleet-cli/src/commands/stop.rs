//! `fleet stop`.

use anyhow::Result;
use fleet::Fleet;
use futures_util::future::join_all;

use crate::{
    exit::Exit,
    output::{self, Stdout},
};

/// Stop jobs or batches, whichever process runs them
///
/// A stopped job can be resumed, and the command of a stopped batch continues it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet stop k3f9a2\n  fleet stop nightly")]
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
        // All at once, so that none runs on while another takes its time, or has a mistyped id.
        let results = join_all(self.ids.iter().map(|id| stop(fleet, id))).await;
        let mut exit = Exit::Ok;
        for (id, result) in self.ids.iter().zip(results) {
            match result {
                Ok(stopped) if self.json => {
                    Stdout::default().json(&serde_json::json!({"id": id, "stopped": stopped}))?
                }
                Ok(stopped) => output::note(report(id, stopped)),
                Err(fleet::Error::Input(message)) => {
                    output::error(message);
                    exit = Exit::Usage;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(exit)
    }
}

async fn stop(fleet: &Fleet, id: &str) -> fleet::Result<bool> {
    if fleet.is_batch(id).await? { fleet.stop_batch(id).await } else { fleet.stop(id).await }
}

pub(super) fn report(id: &str, stopped: bool) -> String {
    format!("{id} {}", if stopped { "is stopped" } else { "was not running" })
}
