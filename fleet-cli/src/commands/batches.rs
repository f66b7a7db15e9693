//! `fleet batches`.

use std::path::Path;

use anyhow::Result;
use console::style;
use fleet::{BatchSummary, Fleet, internal::text, report::BatchState};

use super::page::{Page, note_older_ones};
use crate::{
    exit::Exit,
    output::{self, Stdout, one_line},
};

/// List batches, with their progress, what each waits for, and its command
///
/// Those that are running come first, and then the newest.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet batches\n  fleet batches --all --json")]
pub(crate) struct Args {
    #[command(flatten)]
    page: Page,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let mut batches = fleet.batches(self.page.to_read()).await?;
        let has_more = self.page.cut(&mut batches);
        if self.json {
            Stdout::default().json(&batches)?;
        } else if !batches.is_empty() {
            print(&batches)?;
        } else if !has_more {
            output::note("no batches yet; `fleet batch` starts one");
        }
        if has_more {
            note_older_ones();
        }
        Ok(Exit::Ok)
    }
}

/// A table, with each batch's longer facts on lines of their own under its row.
fn print(batches: &[BatchSummary]) -> Result<()> {
    let row = |batch: &BatchSummary| {
        let state = style(batch.state.as_str());
        let state = match batch.state {
            BatchState::Running => state.cyan(),
            BatchState::Finished => state,
            _ => state.yellow(),
        };
        let done = format!("{}/{}", batch.done, batch.jobs);
        let begun = output::ago(batch.created_at);
        vec![batch.batch.clone(), name(batch), state.to_string(), done, begun, states(batch)]
    };
    let header = ["BATCH", "NAME", "STATE", "DONE", "BEGUN", "JOBS"];
    let table = output::columns(&header, batches.iter().map(row), output::width());
    let mut lines = table.lines();
    let mut stdout = Stdout::default();
    stdout.styled(lines.next().unwrap_or_default())?;
    for (line, batch) in lines.zip(batches) {
        stdout.styled(line)?;
        if let Some(cause) = &batch.waits_for {
            stdout.styled(format_args!("  waits: {}", one_line(cause)))?;
        }
        if !batch.command.is_empty() {
            let command = shlex::try_join(batch.command.iter().map(String::as_str));
            let command = output::safe(&command.unwrap_or_default()).replace('\n', "\\n");
            stdout.styled(style(format!("  $ {command}")).dim())?;
        }
    }
    Ok(())
}

/// Its name, or else that of its file.
pub(super) fn name(batch: &BatchSummary) -> String {
    let file = batch.file.as_ref().and_then(|file| Path::new(file).file_name()?.to_str());
    text::clip(&one_line(batch.name.as_deref().or(file).unwrap_or("-")), 40)
}

/// `12 ok, 2 running`.
pub(super) fn states(batch: &BatchSummary) -> String {
    Vec::from_iter(batch.states.iter().map(|(state, jobs)| format!("{jobs} {state}"))).join(", ")
}
