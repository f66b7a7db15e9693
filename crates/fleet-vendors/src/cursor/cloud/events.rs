//! Reads a run's server-sent events, over as many connections as that takes.

use std::{collections::BTreeMap, mem};

use fleet_core::{Tool, ToolStatus, adapter::Progress};
use fleet_process::{Lines, MAX_LINE_BYTES, Split};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::api::{Run, Status};
use crate::cursor::stream::{detail, is_refusal, parse, tool_kind};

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
    result: Option<&'a RawValue>,
}

impl Call<'_> {
    /// A call that failed is `completed` too, and only its result tells. One that is still
    /// running can have an error in its result, and go on to succeed.
    fn status(&self) -> ToolStatus {
        let result: BTreeMap<String, IgnoredAny> = parse(self.result).unwrap_or_default();
        match self.status.as_str() {
            "running" => ToolStatus::Started,
            "completed" if result.keys().any(|key| is_refusal(key)) => ToolStatus::Refused,
            "completed" if !result.contains_key("error") && !result.contains_key("failure") => {
                ToolStatus::Done
            }
            _ => ToolStatus::Failed,
        }
    }
}

#[derive(Deserialize)]
struct Update {
    #[serde(rename = "type")]
    kind: String,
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
    /// Whether the agent has said anything or called any tool.
    pub(super) saw_work: bool,
    /// Whether the stream has carried the agent's turn to its end.
    pub(super) turn_ended: bool,
    /// Whether the last event was a heartbeat.
    is_idle: bool,
}

impl Events {
    pub(super) fn new() -> Self {
        Self {
            lines: lines(),
            open: Event::default(),
            last_id: String::new(),
            message: String::new(),
            ended: None,
            saw_work: false,
            turn_ended: false,
            is_idle: false,
        }
    }

    /// Whether the stream has gone quiet after what may be the agent's last words.
    pub(super) fn may_be_over(&self) -> bool {
        self.is_idle && (self.turn_ended || !self.message.is_empty())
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
        self.is_idle = event.name == "heartbeat";
        match event.name.as_str() {
            "thinking" => words().map(Progress::Thinking),
            "assistant" => {
                let text = words()?;
                self.saw_work |= !text.trim().is_empty();
                if self.message.len() < MAX_LINE_BYTES {
                    self.message.push_str(&text);
                }
                Some(Progress::Text(text))
            }
            "tool_call" => {
                self.saw_work = true;
                self.message.clear();
                let call: Call = serde_json::from_str(&event.data).ok()?;
                let (kind, status) = (tool_kind(&call.name), call.status());
                let detail = detail(kind, call.args);
                Some(Progress::Tool(Tool {
                    id: call.call_id,
                    name: call.name,
                    kind,
                    status,
                    detail,
                }))
            }
            "interaction_update" => {
                let update: Update = serde_json::from_str(&event.data).ok()?;
                self.turn_ended |= update.kind == "turn-ended";
                None
            }
            "result" => {
                let run: Run = serde_json::from_str(&event.data).ok()?;
                if run.status != Status::Going {
                    self.turn_ended = true;
                    self.ended = Some(run);
                }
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
