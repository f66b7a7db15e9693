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
/// A stopped job can be resumed, and the command of a stopped batch continues it. Stopping an
/// unfinished job that is not running gives it up, so that `fleet prune` no longer keeps it.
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
                Ok(effect) if self.json => Stdout::default()
                    .json(&serde_json::json!({"id": id, "stopped": effect != Effect::None}))?,
                Ok(Effect::GivenUp) => output::note(format!(
                    "{id} was not running; it is given up, and no longer kept for resuming"
                )),
                Ok(effect) => output::note(output::stop_report(id, effect == Effect::Stopped)),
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

#[derive(PartialEq)]
enum Effect {
    Stopped,
    GivenUp,
    None,
}

async fn stop(fleet: &Fleet, id: &str) -> fleet::Result<Effect> {
    let is_batch = fleet.is_batch(id).await?;
    let stopped = if is_batch { fleet.stop_batch(id).await } else { fleet.stop(id).await }?;
    Ok(match stopped {
        true => Effect::Stopped,
        false if !is_batch && fleet.give_up(id).await? => Effect::GivenUp,
        false => Effect::None,
    })
}
