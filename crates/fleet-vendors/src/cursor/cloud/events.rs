//! Reads a run's server-sent events, over as many connections as that takes.

use std::mem;

use fleet_core::{Tool, ToolStatus, adapter::Progress};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Run, Status};
use crate::{
    cursor::stream::{detail, tool_kind},
    process::{Lines, MAX_LINE_BYTES, Split},
};

#[derive(Default)]
struct Event {
    id: Option<String>,
    name: String,
    data: String,
}

#[derive(Deserialize)]
struct Words {
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    call_id: String,
    name: String,
    status: String,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

pub(super) struct Events {
    lines: Lines,
    /// The event whose lines are arriving. It counts only once a blank line ends it.
    open: Event,
    /// The id of the last whole event, from which a new connection goes on.
    pub(super) last_id: String,
    /// The text since the last tool call.
    pub(super) message: String,
    /// The run, once the stream has said that it is over.
    pub(super) ended: Option<Run>,
}

impl Events {
    pub(super) fn new() -> Self {
        let (open, last_id, message) = Default::default();
        Self { lines: lines(), open, last_id, message, ended: None }
    }

    /// Forgets whatever a connection left unfinished.
    pub(super) fn disconnected(&mut self) {
        (self.lines, self.open) = (lines(), Event::default());
    }

    pub(super) fn feed(&mut self, chunk: &[u8]) -> Vec<Progress> {
        self.lines.space().extend_from_slice(chunk);
        let mut progress = Vec::new();
        while let Some(split) = self.lines.advance() {
            let Split::Line(line) = split else { continue };
            let line = String::from_utf8_lossy(self.lines.get(line)).into_owned();
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                _ if line.is_empty() => {
                    let event = mem::take(&mut self.open);
                    progress.push(self.translate(&event).unwrap_or(Progress::Alive));
                    self.last_id = event.id.unwrap_or_else(|| mem::take(&mut self.last_id));
                }
                "id" => self.open.id = Some(value.to_owned()),
                "event" => self.open.name = value.to_owned(),
                "data" if self.open.data.len() < MAX_LINE_BYTES => {
                    self.open.data.extend([value, "\n"])
                }
                _ => {}
            }
        }
        progress
    }

    fn translate(&mut self, event: &Event) -> Option<Progress> {
        let words = || serde_json::from_str::<Words>(&event.data).ok().map(|words| words.text);
        match event.name.as_str() {
            "thinking" => words().map(Progress::Thinking),
            "assistant" => {
                let text = words()?;
                if self.message.len() < MAX_LINE_BYTES {
                    self.message.push_str(&text);
                }
                Some(Progress::Text(text))
            }
            "tool_call" => {
                let Call { call_id: id, name, status, args } =
                    serde_json::from_str(&event.data).ok()?;
                let status = match status.as_str() {
                    "running" => ToolStatus::Started,
                    "completed" => ToolStatus::Done,
                    _ => ToolStatus::Failed,
                };
                self.message.clear();
                Some(Progress::Tool(Tool {
                    id,
                    kind: tool_kind(&name),
                    name,
                    status,
                    detail: detail(args),
                }))
            }
            "result" => {
                let run: Run = serde_json::from_str(&event.data).ok()?;
                self.ended = Some(run).filter(|run| run.status != Status::Going);
                None
            }
            _ => None,
        }
    }
}

fn lines() -> Lines {
    let mut lines = Lines::new(MAX_LINE_BYTES);
    lines.keep_blanks();
    lines
}
