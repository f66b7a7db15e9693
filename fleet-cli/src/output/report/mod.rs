//! A batch's report as Markdown, as JSON and as a web page.

mod advice;
mod escape;
mod html;
mod markdown;
mod timeline;
mod words;

use anyhow::Result;
use fleet::{Report, report::Group};
pub(crate) use html::{DIFF_BYTES, html, rows_on_page};
pub(crate) use markdown::markdown;
use serde::Serialize;

/// The library's report, with this front end's words added.
#[derive(Serialize)]
struct Worded {
    summary: String,
    needs_you: Vec<WordedGroup>,
    #[serde(flatten)]
    rest: Report,
}

#[derive(Serialize)]
struct WordedGroup {
    title: String,
    advice: String,
    command: String,
    #[serde(flatten)]
    group: Group,
}

pub(crate) fn json(mut report: Report) -> Result<String> {
    let summary = format!("{}: {}", words::title(&report), words::headline(&report));
    let mut needs_you = Vec::new();
    for group in std::mem::take(&mut report.needs_you) {
        needs_you.push(WordedGroup {
            title: advice::title(&group),
            advice: advice::sentence(&report, &group),
            command: advice::command(&report, &group, &group.rows[..1]),
            group,
        });
    }
    Ok(serde_json::to_string(&Worded { summary, needs_you, rest: report })?)
}
