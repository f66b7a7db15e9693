//! The report as Markdown. Whatever fleet did not write is in a code span or a fenced block.

use std::borrow::Borrow;

use fleet::{
    Report,
    internal::text,
    report::{Group, Row},
};

use super::{advice, words};
use crate::output::{one_line, safe};

/// The rows that a list shows. `--json` has them all.
const MOST_ROWS: usize = 50;
const MOST_CASES: usize = 10;
const MOST_ROWS_IN_CASE: usize = 20;

pub(crate) fn markdown(report: &Report) -> String {
    let mut blocks = vec![
        format!("# Report on {}", code(words::title(report))),
        format!("**{}.** {}", words::headline(report), words::period(report)),
    ];
    let merge_error = report.merge.as_ref().and_then(|merge| merge.error.as_ref());
    if !report.needs_you.is_empty() || merge_error.is_some() {
        blocks.push("## Needs you".to_owned());
    }
    if let Some(error) = merge_error {
        blocks.push("### The merge ended early".to_owned());
        blocks.push(fenced("text", &error.message));
        blocks.push(fenced("sh", &advice::merge(report)));
    }
    for group in &report.needs_you {
        blocks.extend(group_blocks(report, group));
    }
    if !report.landed.is_empty()
        && let Some(merge) = &report.merge
    {
        let branch = code(&merge.branch);
        let fate = words::fate_of_branch(merge);
        blocks.push(format!("## Landed on {branch}{fate} ({})", report.landed.len()));
        blocks.push(list(&report.landed, work_line));
    }
    let (work, answers) = words::work_and_answers(report);
    if !work.is_empty() {
        blocks.push(format!("## To merge ({})", work.len()));
        blocks.push(list(&work, work_line));
        blocks.push(fenced("sh", &advice::merge(report)));
    }
    if !answers.is_empty() {
        blocks.push(format!("## Done ({})", answers.len()));
        blocks.push(list(&answers, answer_line));
    }
    if !report.unchanged.is_empty() {
        blocks.push(format!("## Changed nothing ({})", report.unchanged.len()));
        blocks.push(list(&report.unchanged, answer_line));
    }
    if !report.pending.is_empty() {
        blocks.push(format!("## Still to end ({})", report.pending.len()));
        blocks.push(list(&report.pending, |row| format!("{}: {}", code(&row.name), row.state)));
    }
    if !report.models.is_empty() {
        blocks.push("## Pass rates".to_owned());
        blocks.extend(words::waste(report));
        blocks.push(table(&words::MODEL_COLUMNS, report.models.iter().map(words::model_cells)));
    }
    if !report.accounts.is_empty() {
        blocks.push("## Quota and money".to_owned());
        let rows = report.accounts.iter().map(words::account_cells);
        blocks.push(table(&words::ACCOUNT_COLUMNS, rows));
    }
    blocks.join("\n\n")
}

fn group_blocks(report: &Report, group: &Group) -> Vec<String> {
    let title = format!("### {} ({})", advice::title(group), group.rows.len());
    let mut blocks = vec![title, advice::sentence(report, group)];
    let cases = words::cases(group);
    for case in cases.iter().take(MOST_CASES) {
        let shown = &case.rows[..case.rows.len().min(MOST_ROWS_IN_CASE)];
        let lines = shown.iter().map(|row| format!("- {} (job {})", code(&row.name), row.job));
        let lines = lines.chain(more(case.rows.len() - shown.len()));
        blocks.push(Vec::from_iter(lines).join("\n"));
        if !case.text.is_empty() {
            blocks.push(fenced("text", &case.text));
        }
        if advice::is_for_each_row(group) {
            blocks.push(fenced("sh", &advice::command(report, group, shown)));
        }
    }
    blocks.extend(more(cases.iter().skip(MOST_CASES).map(|case| case.rows.len()).sum()));
    if !advice::is_for_each_row(group) {
        blocks.push(fenced("sh", &advice::command(report, group, &group.rows)));
    }
    blocks
}

fn list(rows: &[impl Borrow<Row>], line: fn(&Row) -> String) -> String {
    let lines = rows.iter().take(MOST_ROWS).map(|row| format!("- {}", line(row.borrow())));
    Vec::from_iter(lines.chain(more(rows.len().saturating_sub(MOST_ROWS)))).join("\n")
}

fn more(rows: usize) -> Option<String> {
    (rows > 0).then(|| format!("- and {rows} more, which `--json` lists"))
}

fn work_line(row: &Row) -> String {
    let place = match &row.commit {
        Some(commit) => words::short_commit(commit).to_owned(),
        None => format!("job {}", row.job),
    };
    let facts = [place].into_iter().chain(words::effort(row));
    format!("{} ({})", code(&row.name), Vec::from_iter(facts).join(", "))
}

fn answer_line(row: &Row) -> String {
    match row.evidence.as_str() {
        "" => work_line(row),
        said => format!("{}: {}", work_line(row), code(&text::clip(said, 160))),
    }
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut lines = vec![Vec::from_iter(header.iter().map(|name| name.to_string()))];
    lines.extend(rows.map(|row| Vec::from_iter(row.iter().map(|text| cell(text)))));
    // Padded, since it is as often read in a terminal as rendered.
    let width = |column: usize| {
        lines.iter().map(|line| console::measure_text_width(&line[column])).max().unwrap_or(0)
    };
    let widths = Vec::from_iter((0..header.len()).map(width));
    lines.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let pad = |(cell, width): (&String, &usize)| {
        console::pad_str(cell, *width, console::Alignment::Left, None).into_owned()
    };
    let line = |cells: &Vec<String>| {
        format!("| {} |", Vec::from_iter(cells.iter().zip(&widths).map(pad)).join(" | "))
    };
    Vec::from_iter(lines.iter().map(line)).join("\n")
}

fn cell(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " .,%$()-".contains(c);
    // A bar ends a cell even inside a code span.
    if text.chars().all(is_plain) { text.to_owned() } else { code(&text.replace('|', "¦")) }
}

fn code(text: &str) -> String {
    let text = one_line(text);
    let fence = "`".repeat(longest_run_of_backticks(&text) + 1);
    let space = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

fn fenced(language: &str, text: &str) -> String {
    let text = safe(text);
    let fence = "`".repeat(longest_run_of_backticks(&text).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

fn longest_run_of_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
