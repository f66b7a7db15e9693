//! A line for each batch that is running or has work left.

use fleet::{BatchSummary, report::BatchState};
use ratatui::{style::Stylize, text::Line};

use crate::{
    commands::batches::{name, states},
    output::one_line,
};

/// The most batches that are looked at.
pub(super) const LISTED: usize = 6;
const BAR: usize = 12;

/// The latest batch is shown even once it is finished, so that its end can be seen.
pub(super) fn lines(batches: &[BatchSummary], most: usize) -> Vec<Line<'static>> {
    let is_shown = |(place, batch): &(usize, &BatchSummary)| {
        *place == 0 || batch.state != BatchState::Finished
    };
    batches.iter().enumerate().filter(is_shown).take(most).map(|(_, batch)| line(batch)).collect()
}

fn line(batch: &BatchSummary) -> Line<'static> {
    let label = if batch.name.is_some() || batch.file.is_some() {
        name(batch)
    } else {
        batch.batch.clone()
    };
    let filled = (batch.done * BAR).checked_div(batch.jobs).unwrap_or(0);
    let mut line = Line::from(vec![
        format!("{label} ").bold(),
        "━".repeat(filled).cyan(),
        "─".repeat(BAR - filled).dim(),
        format!(" {}/{}", batch.done, batch.jobs).into(),
    ]);
    if batch.state != BatchState::Running {
        line.push_span(format!(" {}", batch.state.as_str()).yellow());
    }
    if batch.checks_passed + batch.checks_failed > 0 {
        line.push_span(format!(
            "  checks: {} passed, {} failed",
            batch.checks_passed, batch.checks_failed
        ));
    }
    line.push_span(format!("  {}", states(batch)).dim());
    if let (BatchState::Running, Some(cause)) = (batch.state, &batch.waits_for) {
        line.push_span(format!("  waits: {}", one_line(cause)).yellow());
    }
    line
}
