//! Shows a job's events to a person as they happen.

use std::{io::IsTerminal, time::Duration};

use anyhow::Result;
use console::style;
use fleet::{Event, Outcome, Status, ToolStatus, internal::text};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Stdout, dollars, error, is_quiet, needed_access, note, one_line, progress, set_bar, tokens,
    took,
};

/// How much of the streamed text is remembered, to tell whether it ended with the answer.
const REMEMBERED: usize = 256;

/// A job being run. A pipe gets only the answer, and a terminal the whole story.
pub(crate) struct Live {
    story: Story,
    /// Whether text is shown as it comes, and not only the answer at the end.
    streams: bool,
    /// Whether accounts and tools are shown.
    narrates: bool,
    spinner: Option<Spinner>,
    noted: Vec<String>,
}

impl Live {
    /// With `answer_only`, not even a terminal gets the agent's text before the end.
    pub(crate) fn new(answer_only: bool) -> Self {
        Self {
            story: Story::default(),
            streams: std::io::stdout().is_terminal() && !answer_only,
            narrates: std::io::stderr().is_terminal() && !is_quiet(),
            spinner: None,
            noted: Vec::new(),
        }
    }

    /// Shows that fleet is alive, and what it waits for, until there is something else to show.
    pub(crate) fn waiting(&mut self, what: &'static str) {
        if self.narrates && !self.story.mid_line {
            self.spinner.get_or_insert_with(Spinner::start).0.set_message(what);
        }
    }

    pub(crate) fn show(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Text { text } if self.streams => {
                self.spinner = None;
                self.story.say(text)?;
            }
            Event::Note { text } => {
                self.story.end_line()?;
                note(text);
                self.noted.push(text.clone());
            }
            Event::Done { outcome } => self.conclude(outcome)?,
            Event::Thinking { .. } => self.waiting("thinking"),
            Event::Started { .. } | Event::Tool(_) => {
                aside(event).map_or(Ok(()), |line| self.narrate(line))?;
                self.waiting("working");
            }
            _ => {}
        }
        Ok(())
    }

    fn narrate(&mut self, line: String) -> Result<()> {
        if self.narrates {
            self.story.end_line()?;
            progress(line);
        }
        Ok(())
    }

    fn conclude(&mut self, outcome: &Outcome) -> Result<()> {
        self.spinner = None;
        self.story.answer(outcome)?;
        outcome.notes.iter().filter(|text| !self.noted.contains(text)).for_each(note);
        if let Some(branch) = &outcome.branch
            && !outcome.uncommitted
        {
            note(format!("the changes are on the branch {branch}"));
        }
        if let Some(files) = outcome.changed.as_ref().filter(|files| !files.is_empty()) {
            self.narrate(format!("changed: {}", text::clip(&files.join(", "), 400)))?;
        }
        self.narrate(format!("job {} · {}", outcome.job, expense(outcome)))?;
        if let Some(failure) = &outcome.error {
            if let Some(check) = outcome.check.as_ref().filter(|check| check.passed != Some(true)) {
                check.output.lines().for_each(|line| progress(format!("  {}", one_line(line))));
            }
            error(cause(outcome, failure));
            note(next_step(outcome, failure));
        }
        Ok(())
    }
}

/// An agent's text on stdout.
#[derive(Default)]
pub(crate) struct Story {
    stdout: Stdout,
    /// The end of what has been said.
    said: String,
    mid_line: bool,
}

impl Story {
    /// Prints any event of a log, all of which belongs on stdout.
    pub(crate) fn tell(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Text { text } => self.say(text)?,
            Event::Done { outcome } => self.answer(outcome)?,
            _ => {}
        }
        let Some(line) = aside(event) else { return Ok(()) };
        self.end_line()?;
        self.stdout.styled(style(line).dim())
    }

    pub(crate) fn end_line(&mut self) -> Result<()> {
        if std::mem::take(&mut self.mid_line) { self.stdout.line("") } else { Ok(()) }
    }

    fn say(&mut self, text: &str) -> Result<()> {
        self.mid_line = !text.ends_with('\n');
        self.said.push_str(text);
        self.said = text::tail(&self.said, 2 * REMEMBERED).to_owned();
        self.stdout.text(text)?;
        self.stdout.flush()
    }

    /// Prints the answer, unless it has just been said.
    fn answer(&mut self, outcome: &Outcome) -> Result<()> {
        self.end_line()?;
        let shown = self.said.trim_end().ends_with(text::tail(outcome.text.trim(), REMEMBERED));
        if shown && outcome.data.is_none() { Ok(()) } else { self.stdout.answer(outcome) }
    }
}

/// A line on stderr that goes when this is dropped.
struct Spinner(ProgressBar);

impl Spinner {
    fn start() -> Self {
        let look = ProgressStyle::with_template("{spinner:.cyan} {msg:.dim} {elapsed:.dim}");
        let bar = ProgressBar::new_spinner().with_style(look.expect("a valid template"));
        bar.enable_steady_tick(Duration::from_millis(150));
        set_bar(Some(bar.clone()));
        Self(bar)
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        set_bar(None);
        self.0.finish_and_clear();
    }
}

/// One safe line about an event that is not the agent's own text, if it is worth one.
pub(crate) fn aside(event: &Event) -> Option<String> {
    Some(match event {
        Event::Started { account, model: Some(model), .. } => {
            one_line(&format!("● {account} ({model})"))
        }
        Event::Started { account, .. } => format!("● {}", one_line(account)),
        Event::Tool(tool) if tool.status != ToolStatus::Done => {
            let detail = text::clip(tool.detail.as_deref().unwrap_or_default(), 120);
            let status = (tool.status != ToolStatus::Started).then(|| format!("[{}]", tool.status));
            let call = format!("{} {detail} {}", tool.name, status.unwrap_or_default());
            format!("  › {}", one_line(&call))
        }
        Event::Note { text } => format!("! {}", one_line(text)),
        Event::Done { outcome } => match &outcome.error {
            None => format!("✓ ok · {}", expense(outcome)),
            Some(failure) => format!("✗ {}", one_line(&cause(outcome, failure))),
        },
        _ => return None,
    })
}

fn expense(outcome: &Outcome) -> String {
    let usage = outcome.usage.map(|usage| {
        let sent = usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        format!("{} tokens in, {} out", tokens(sent), tokens(usage.output))
    });
    let cost = outcome.cost.map(|cost| {
        format!("{} {}", dollars(cost.usd), if cost.billed { "billed" } else { "at list price" })
    });
    let parts = [Some(took(outcome.duration_ms)), usage, cost];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn cause(outcome: &Outcome, failure: &fleet::Failure) -> String {
    match outcome.status {
        Status::Stopped => failure.to_string(),
        Status::Skipped => format!("skipped: {failure}"),
        status => format!("{status} ({}): {failure}", failure.kind),
    }
}

fn next_step(outcome: &Outcome, failure: &fleet::Failure) -> String {
    let job = &outcome.job;
    match (outcome.status, failure.retry_at) {
        _ if failure.is_of_setup() => {
            format!("or `fleet resume {job} --setup COMMAND` continues it")
        }
        _ if failure.is_of_check_itself() => {
            format!("or `fleet resume {job} --check COMMAND` continues it")
        }
        (Status::Waiting, _) if failure.awaits_reading => {
            format!("`fleet resume {job}` runs the job once the quota can be read")
        }
        (Status::Waiting, Some(at)) => format!(
            "the earliest reset is at {}; `fleet resume {job}` runs the job then, and --wait waits for it",
            super::when(at)
        ),
        _ if failure.kind == fleet::FailureKind::Question => {
            format!("`fleet resume {job} ANSWER` goes on")
        }
        (Status::Skipped, _) => "its batch, run again, starts it once that job is ok".to_owned(),
        (Status::Failed, _) => format!("`fleet show {job}` and `fleet logs {job}` tell more"),
        _ => match needed_access(failure) {
            Some(access) => format!("`fleet resume {job} --access {access}` continues it"),
            None => format!("`fleet resume {job}` continues it"),
        },
    }
}
