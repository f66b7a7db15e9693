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
/// A stopped job can be resumed, as can a stopped batch. Stopping an
/// unfinished job that is not running gives it up, so that `fleet prune` no longer keeps it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet stop k3f9a2\n  fleet stop nightly")]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        self.targets.stop(async |id| Ok(stop(fleet, id).await?)).await
    }
}

/// What is to be stopped.
#[derive(clap::Args)]
pub struct Targets {
    /// A job's id, or a batch's id or name
    #[arg(required = true)]
    ids: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What came of asking a job or a batch to stop.
#[derive(PartialEq)]
pub enum Effect {
    /// It was running, and has ended.
    Stopped,
    /// It was unfinished but not running, and is no longer kept for resuming.
    GivenUp,
    /// It was not running.
    None,
}

impl From<bool> for Effect {
    fn from(was_running: bool) -> Self {
        if was_running { Self::Stopped } else { Self::None }
    }
}

impl Effect {
    /// What became of `id`, in words.
    pub(super) fn on(&self, id: &str) -> String {
        match self {
            Self::Stopped => format!("{id} is stopped"),
            Self::GivenUp => format!("{id} was not running; it is given up"),
            Self::None => format!("{id} was not running"),
        }
    }
}

impl Targets {
    /// Stops each with `stop`, and reports on each.
    pub async fn stop(&self, stop: impl AsyncFn(&str) -> Result<Effect>) -> Result<Exit> {
        // All at once, so that none runs on while another takes its time, or has a mistyped id.
        let results = join_all(self.ids.iter().map(|id| stop(id))).await;
        let mut exit = Exit::Ok;
        for (id, result) in self.ids.iter().zip(results) {
            match result {
                Ok(effect) if self.json => Stdout::default()
                    .json(&serde_json::json!({"id": id, "stopped": effect != Effect::None}))?,
                Ok(effect) => output::note(effect.on(id)),
                Err(error) if Exit::of_error(&error) == Exit::Usage => {
                    output::error(crate::advice::on_error(&error));
                    exit = Exit::Usage;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(exit)
    }
}

async fn stop(fleet: &Fleet, id: &str) -> fleet::Result<Effect> {
    let is_batch = fleet::internal::is_batch(fleet, id).await?;
    let stopped = if is_batch { fleet.stop_batch(id).await } else { fleet.stop(id).await }?;
    let given_up = !stopped && !is_batch && fleet.give_up(id).await?;
    Ok(if given_up { Effect::GivenUp } else { stopped.into() })
}
