//! `fleet report`.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use fleet::{Fleet, Report};

use crate::{
    context::Context,
    exit::{Exit, usage},
    output::{self, Stdout, report},
};

/// Say what became of a batch, starting with what needs you
///
/// It prints Markdown. It only reads, so it can be asked for while the batch runs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet report logging
  fleet report logging --html report.html
  fleet report logging --json | jq -r '.needs_you[].command'")]
pub(crate) struct Args {
    /// The batch's name or id, or the start of its id
    batch: String,
    #[command(flatten)]
    form: ReportForm,
}

/// How a report is given.
#[derive(clap::Args)]
pub struct ReportForm {
    /// Print it as JSON, with every row
    #[arg(long)]
    json: bool,
    /// Write it as one web page, with a timeline and the diffs; `-` means stdout
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
}

impl Args {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        if context.forgets() {
            return Err(usage(
                "a simulation is thrown away when its command ends; set FLEET_SIMULATION_DIR to a new folder for both commands",
            ));
        }
        let show =
            async |fleet: &Fleet| self.form.show(fleet, fleet.report(&self.batch).await?).await;
        context.with_fleet(show).await
    }
}

impl ReportForm {
    /// Prints or writes a `report`, with the diffs that `fleet` has for it.
    pub async fn show(&self, fleet: &Fleet, report: Report) -> Result<Exit> {
        let text = match self.html.as_deref() {
            Some(path) => {
                let diffs = fleet.diffs(&report::rows_on_page(&report), report::DIFF_BYTES).await?;
                let page = report::html(&report, &diffs);
                if path != Path::new("-") {
                    return write(path, &page).map(|()| Exit::Ok);
                }
                page
            }
            None if self.json => report::json(report)?,
            None => report::markdown(&report),
        };
        Stdout::default().line(text.trim_end()).map(|()| Exit::Ok)
    }
}

fn write(path: &Path, page: &str) -> Result<()> {
    let cannot = format!("cannot write {}", path.display());
    let mut file = File::create(path).map_err(|error| usage(format!("{cannot}: {error}")))?;
    file.write_all(page.as_bytes()).context(cannot)?;
    output::note(format!("wrote {}", path.display()));
    Ok(())
}
