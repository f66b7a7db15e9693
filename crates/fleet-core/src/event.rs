//! What a job reports while it runs.

use serde::{Deserialize, Serialize};

use crate::{Failure, Outcome, Usage, Window, text::keywords};

/// Something that happened in a job. `Done` comes last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// An attempt began. Text from earlier attempts is not part of its answer.
    Started {
        /// fleet's id for the job.
        job: String,
        /// The account that runs it.
        account: String,
        /// That account's vendor.
        vendor: String,
        /// The model, where it is known.
        model: Option<String>,
    },
    /// The agent said something. One attempt's texts, joined, are all that it said.
    Text {
        /// The new text.
        text: String,
    },
    /// The agent thought aloud.
    Thinking {
        /// The new text.
        text: String,
    },
    /// A tool call began or ended.
    Tool(Tool),
    /// The attempt's tokens so far.
    Usage(Usage),
    /// The vendor reported the account's quota.
    Quota {
        /// The windows that it reported.
        windows: Vec<Window>,
    },
    /// No account has room, and the job waits. The failure says why, and until when.
    Waiting(Failure),
    /// Something that the caller should know.
    Note {
        /// The note.
        text: String,
    },
    /// The job ended.
    Done {
        /// How it ended.
        outcome: Box<Outcome>,
    },
}

keywords! {
    /// What a tool call does.
    #[non_exhaustive]
    pub enum ToolKind as "tool kind" {
        /// Reads or searches, in files or on the web.
        Read = "read",
        /// Changes, creates or deletes a file.
        Edit = "edit",
        /// Runs a command.
        Shell = "shell",
        /// Keeps the agent's own notes or plans.
        Think = "think",
        /// Anything else, such as an MCP call or a subagent.
        Other = "other",
    }
}

impl ToolKind {
    /// Whether a call of this kind could change a file.
    pub fn could_write(self) -> bool {
        !matches!(self, Self::Read | Self::Think)
    }
}

keywords! {
    /// How far a tool call has got.
    pub enum ToolStatus as "tool status" {
        /// It is running.
        Started = "started",
        /// It ran.
        Done = "done",
        /// It ran and failed.
        Failed = "failed",
        /// It was not allowed to run.
        Refused = "refused",
    }
}

/// A tool call. It is reported when it starts and again when it ends, under one `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// The vendor's id for the call.
    pub id: String,
    /// The vendor's name for the tool.
    pub name: String,
    /// What it does.
    pub kind: ToolKind,
    /// How far it has got.
    pub status: ToolStatus,
    /// The path or command that it was given.
    pub detail: Option<String>,
}
