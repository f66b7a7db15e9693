//! Reads `stream-json` output a line at a time, and reports each thing that the agent said once.
//!
//! With partial output, Cursor sends a segment of text as deltas and then again whole. The final
//! `result` repeats every segment, and has the last word.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    mem,
};

use fleet_core::{
    Tool, ToolKind, ToolStatus, Usage,
    adapter::{Conversation, Progress},
    text,
};
use fleet_process::MAX_LINE_BYTES;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::errors;
use crate::turn::question::Question;

const LONGEST_DETAIL: usize = 2000;

/// How a stream ended.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamEnd {
    /// With a result. The text is the answer, where it is not what was streamed.
    Answered(Option<String>),
    /// With an error, in Cursor's words.
    Failed(String),
}

/// The state of one run's output.
#[derive(Default)]
pub(super) struct Stream {
    progress: Vec<Progress>,
    /// All the text so far, or its end once that is more than a `result` line could repeat.
    said: String,
    said_too_much: bool,
    /// Where in `said` the open segment starts, and where the one before it did.
    segment: usize,
    last_segment: usize,
    streams_deltas: bool,
    /// A delta that equals the open segment. It is a repeat if a retry or a query comes next.
    held: Option<String>,
    details: HashMap<String, Option<String>>,
    session: Option<String>,
    saw_event: bool,
    /// The lines that were no events.
    plain: String,
    /// What the agent has asked. The CLI would skip it, and have the agent guess.
    pub(super) question: Option<Question>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    subtype: Option<String>,
    session_id: Option<&'a RawValue>,
    timestamp_ms: Option<&'a RawValue>,
    model_call_id: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(default)]
    text: Value,
    call_id: Option<String>,
    tool_call: Option<&'a RawValue>,
    query: Option<&'a RawValue>,
    is_resume: Option<bool>,
    is_error: Option<bool>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}

#[derive(Default, Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    args: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
}

/// Tokens, as the CLI and the cloud service both count them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    #[serde(default)]
    cache_read_tokens: u64,
    #[serde(default)]
    cache_write_tokens: u64,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        Self {
            input: tokens.input_tokens,
            output: tokens.output_tokens,
            cache_read: tokens.cache_read_tokens,
            cache_write: tokens.cache_write_tokens,
        }
    }
}

impl Stream {
    /// Takes the next line. After one that gives an ending, no more are expected.
    pub(super) fn feed(&mut self, line: &[u8]) -> Option<StreamEnd> {
        let (line, _) = encoding_rs::UTF_8.decode_without_bom_handling(line);
        let Ok(event) = serde_json::from_str::<Event>(&line) else {
            // What is left of a broken event may hold the agent's words.
            let is_broken_event = self.saw_event && line.starts_with('{');
            if !is_broken_event && self.plain.len() < MAX_LINE_BYTES {
                self.plain.extend([&console::strip_ansi_codes(&line), "\n"]);
            }
            return None;
        };
        self.saw_event = true;
        if self.session.is_none() {
            self.session = parse(event.session_id);
            self.progress
                .extend(self.session.iter().map(Conversation::new).map(Progress::Conversation));
        }
        if let Some(query) = parse::<Value>(event.query) {
            self.note_question(&query["askQuestionInteractionQuery"]["args"]);
        }
        match &*event.kind {
            "retry" | "interaction_query" => {
                if self.held.take().is_some() {
                    self.close_segment();
                }
                // A retry that is no resumption starts its message over.
                if event.kind == "retry" && event.is_resume == Some(false) {
                    self.close_segment();
                    self.progress.push(Progress::NextMessage);
                }
            }
            "connection" => {}
            _ => self.flush(),
        }
        let ending = self.translate(event);
        if self.progress.is_empty() {
            self.progress.push(Progress::Alive);
        }
        ending
    }

    /// Lets go of any text that was held back.
    pub(super) fn flush(&mut self) {
        if let Some(text) = self.held.take() {
            self.say(text);
        }
    }

    /// What has been learned since the last call.
    pub(super) fn take_progress(&mut self) -> Vec<Progress> {
        mem::take(&mut self.progress)
    }

    /// Whether any line was an event, which means that the run got past its checks.
    pub(super) fn began(&self) -> bool {
        self.saw_event
    }

    /// The lines that were no events. Beside events they are Cursor's own words, and never the agent's.
    pub(super) fn plain(&self) -> &str {
        self.plain.trim_start_matches('\n').trim_end()
    }

    fn translate(&mut self, event: Event) -> Option<StreamEnd> {
        match (&*event.kind, event.subtype.as_deref()) {
            ("system", Some("init")) => self.progress.push(Progress::Authenticated),
            ("thinking", _) => {
                self.progress.extend(String::deserialize(event.text).map(Progress::Thinking))
            }
            ("assistant", _) => {
                let blocks = parse::<Message>(event.message)?.content;
                let text = blocks.into_iter().filter_map(|block| block.text).collect();
                match (event.timestamp_ms, event.model_call_id) {
                    (Some(_), None) => self.delta(text),
                    _ => self.whole_segment(&text),
                }
            }
            ("tool_call", Some("started")) => self.tool_call(&event, false),
            ("tool_call", Some("completed")) => self.tool_call(&event, true),
            ("result" | "error", _) => return Some(self.result(&event)),
            _ => {}
        }
        None
    }

    fn delta(&mut self, text: String) {
        self.streams_deltas = true;
        if !text.is_empty() && text == self.said[self.segment..] {
            self.held = Some(text);
        } else {
            self.say(text);
        }
    }

    fn whole_segment(&mut self, text: &str) {
        let (before, open) =
            self.said[self.last_segment..].split_at(self.segment - self.last_segment);
        let repeats =
            self.said_too_much || self.streams_deltas && open.is_empty() && text == before;
        if let Some(new) = text.strip_prefix(open).filter(|_| !repeats) {
            self.say(new.to_owned());
        }
        self.close_segment();
    }

    fn say(&mut self, text: String) {
        if self.said.len() > MAX_LINE_BYTES {
            self.said.clear();
            (self.segment, self.last_segment, self.said_too_much) = (0, 0, self.streams_deltas);
        }
        if !text.is_empty() {
            self.said.push_str(&text);
            self.progress.push(Progress::Text(text));
        }
    }

    fn close_segment(&mut self) {
        if self.segment < self.said.len() {
            self.last_segment = mem::replace(&mut self.segment, self.said.len());
        }
    }

    fn tool_call(&mut self, event: &Event, completed: bool) {
        let fields: BTreeMap<String, &RawValue> = parse(event.tool_call).unwrap_or_default();
        let named =
            fields.iter().find_map(|(key, call)| Some((key.strip_suffix("ToolCall")?, *call)));
        let name = named.map_or("tool", |(name, _)| name);
        let call: Call = parse(named.map(|(_, call)| call)).unwrap_or_default();
        if name == "askQuestion" {
            self.note_question(&parse(call.args).unwrap_or_default());
        }
        let kind = tool_kind(name);
        let id = event.call_id.clone().unwrap_or_default();
        // The end of a refused call does not repeat its arguments.
        let detail = self.details.remove(&id).flatten().or_else(|| detail(kind, call.args));
        let status = if completed {
            self.outcome(call.result)
        } else {
            self.close_segment();
            self.details.insert(id.clone(), detail.clone());
            ToolStatus::Started
        };
        let name = name.to_owned();
        self.progress.push(Progress::Tool(Tool { id, name, kind, status, detail }));
    }

    fn note_question(&mut self, args: &Value) {
        if args["questions"].as_array().is_some_and(|questions| !questions.is_empty()) {
            self.question = Some(Question::of_list(&args["questions"]));
        }
    }

    fn outcome(&mut self, result: Option<&RawValue>) -> ToolStatus {
        let fields: BTreeMap<String, &RawValue> = parse(result).unwrap_or_default();
        // These two hold the tool's own output, which says nothing about Cursor.
        if fields.is_empty() || fields.contains_key("success") {
            return ToolStatus::Done;
        } else if fields.contains_key("failure") {
            return ToolStatus::Failed;
        }
        let obstruction = fields.values().find_map(|why| errors::obstruction(&reasons(why)));
        let refused = fields.keys().any(|key| is_refusal(key));
        let status =
            if refused || obstruction.is_some() { ToolStatus::Refused } else { ToolStatus::Failed };
        self.progress.extend(obstruction.map(Progress::Note));
        status
    }

    fn result(&mut self, event: &Event) -> StreamEnd {
        self.progress.extend(parse::<Tokens>(event.usage).map(Usage::from).map(Progress::Usage));
        let unsuccessful = event.subtype.as_deref().is_some_and(|subtype| subtype != "success");
        if event.kind == "error" || event.is_error == Some(true) || unsuccessful {
            let reason = event.error.or(event.message).or(event.result);
            let written = || reason.map(|reason| reason.get().to_owned()).unwrap_or_default();
            return StreamEnd::Failed(parse(reason).unwrap_or_else(written));
        }
        let result: String = parse(event.result).unwrap_or_default();
        if let Some(rest) = result.strip_prefix(&self.said) {
            self.say(rest.to_owned());
            return StreamEnd::Answered(None);
        }
        self.close_segment();
        let agrees = result.is_empty() || result.ends_with(&self.said[self.last_segment..]);
        StreamEnd::Answered((!agrees).then_some(result))
    }
}

/// Reads a field apart from its event, so that one of an unforeseen shape loses nothing else.
pub(super) fn parse<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// Whether a key of a call's result means that the call was not let through.
pub(super) fn is_refusal(key: &str) -> bool {
    key == "rejected" || key.ends_with("Denied")
}

/// Cursor's own words in the outcome of a call that did not run.
fn reasons(outcome: &RawValue) -> String {
    match serde_json::from_str(outcome.get()) {
        Ok(Value::String(reason)) => reason,
        Ok(Value::Object(fields)) => {
            let own = fields.iter().filter(|(key, _)| *key != "command");
            own.filter_map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(" ")
        }
        _ => String::new(),
    }
}

/// The argument that best says what a call works on.
pub(super) fn detail(kind: ToolKind, args: Option<&RawValue>) -> Option<String> {
    let args: BTreeMap<String, &RawValue> = parse(args)?;
    if kind == ToolKind::Edit {
        // It is never clipped, since fleet judges an edit by where it is.
        return parse(args.get("path").copied());
    }
    let telling = ["command", "pattern", "globPattern", "path", "url", "searchTerm", "toolName"];
    let found = telling.iter().find_map(|name| parse::<String>(args.get(*name).copied()))?;
    Some(text::clip(&found, LONGEST_DETAIL))
}

/// What a tool does, by its name in the CLI or in the cloud.
pub(super) fn tool_kind(name: &str) -> ToolKind {
    match name {
        "read" | "grep" | "glob" | "ls" | "semSearch" | "readLints" | "webSearch" | "webFetch"
        | "getMcpTools" | "read_file" | "list_dir" | "file_search" | "grep_search"
        | "web_search" | "web_fetch" | "get_mcp_tools" => ToolKind::Read,
        "edit" | "write" | "delete" | "edit_file" | "delete_file" => ToolKind::Edit,
        "shell" | "run_terminal_cmd" => ToolKind::Shell,
        "updateTodos" | "readTodos" | "createPlan" | "askQuestion" | "todo_write" => {
            ToolKind::Think
        }
        _ => ToolKind::Other,
    }
}
