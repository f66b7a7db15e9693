//! What the end of a turn means.

use fleet_core::{Failure, FailureKind, adapter::Answer, text};

/// Why a model's reply ended before the model was done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cut {
    /// It reached the output limit.
    Length,
    /// The model or its provider refused to go on.
    Refusal,
    /// It ended in a tool call that could not be read.
    Garbled,
    /// The agent did not say in time how it ended, so it may have been any of those.
    Unknown,
}

impl Cut {
    /// Reads a reason for finishing, in OpenAI's words or in Google's.
    pub(crate) fn from_finish_reason(reason: &str) -> Option<Self> {
        match reason {
            "length" | "MAX_TOKENS" => Some(Self::Length),
            "content_filter" | "content-filter" | "SAFETY" | "RECITATION" | "LANGUAGE"
            | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "OTHER" => Some(Self::Refusal),
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => Some(Self::Garbled),
            _ => None,
        }
    }

    fn failure(self) -> Failure {
        match self {
            Self::Length => {
                FailureKind::Invalid.because("the model ran out of tokens").advise("Split the task")
            }
            Self::Refusal => FailureKind::Invalid
                .because("the model refused the task")
                .advise("Reword the prompt"),
            Self::Garbled => FailureKind::Protocol.because("the model's tool calls make no sense"),
            Self::Unknown => FailureKind::Invalid
                .because("the agent's log does not say whether its reply was cut off")
                .advise("Read the reply, and resume the job if it is incomplete"),
        }
    }
}

/// Judges the protocol's reason for stopping. Agents say `end_turn` of a reply that was `cut`, too.
pub(super) fn conclude(stop_reason: &str, cut: Option<Cut>) -> Result<Answer, Failure> {
    Err(match (stop_reason, cut) {
        ("end_turn", None) => return Ok(Answer::default()),
        ("end_turn", Some(cut)) => cut.failure(),
        ("max_tokens", _) => Cut::Length.failure(),
        ("refusal", _) => Cut::Refusal.failure(),
        ("max_turn_requests", _) => FailureKind::Invalid
            .because("the agent reached its limit of steps")
            .advise("Resume the job to go on"),
        ("cancelled", _) => FailureKind::Crash.because("the agent cancelled the turn by itself"),
        (other, _) => {
            let message = format!("the agent stopped for an unknown reason, `{other}`");
            FailureKind::Protocol.because(text::clip(&message, 200))
        }
    })
}

/// An MCP server that did not start, or has died.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeadServer {
    /// `None` if the agent did not say which it is.
    pub(crate) name: Option<String>,
    pub(crate) error: String,
}

impl DeadServer {
    pub(super) fn failure(&self) -> Failure {
        let server = match &self.name {
            Some(name) => format!("the MCP server `{name}`"),
            None => "an MCP server".to_owned(),
        };
        FailureKind::Invalid
            .because(format!("{server} is not running: {}", text::clip(&self.error, 500)))
            .advise("Check its `command` in the config")
    }
}
