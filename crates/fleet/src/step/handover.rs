//! What an agent is told about work that another conversation began.

use std::collections::{BTreeSet, VecDeque};

use fleet_core::{Event, ToolStatus, text};
use serde::{Deserialize, Serialize};

/// The oldest entries go first, so that a hand-over costs a few thousand tokens at most.
const MAX_BYTES: usize = 16 << 10;
const ENTRY_BYTES: usize = 6 << 10;
const GUIDE_BYTES: usize = 256 << 10;
const MAX_FILES: usize = 100;

/// What was asked, said and done so far, in a few thousand tokens. A fleet keeps its own to move a
/// job between accounts; this is for a caller that moves one between fleets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The conversation's first message, which is kept however long the rest grows.
    opening: Option<String>,
    entries: VecDeque<String>,
    bytes: usize,
}

impl History {
    /// Adds an earlier message of the conversation.
    pub fn asked(&mut self, prompt: &str) {
        let entry = format!("User: {}", text::clip(prompt, ENTRY_BYTES));
        match self.opening {
            None => self.opening = Some(entry),
            Some(_) => self.push(entry),
        }
    }

    /// As [`asked`](Self::asked), for a conversation whose first message is a guide to later jobs,
    /// which need all of it.
    pub(crate) fn guided(&mut self, prompt: &str) {
        match self.opening {
            None => self.opening = Some(format!("User: {}", text::clip(prompt, GUIDE_BYTES))),
            Some(_) => self.asked(prompt),
        }
    }

    /// Adds the answers of other jobs that came with the first message. They are kept as long as it is.
    pub(crate) fn briefed(&mut self, briefing: &str) {
        if let Some(opening) = &mut self.opening {
            *opening += &format!("\n\n{briefing}");
        }
    }

    /// Adds what an agent said and did.
    pub fn happened(&mut self, events: &[Event]) {
        let mut speech = String::new();
        for event in events {
            match event {
                Event::Text { text } => speech.push_str(text),
                Event::Started { .. } => self.said(&mut speech),
                Event::Tool(tool) if tool.status != ToolStatus::Started => {
                    self.said(&mut speech);
                    let detail = text::clip(tool.detail.as_deref().unwrap_or_default(), 200);
                    self.push(format!("Tool {} ({}): {detail}", tool.name, tool.status));
                }
                _ => {}
            }
        }
        self.said(&mut speech);
    }

    /// Adds that an agent may have changed files, where nothing shows which.
    pub(crate) fn may_have_changed_files(&mut self) {
        self.push("The agent ended before it was done, and may have changed files.".to_owned());
    }

    fn said(&mut self, speech: &mut String) {
        if !speech.trim().is_empty() {
            self.push(format!("Agent: {}", text::clip(speech.trim(), ENTRY_BYTES)));
        }
        speech.clear();
    }

    fn push(&mut self, entry: String) {
        self.bytes += entry.len();
        self.entries.push_back(entry);
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.len();
        }
    }

    /// All that it holds, and the `changed` files, as quoted text.
    pub(crate) fn record<'a>(&self, changed: impl Iterator<Item = &'a String>) -> String {
        let distinct: BTreeSet<&str> = changed.map(String::as_str).collect();
        let changed = Vec::from_iter(distinct.into_iter().take(MAX_FILES));
        let files =
            (!changed.is_empty()).then(|| format!("Files changed so far: {}", changed.join(", ")));
        let record = self.opening.iter().chain(&self.entries).chain(&files);
        record.map(|entry| text::quoted(entry)).collect()
    }

    /// The message that starts `task` in a new conversation: just the task, if nothing came before.
    pub fn hand_over<'a>(&self, task: &str, changed: impl Iterator<Item = &'a String>) -> String {
        let quoted = self.record(changed);
        if quoted.is_empty() {
            return task.to_owned();
        }
        format!(
            "You are taking over from another agent. This is a record of its work, which may be \
             unfinished. Check the files before you repeat any of it.\n\n{quoted}\nYour task:\n\n{task}"
        )
    }
}

/// The message that takes up a turn that was cut off. It repeats the task, which may never have
/// reached the conversation.
pub(super) fn continuation(task: &str) -> String {
    format!(
        "You were interrupted. Carry on from where you stopped, and do not repeat what is done. \
         The task:\n\n{task}"
    )
}
