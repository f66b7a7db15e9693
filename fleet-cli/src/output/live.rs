//! Shows a job's events to a person as they happen.

use std::io::IsTerminal;

use anyhow::Result;
use fleet::{Event, Outcome, Status, ToolStatus, text};

use super::{Stdout, dollars, error, note, one_line, progress, tokens, took};

/// How much of the streamed text is remembered, to tell whether it ended with the answer.
const REMEMBERED: usize = 256;

pub(crate) struct Live {
    stdout: Stdout,
    /// Whether text is shown as it comes, and not only the answer at the end.
    streams: bool,
    /// Whether accounts and tools are shown.
    narrates: bool,
    streamed: String,
    mid_line: bool,
    noted: Vec<String>,
}

impl Live {
    /// For a job being run: a pipe gets only the answer, and a terminal the whole story.
    pub(crate) fn of_run(has_schema: bool) -> Self {
        Self::new(std::io::stdout().is_terminal() && !has_schema, std::io::stderr().is_terminal())
    }

    /// For a job's log, which is the whole story wherever it goes.
    pub(crate) fn of_log() -> Self {
        Self::new(true, true)
    }

    fn new(streams: bool, narrates: bool) -> Self {
        Self {
            stdout: Stdout::default(),
            streams,
            narrates,
            streamed: String::new(),
            mid_line: false,
            noted: Vec::new(),
        }
    }

    pub(crate) fn show(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Text { text } if self.streams => {
                self.mid_line = !text.ends_with('\n');
                self.streamed =
                    text::tail(&format!("{}{text}", self.streamed), 2 * REMEMBERED).to_owned();
                self.stdout.text(text)?;
                self.stdout.flush()?;
            }
            Event::Started { account, model, .. } => {
                let model = model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
                self.narrate(format!("● {account}{model}"))?;
            }
            Event::Tool(tool) if tool.status != ToolStatus::Done => {
                let detail = text::clip(&one_line(tool.detail.as_deref().unwrap_or_default()), 120);
                let status = if tool.status == ToolStatus::Started {
                    String::new()
                } else {
                    format!(" [{}]", tool.status)
                };
                self.narrate(format!("  › {} {detail}{status}", one_line(&tool.name)))?;
            }
            Event::Note { text } => {
                self.end_line()?;
                note(text);
                self.noted.push(text.clone());
            }
            Event::Done { outcome } => self.conclude(outcome)?,
            _ => {}
        }
        Ok(())
    }

    fn narrate(&mut self, line: String) -> Result<()> {
        if self.narrates {
            self.end_line()?;
            progress(line);
        }
        Ok(())
    }

    pub(crate) fn end_line(&mut self) -> Result<()> {
        if std::mem::take(&mut self.mid_line) { self.stdout.line("") } else { Ok(()) }
    }

    fn conclude(&mut self, outcome: &Outcome) -> Result<()> {
        self.end_line()?;
        let shown = self.streamed.trim_end().ends_with(text::tail(outcome.text.trim(), REMEMBERED));
        match &outcome.data {
            Some(data) => self.stdout.json(data)?,
            // What a failed job had said is no answer, and a script must not take it for one.
            None if shown
                || outcome.status == Status::Failed
                || outcome.status == Status::Waiting => {}
            None => self.stdout.line(outcome.text.strip_suffix('\n').unwrap_or(&outcome.text))?,
        }
        outcome.notes.iter().filter(|text| !self.noted.contains(text)).for_each(note);
        if let Some(branch) = &outcome.branch {
            note(format!("the changes are on the branch {branch}"));
        }
        if let Some(files) = outcome.changed.as_ref().filter(|files| !files.is_empty()) {
            self.narrate(format!("changed: {}", text::clip(&files.join(", "), 400)))?;
        }
        self.narrate(footer(outcome))?;
        if let Some(failure) = &outcome.error {
            error(format!("{} ({}): {failure}", outcome.status, failure.kind));
            if let Some(advice) = next_step(outcome) {
                note(advice);
            }
        }
        Ok(())
    }
}

fn footer(outcome: &Outcome) -> String {
    let usage = outcome.usage.map(|usage| {
        let sent = usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        format!("{} tokens in, {} out", tokens(sent), tokens(usage.output))
    });
    let cost = outcome.cost.map(|cost| {
        format!("{} {}", dollars(cost.usd), if cost.billed { "billed" } else { "at list price" })
    });
    let parts =
        [Some(format!("job {}", outcome.job)), Some(took(outcome.duration_ms)), usage, cost];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn next_step(outcome: &Outcome) -> Option<String> {
    let job = &outcome.job;
    match (outcome.status, outcome.error.as_ref()?.retry_at) {
        (Status::Waiting, Some(at)) => Some(format!(
            "the earliest reset is at {}; `fleet resume {job}` runs the job then, and --wait waits for it",
            super::when(at)
        )),
        (Status::Waiting | Status::Stopped | Status::Incomplete, _) => {
            Some(format!("`fleet resume {job}` continues it"))
        }
        _ => None,
    }
}
