//! What the Markdown and the web page both say. It is all plain text, for each of them to escape.

use std::collections::HashMap;

use fleet::{
    Report,
    internal::{
        text,
        time::{approximate, between},
    },
    report::{AccountUse, BatchState, Group, MergeSummary, ModelRates, Row},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::output::{dollars, first_try, tokens};

pub(super) const MODEL_COLUMNS: [&str; 5] =
    ["Model", "Jobs", "Passed first time", "With repairs", "Escalated to it, and passed"];
pub(super) const ACCOUNT_COLUMNS: [&str; 6] =
    ["Account", "Attempts", "Tokens", "Quota used", "Billed", "Covered by a plan"];
const UNKNOWN: &str = "unknown";

pub(super) fn title(report: &Report) -> &str {
    report.name.as_deref().unwrap_or(&report.batch)
}

/// How many rows each part of the report has, and what they are called.
pub(super) fn counts(report: &Report) -> [(usize, &'static str); 5] {
    let needy = report.needs_you.iter().map(|group| group.rows.len()).sum();
    [
        (needy, if needy == 1 { "needs you" } else { "need you" }),
        (report.landed.len(), "landed"),
        (report.done.len(), if report.done.iter().all(has_work) { "to merge" } else { "done" }),
        (report.unchanged.len(), "changed nothing"),
        (report.pending.len(), "still to end"),
    ]
}

fn has_work(row: &Row) -> bool {
    row.branch.is_some() && row.base.is_some()
}

/// The rows that are done: those with work to merge, and those that are only answers.
pub(super) fn work_and_answers(report: &Report) -> (Vec<&Row>, Vec<&Row>) {
    report.done.iter().partition(|row| has_work(row))
}

/// What follows the name of a merge's branch.
pub(super) fn fate_of_branch(merge: &MergeSummary) -> &'static str {
    match merge.check {
        _ if merge.is_deleted => ", which has since been deleted",
        None => ", which was not checked as a whole",
        Some(_) => "",
    }
}

/// `40 jobs: 3 need you, 36 landed, 1 changed nothing`.
pub(super) fn headline(report: &Report) -> String {
    let counts = counts(report).into_iter().filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}")));
    let mut headline = format!("{}, of {}", parts.join(", "), text::count(report.jobs, "job"));
    if report.merge.as_ref().is_some_and(|merge| merge.error.is_some()) {
        headline += "; the merge ended early";
    }
    if report.deadline.as_ref().is_some_and(|deadline| deadline.missed) {
        headline += "; the deadline was missed";
    }
    headline
}

/// When the batch ran, and whether it is over.
pub(super) fn period(report: &Report) -> String {
    let mut words = format!("Batch {} began {}", report.batch, moment(report.started_at));
    if report.state != BatchState::Running
        && let Some(end) = report.ended_at
    {
        let took = approximate(between(report.started_at, end));
        words += &format!(", and its last job ended {took} later");
    }
    words += match report.state {
        BatchState::Running => ". It is still running.",
        BatchState::Unfinished => ". It is unfinished.",
        BatchState::Paused => ". It is paused.",
        _ => ".",
    };
    if let Some(deadline) = &report.deadline {
        words += &format!(" It was wanted by {}", moment(deadline.at));
        if deadline.missed {
            words += &format!(", and had {} left then", text::count(deadline.late, "job"));
        }
        words += ".";
    }
    for job in &report.unsent {
        words += &format!(
            " A message is unsent; `{} resume {job}` sends it.",
            super::advice::program(report)
        );
    }
    if report.simulated {
        words += " This is a simulation: the accounts and their work are made up.";
    }
    words
}

pub(super) fn moment(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%a %b %-d at %H:%M %Z").to_string()
}

/// Rows that went wrong in the same words.
pub(super) struct Case<'a> {
    pub(super) rows: Vec<&'a Row>,
    /// The failure's message and its evidence, with neither repeating the other.
    pub(super) text: String,
}

pub(super) fn cases(group: &Group) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    let mut places = HashMap::new();
    for row in &group.rows {
        let place = *places.entry((&row.message, &row.evidence)).or_insert(cases.len());
        if place == cases.len() {
            cases.push(Case { rows: Vec::new(), text: case_text(row) });
        }
        cases[place].rows.push(row);
    }
    cases
}

fn case_text(row: &Row) -> String {
    let message = row.message.as_deref().unwrap_or_default();
    let evidence = row.evidence.as_str();
    let mut text = match (message.contains(evidence), evidence.contains(message)) {
        (true, _) => message.to_owned(),
        (_, true) => evidence.to_owned(),
        _ => format!("{message}\n\n{evidence}"),
    };
    if let Some(at) = row.retry_at {
        text += &format!("\n\nIt can be tried again from {}.", moment(at));
    }
    text
}

/// What it took to get a row where it is, if that was more than one turn.
pub(super) fn effort(row: &Row) -> Vec<String> {
    let repairs = (row.repairs > 0).then(|| text::count(row.repairs, "repair"));
    repairs.into_iter().chain(row.escalated.then(|| "escalated".to_owned())).collect()
}

pub(super) fn short_commit(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}

/// The cells under [`MODEL_COLUMNS`].
pub(super) fn model_cells(rates: &ModelRates) -> Vec<String> {
    vec![
        rates.model.clone().unwrap_or_else(|| UNKNOWN.to_owned()),
        (rates.tried + rates.escalated).to_string(),
        rate(rates.passed_first_time, rates.tried),
        rate(rates.passed_first_time + rates.passed_after_repair, rates.tried),
        rate(rates.passed_escalated, rates.escalated),
    ]
}

/// What to say beside the pass rates, if escalating costs more than starting high would.
pub(super) fn waste(report: &Report) -> Option<String> {
    Some(format!("The first try {}.", first_try::describe(&report.wasted_first_try?)))
}

fn rate(passed: usize, of: usize) -> String {
    // Rounded down, so that only all of them is 100%.
    match (100 * passed).checked_div(of) {
        Some(percent) => format!("{passed} of {of} ({percent}%)"),
        None => "-".to_owned(),
    }
}

/// The cells under [`ACCOUNT_COLUMNS`].
pub(super) fn account_cells(used: &AccountUse) -> Vec<String> {
    let windows = used.windows.iter().map(|window| match window.used_percent {
        Some(percent) => format!("{percent:.0}% of {}", window.label),
        None => format!("{} {UNKNOWN}", window.label),
    });
    let quota = if used.windows.is_empty() {
        UNKNOWN.to_owned()
    } else {
        Vec::from_iter(windows).join(", ")
    };
    let money = |usd: Option<f64>| match usd {
        Some(usd) => at_least(dollars(usd), used.unpriced),
        None if used.unpriced > 0 => UNKNOWN.to_owned(),
        None => dollars(0.0),
    };
    let total = used.usage.map(|usage| tokens(usage.weighted(Some(1.0)) as u64));
    vec![
        used.account.clone(),
        used.attempts.len().to_string(),
        total.map_or(UNKNOWN.to_owned(), |total| at_least(total, used.uncounted)),
        quota,
        money(used.billed_usd),
        money(used.covered_usd),
    ]
}

fn at_least(amount: String, unknown_parts: usize) -> String {
    if unknown_parts > 0 { format!("at least {amount}") } else { amount }
}
