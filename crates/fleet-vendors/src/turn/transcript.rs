//! The record of one turn, kept in bounded memory.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use fleet_core::{
    Failure, FailureKind, Tool, ToolKind, ToolStatus, Usage,
    adapter::{Answer, Conversation, Progress},
};
use serde_json::Value;

/// The longest closing message that is kept.
const MAX_ANSWER_BYTES: usize = 10 << 20;
const MAX_NOTES: usize = 50;

/// What happened in a turn.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Transcript {
    /// Why the turn gave no answer, if it gave none.
    pub failure: Option<Failure>,
    /// The closing message or, after a failure, the last one that was begun.
    pub text: String,
    /// The structured answer, where the vendor gave one.
    pub data: Option<Value>,
    /// The branch that a remote agent pushed.
    pub branch: Option<String>,
    /// The handle for continuing.
    pub conversation: Option<Conversation>,
    /// The model that answered.
    pub model: Option<String>,
    /// Tokens used.
    pub usage: Option<Usage>,
    /// The cost in US dollars, as the vendor stated it.
    pub cost: Option<f64>,
    /// Things that the caller should know.
    pub notes: Vec<String>,
    /// The paths that its editing tools changed.
    pub edited: BTreeSet<String>,
    /// Whether it started any tool.
    pub used_tools: bool,
    /// Whether it ran a tool that could have changed a file.
    pub could_have_written: bool,
    /// The kinds of tool that it was refused.
    pub refused: BTreeSet<ToolKind>,
    /// Whether any tool call, note-taking aside, was let through.
    pub any_tool_ran: bool,
    /// The time spent running.
    pub duration: Duration,
    open_tools: HashSet<String>,
    open_writers: HashSet<String>,
    message_ended: bool,
    overflowed: bool,
}

impl Transcript {
    /// Whether a tool is running, which explains any silence.
    pub(crate) fn tool_running(&self) -> bool {
        !self.open_tools.is_empty()
    }

    pub(crate) fn record(&mut self, progress: &Progress) {
        match progress {
            Progress::Conversation(handle) => self.conversation = Some(handle.clone()),
            Progress::Model(model) => self.model = Some(model.clone()),
            Progress::Text(text) => self.say(text),
            Progress::NextMessage => self.message_ended = true,
            Progress::Tool(tool) => self.call(tool),
            Progress::Usage(usage) => self.usage = Some(*usage),
            Progress::Cost(usd) => self.cost = Some(*usd),
            Progress::Note(note) if self.notes.len() < MAX_NOTES && !self.notes.contains(note) => {
                self.notes.push(note.clone());
            }
            _ => {}
        }
    }

    /// Adds the tools, notes and time of an `earlier` turn, for a turn that only finished its work.
    pub fn follow(&mut self, mut earlier: Self) {
        self.used_tools |= earlier.used_tools;
        self.could_have_written |= earlier.could_have_written;
        self.any_tool_ran |= earlier.any_tool_ran;
        self.refused.append(&mut earlier.refused);
        self.edited.append(&mut earlier.edited);
        self.notes.splice(..0, earlier.notes);
        self.duration += earlier.duration;
    }

    pub(crate) fn conclude(&mut self, result: Result<Answer, Failure>) {
        self.could_have_written |= !self.open_writers.is_empty();
        match result {
            Ok(Answer { text: Some(text), data, branch }) => {
                self.text = text;
                self.data = data;
                self.branch = branch;
            }
            Ok(_) if self.overflowed => {
                let limit = MAX_ANSWER_BYTES >> 20;
                let message = format!("the answer is over the {limit} MB limit; its start is kept");
                self.failure = Some(FailureKind::Invalid.because(message));
            }
            Ok(Answer { text: None, data, branch }) => {
                self.data = data;
                self.branch = branch;
            }
            Err(failure) => self.failure = Some(failure),
        }
    }

    /// Fails a turn that the vendor called a success, if nothing shows that a model answered.
    pub(crate) fn require_evidence(&mut self) {
        let answered = !self.text.trim().is_empty() || self.data.is_some() || self.branch.is_some();
        if self.failure.is_none() && !answered && !self.used_tools {
            self.failure =
                Some(FailureKind::Empty.because("the agent said nothing and did nothing"));
        }
    }

    fn say(&mut self, text: &str) {
        // Blank text after a tool call does not displace the message before it.
        if self.message_ended && !text.trim().is_empty() {
            self.text.clear();
            self.message_ended = false;
            self.overflowed = false;
        }
        if !self.message_ended {
            let fits = text.floor_char_boundary(MAX_ANSWER_BYTES - self.text.len());
            self.overflowed |= fits < text.len();
            self.text.push_str(&text[..fits]);
        }
    }

    fn call(&mut self, tool: &Tool) {
        self.message_ended = true;
        self.used_tools = true;
        if tool.status == ToolStatus::Started {
            self.open_tools.insert(tool.id.clone());
            if tool.kind.could_write() {
                self.open_writers.insert(tool.id.clone());
            }
            return;
        }
        self.open_tools.remove(&tool.id);
        self.open_writers.remove(&tool.id);
        if tool.status == ToolStatus::Refused {
            self.refused.insert(tool.kind);
        } else {
            self.any_tool_ran |= tool.kind != ToolKind::Think;
            self.could_have_written |= tool.kind.could_write();
        }
        if (tool.kind, tool.status) == (ToolKind::Edit, ToolStatus::Done) {
            self.edited.insert(tool.detail.clone().unwrap_or_else(|| tool.name.clone()));
        }
    }
}
