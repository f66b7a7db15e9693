//! Turns a session's updates into progress. It does no I/O.

use std::collections::HashMap;

use fleet_core::{ToolKind, ToolStatus, Usage, adapter::Progress};
use serde_json::Value;

use super::{
    call::{Call, Folders},
    dialect::{FailedRequest, ProgramText, Quirks, Signal},
    ending::{Cut, DeadServer},
    permission::Intent,
    wire::{self, Chunk, Notification, Tokens, ToolCall, Update},
};

const OPENING_BYTES: usize = 4096;
/// What the MCP clients of agents say when a server goes away during a call.
const LOST_SERVER: [&str; 2] = ["MCP error -32000: Connection closed", "MCP transport closed"];

/// Enough of a reply's text to tell it from any other.
pub(crate) fn opening(reply: &str) -> &str {
    &reply[..reply.floor_char_boundary(OPENING_BYTES)]
}

/// The state of one turn.
pub(super) struct Translator {
    quirks: &'static Quirks,
    folders: Folders,
    progress: Vec<Progress>,
    calls: HashMap<String, Call>,
    /// Text that is the program's own, unless the model turns out to go on from it.
    held: Option<(ProgramText, String)>,
    message_id: Option<String>,
    usage: Usage,
    /// Whether the agent has said anything since its last tool call.
    spoke: bool,
    /// Whether the last thing that the agent asked for was declined.
    declined: bool,
    /// Whether the agent has announced an error since its last tool call.
    error_announced: bool,
    /// The start of the model's latest reply.
    reply: String,
    /// How often the agent has reported how full the context is.
    pub(super) meter_readings: usize,
    /// Why the latest reply ended early, if the agent has said that it did.
    pub(super) cut: Option<Cut>,
    /// The MCP servers that the agent has lost, until they are taken.
    pub(super) dead_servers: Vec<DeadServer>,
    /// The failed requests since the model last answered one.
    pub(super) failed_requests: usize,
    /// The session's whole cost in US dollars.
    pub(super) cost: Option<f64>,
}

/// How the agent left off after a prompt.
#[derive(Debug, PartialEq)]
pub(super) enum LastReply {
    Answered,
    /// It stopped, with nothing said, because a request was declined.
    GaveUp,
    /// It wrote this error in place of an answer.
    Error(String),
}

impl Translator {
    pub(super) fn new(quirks: &'static Quirks, folders: Folders) -> Self {
        Self {
            quirks,
            folders,
            progress: Vec::new(),
            calls: HashMap::new(),
            held: None,
            message_id: None,
            usage: Usage::default(),
            spoke: false,
            declined: false,
            error_announced: false,
            reply: String::new(),
            meter_readings: 0,
            cut: None,
            dead_servers: Vec::new(),
            failed_requests: 0,
            cost: None,
        }
    }

    /// Takes the progress that has been made since the last call.
    pub(super) fn drain(&mut self) -> Vec<Progress> {
        std::mem::take(&mut self.progress)
    }

    /// The [`opening`] of the model's latest reply.
    pub(super) fn reply_opening(&self) -> &str {
        opening(&self.reply)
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
    pub(super) fn update(&mut self, params: Value) -> Option<FailedRequest> {
        match wire::read::<Notification>(params).update {
            Update::AgentMessageChunk(chunk) => self.say(chunk),
            Update::AgentThoughtChunk(chunk) => return self.think(chunk.content.text),
            Update::ToolCall(call) => self.track(call),
            Update::Meter { cost } => {
                self.meter_readings += 1;
                self.pass_notice();
                self.cost = cost.filter(|cost| cost.currency == "USD").map(|cost| cost.amount);
                self.progress.push(Progress::Alive);
            }
            Update::Other => self.progress.push(Progress::Alive),
        }
        None
    }

    /// Takes a signal, and returns it if it is a failed request, which the session must judge.
    pub(super) fn signal(&mut self, signal: Signal) -> Option<FailedRequest> {
        self.progress.push(Progress::Alive);
        match signal {
            Signal::FailedRequest(failed_request) => return Some(failed_request),
            Signal::Finished(cut) => self.cut = cut,
            Signal::Error => self.error_announced = true,
            Signal::ServersDied(servers) => self.dead_servers.extend(servers),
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

    /// Notes a plan or a change of mode that there is nobody to approve.
    pub(super) fn decline(&mut self, note: String) {
        self.settle_held();
        self.spoke = false;
        self.declined = true;
        self.progress.extend([Progress::NextMessage, Progress::Note(note)]);
    }

    /// Takes the end of a prompt.
    pub(super) fn finish(&mut self, tokens: Option<Tokens>) -> LastReply {
        let counted = self.count(tokens);
        let declined = std::mem::take(&mut self.declined);
        let error_announced = std::mem::take(&mut self.error_announced);
        match self.held.take() {
            Some((ProgramText::Error | ProgramText::KnownError, error)) if error_announced => {
                return LastReply::Error(error);
            }
            // Tokens show that the model wrote it, unless they are those of a tool call before.
            Some((ProgramText::KnownError, error)) if !counted || self.used_tools() => {
                return LastReply::Error(error);
            }
            Some((ProgramText::Error, error)) if !counted => return LastReply::Error(error),
            Some((ProgramText::Error | ProgramText::KnownError, text)) => self.speak(text),
            Some((ProgramText::Notice, text)) if counted && !self.spoke && !declined => {
                self.speak(text)
            }
            _ => {}
        }
        if declined && !self.spoke { LastReply::GaveUp } else { LastReply::Answered }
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
            self.reply.clear();
            self.progress.push(Progress::NextMessage);
        }
        match (self.quirks.program_text)(&content.text) {
            Some(ProgramText::Restart) => {
                self.settle_held();
                self.spoke = false;
                self.progress.push(Progress::NextMessage);
            }
            Some(program_text) => {
                self.settle_held();
                self.held = Some((program_text, content.text));
            }
            None => {
                if !content.text.trim().is_empty() {
                    self.cut = None;
                }
                if let Some((_, start)) = self.held.take() {
                    self.speak(start);
                }
                self.speak(content.text);
            }
        }
    }

    fn speak(&mut self, text: String) {
        self.spoke |= !text.trim().is_empty();
        if self.reply.len() < OPENING_BYTES {
            self.reply.push_str(&text);
        }
        self.failed_requests = 0;
        self.progress.push(Progress::Text(text));
    }

    fn think(&mut self, thought: String) -> Option<FailedRequest> {
        if let Some(signal) = (self.quirks.signal_in_thought)(&thought) {
            return self.signal(signal);
        }
        self.settle_held();
        self.progress.push(Progress::Thinking(thought));
        None
    }

    /// The turn goes on, so held text was a notice, or else the model's and no error.
    fn settle_held(&mut self) {
        self.pass_notice();
        if let Some((_, text)) = self.held.take() {
            self.speak(text);
        }
    }

    fn pass_notice(&mut self) {
        if let Some((_, notice)) =
            self.held.take_if(|(program_text, _)| *program_text == ProgramText::Notice)
        {
            tracing::debug!(notice, "the agent's program gave a notice");
        }
    }

    fn track(&mut self, mut change: ToolCall) {
        if change.title.is_some() && change.title.as_deref() == self.quirks.served_shell {
            change.kind = Some("execute".to_owned());
        }
        let id = change.tool_call_id.clone();
        let is_new = !self.calls.contains_key(&id);
        if is_new {
            self.begin_step();
        } else {
            // An agent may tidy up its open calls after an error, so that stays held.
            self.pass_notice();
        }
        let status = self.status(&change);
        let lost_server = lost_server(&change);

        let call = self.calls.entry(id.clone()).or_insert_with(|| Call::new(&change));
        call.learn(change, &self.folders);
        if is_new {
            self.progress.push(Progress::Tool(call.event(&self.folders)));
        }
        if status == ToolStatus::Failed && call.intent.kind == ToolKind::Other {
            self.dead_servers.extend(lost_server);
        }
        match status {
            ToolStatus::Started => self.progress.push(Progress::Alive),
            ended => self.end_call(&id, ended),
        }
    }

    /// The model has called a tool, so nothing that came before is how the turn ends.
    fn begin_step(&mut self) {
        self.settle_held();
        self.spoke = false;
        self.declined = false;
        self.error_announced = false;
        self.reply.clear();
        self.cut = None;
        self.failed_requests = 0;
    }

    fn end_call(&mut self, id: &str, status: ToolStatus) {
        if let Some(call) = self.calls.get_mut(id)
            && call.status == ToolStatus::Started
        {
            call.status = status;
            self.progress.extend(call.last_events(&self.folders).into_iter().map(Progress::Tool));
        }
    }

    fn status(&self, call: &ToolCall) -> ToolStatus {
        let output = &call.raw_output;
        let is_refusal = |said: &str| self.quirks.refusals.iter().any(|r| said.starts_with(r));
        let misfired = call.title.is_some() && call.title.as_deref() == self.quirks.misfire;
        match if misfired { Some("failed") } else { call.status.as_deref() } {
            Some("failed") if call.results().any(is_refusal) => ToolStatus::Refused,
            Some("failed") => ToolStatus::Failed,
            // Some agents end every call as completed.
            Some("completed") if output["rejected"] == true => ToolStatus::Refused,
            Some("completed") if !output["error"].is_null() => ToolStatus::Failed,
            Some("completed") => ToolStatus::Done,
            _ => ToolStatus::Started,
        }
    }
}

fn lost_server(call: &ToolCall) -> Option<DeadServer> {
    let is_said = |words: &&str| call.results().any(|result| result.contains(words));
    let words = LOST_SERVER.into_iter().find(is_said)?;
    Some(DeadServer { name: None, error: words.to_owned() })
}
