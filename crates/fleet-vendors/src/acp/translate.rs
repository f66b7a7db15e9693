//! Turns a session's updates into progress. It does no I/O.

use std::collections::HashMap;

use fleet_core::{Tool, ToolKind, ToolStatus, Usage, adapter::Progress, text};
use serde_json::Value;

use super::{
    dialect::{Aside, Quirks, Setback},
    permission::Intent,
    wire::{self, Chunk, Notification, Tokens, ToolCall, Update},
};

const DETAIL_BYTES: usize = 2000;

/// The state of one turn.
pub(super) struct Translator {
    quirks: &'static Quirks,
    progress: Vec<Progress>,
    calls: HashMap<String, Call>,
    /// Text that is the program's own, unless the model turns out to go on from it.
    held: Option<(Aside, String)>,
    message_id: Option<String>,
    usage: Usage,
    /// Whether the agent has said anything since its last tool call.
    spoke: bool,
    /// Whether the last thing that the agent asked for was declined.
    declined: bool,
    /// The failed requests since the model last answered one.
    pub(super) setbacks: usize,
    /// The session's whole cost in US dollars.
    pub(super) cost: Option<f64>,
}

struct Call {
    name: String,
    intent: Intent,
    status: ToolStatus,
}

/// How the agent left off after a prompt.
#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    Answered,
    /// It stopped, with nothing said, because a request was declined.
    GaveUp,
    /// It wrote this error in place of an answer.
    Error(String),
}

impl Translator {
    pub(super) fn new(quirks: &'static Quirks) -> Self {
        Self {
            quirks,
            progress: Vec::new(),
            calls: HashMap::new(),
            held: None,
            message_id: None,
            usage: Usage::default(),
            spoke: false,
            declined: false,
            setbacks: 0,
            cost: None,
        }
    }

    /// Takes the progress that has been made since the last call.
    pub(super) fn drain(&mut self) -> Vec<Progress> {
        std::mem::take(&mut self.progress)
    }

    /// Whether the agent has called any tool.
    pub(super) fn used_tools(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether the agent has done nothing that a second try would repeat.
    pub(super) fn is_blank(&self) -> bool {
        !self.spoke && !self.used_tools()
    }

    /// Whether a tool may have started a program, which could still be running.
    pub(super) fn started_programs(&self) -> bool {
        self.calls.values().any(|call| {
            // A subagent's work is reported as thinking, and its commands not at all.
            !matches!(call.intent.kind, ToolKind::Read | ToolKind::Edit)
                && call.status != ToolStatus::Refused
        })
    }

    /// Takes the parameters of a `session/update`.
    pub(super) fn update(&mut self, params: Value) -> Option<Setback> {
        match wire::read::<Notification>(params).update {
            Update::AgentMessageChunk(chunk) => self.say(chunk),
            Update::AgentThoughtChunk(chunk) => return self.think(chunk.content.text),
            Update::ToolCall(call) => self.track(call),
            Update::Meter { cost } => {
                self.pass_notice();
                self.cost = cost.filter(|cost| cost.currency == "USD").map(|cost| cost.amount);
                self.progress.push(Progress::Alive);
            }
            Update::Other => self.progress.push(Progress::Alive),
        }
        None
    }

    /// Takes a call for which the agent asks permission, and returns the verdict of `permits`.
    pub(super) fn request(&mut self, call: ToolCall, permits: impl Fn(&Intent) -> bool) -> bool {
        let id = call.tool_call_id.clone();
        self.track(ToolCall { status: None, ..call });
        self.declined = !permits(&self.calls[&id].intent);
        if self.declined {
            self.end_call(&id, ToolStatus::Refused);
        }
        !self.declined
    }

    /// Notes a question or plan that there is nobody to answer.
    pub(super) fn decline(&mut self, note: String) {
        self.settle_held();
        (self.spoke, self.declined) = (false, true);
        self.progress.extend([Progress::NextMessage, Progress::Note(note)]);
    }

    /// Takes the end of a prompt.
    pub(super) fn finish(&mut self, tokens: Option<Tokens>) -> Ending {
        let counted = self.count(tokens);
        let declined = std::mem::take(&mut self.declined);
        match self.held.take() {
            // Tokens show that the model wrote it, unless they are those of a tool call before.
            Some((Aside::KnownError, error)) if !counted || self.used_tools() => {
                return Ending::Error(error);
            }
            Some((Aside::Error, error)) if !counted => return Ending::Error(error),
            Some((Aside::Error | Aside::KnownError, text)) => self.speak(text),
            Some((Aside::Notice, text)) if counted && !self.spoke && !declined => self.speak(text),
            _ => {}
        }
        if declined && !self.spoke { Ending::GaveUp } else { Ending::Answered }
    }

    /// Reports the turn's tokens, and returns whether they have grown.
    fn count(&mut self, tokens: Option<Tokens>) -> bool {
        let Some((counting, tokens)) = self.quirks.counting.zip(tokens) else { return false };
        let earlier = if counting.cumulative { Usage::default() } else { self.usage };
        let usage = earlier + counting.usage(tokens);
        let grown = usage != std::mem::replace(&mut self.usage, usage);
        self.progress.extend(grown.then_some(Progress::Usage(usage)));
        grown
    }

    fn say(&mut self, Chunk { content, message_id, meta }: Chunk) {
        let previous = std::mem::replace(&mut self.message_id, message_id);
        if meta.reset || previous.is_some() && previous != self.message_id {
            self.progress.push(Progress::NextMessage);
        }
        match (self.quirks.aside)(&content.text) {
            Some(Aside::Restart) => {
                self.settle_held();
                self.spoke = false;
                self.progress.push(Progress::NextMessage);
            }
            Some(aside) => {
                self.settle_held();
                self.held = Some((aside, content.text));
            }
            None => {
                if let Some((_, start)) = self.held.take() {
                    self.speak(start);
                }
                self.speak(content.text);
            }
        }
    }

    fn speak(&mut self, text: String) {
        self.spoke |= !text.trim().is_empty();
        self.setbacks = 0;
        self.progress.push(Progress::Text(text));
    }

    fn think(&mut self, thought: String) -> Option<Setback> {
        let setback = (self.quirks.setback_in_thought)(&thought);
        if setback.is_none() {
            self.settle_held();
            self.progress.push(Progress::Thinking(thought));
        }
        setback
    }

    /// The turn goes on, so held text was a notice, or else the model's and no error.
    fn settle_held(&mut self) {
        self.pass_notice();
        if let Some((_, text)) = self.held.take() {
            self.speak(text);
        }
    }

    fn pass_notice(&mut self) {
        if let Some((_, notice)) = self.held.take_if(|(aside, _)| *aside == Aside::Notice) {
            tracing::debug!(notice, "the agent's program gave a notice");
        }
    }

    fn track(&mut self, change: ToolCall) {
        self.settle_held();
        let id = change.tool_call_id.clone();
        let is_new = !self.calls.contains_key(&id);
        let status = self.status(&change);
        let call = self.calls.entry(id.clone()).or_insert_with(|| Call {
            name: text::clip(change.title.as_deref().unwrap_or("tool"), 200),
            intent: Intent { kind: ToolKind::Other, paths: Vec::new(), command: None },
            status: ToolStatus::Started,
        });
        call.learn(change);
        if is_new {
            (self.spoke, self.declined, self.setbacks) = (false, false, 0);
            self.progress.push(call.report(id.clone()));
        }
        match status {
            ToolStatus::Started => self.progress.push(Progress::Alive),
            ended => self.end_call(&id, ended),
        }
    }

    fn end_call(&mut self, id: &str, status: ToolStatus) {
        if let Some(call) = self.calls.get_mut(id).filter(|call| call.status == ToolStatus::Started)
        {
            call.status = status;
            self.progress.push(call.report(id.to_owned()));
        }
    }

    fn status(&self, call: &ToolCall) -> ToolStatus {
        let output = &call.raw_output;
        let is_refusal = |said: &str| self.quirks.refusals.iter().any(|r| said.starts_with(r));
        let mut said = (call.content.iter().map(|part| part.content.text.as_str()))
            .chain(output["message"].as_str());
        let misfired = call.title.is_some() && call.title.as_deref() == self.quirks.misfire;
        match if misfired { Some("failed") } else { call.status.as_deref() } {
            Some("failed") if said.any(is_refusal) => ToolStatus::Refused,
            Some("failed") => ToolStatus::Failed,
            // Some agents end every call as completed.
            Some("completed") if output["rejected"] == true => ToolStatus::Refused,
            Some("completed") if !output["error"].is_null() => ToolStatus::Failed,
            Some("completed") => ToolStatus::Done,
            _ => ToolStatus::Started,
        }
    }
}

impl Call {
    fn learn(&mut self, change: ToolCall) {
        let kind = match change.kind.as_deref() {
            Some("read" | "search" | "fetch") => ToolKind::Read,
            Some("edit" | "delete" | "move") => ToolKind::Edit,
            Some("execute") => ToolKind::Shell,
            Some("think") => ToolKind::Think,
            _ => self.intent.kind,
        };
        // A request to let a command see a folder is worded as a read, and is still a command.
        if self.intent.kind != ToolKind::Shell
            && (kind.could_write() || self.intent.kind != ToolKind::Edit)
        {
            self.intent.kind = kind;
        }
        let changed = change.content.into_iter().filter_map(|part| part.path);
        for path in change.locations.into_iter().map(|place| place.path).chain(changed) {
            if !self.intent.paths.contains(&path) {
                self.intent.paths.push(path);
            }
        }
        if let Some(command) = change.raw_input["command"].as_str() {
            self.intent.command = Some(command.to_owned());
        } else if kind == ToolKind::Shell && self.intent.command.is_none() {
            self.intent.command = change.title;
        }
    }

    fn report(&self, id: String) -> Progress {
        let Intent { kind, paths, command } = &self.intent;
        let detail = command.clone().or_else(|| Some(paths.first()?.display().to_string()));
        Progress::Tool(Tool {
            id,
            name: self.name.clone(),
            kind: *kind,
            status: self.status,
            detail: detail.map(|detail| text::clip(&detail, DETAIL_BYTES)),
        })
    }
}
