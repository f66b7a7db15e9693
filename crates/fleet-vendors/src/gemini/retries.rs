//! Gemini's notices that it is repeating a request, which come as the model's thoughts.

use std::time::Duration;

use crate::transport::acp::{Cut, FailedRequest, Signal};

/// Its name for a stream that ends with no reason, as it does when the prompt itself is blocked.
pub(super) const UNFINISHED: &str = "NO_FINISH_REASON";

/// Reads `[Retry 1/10] {body}. Retrying in 5s...`.
pub(super) fn signal(thought: &str) -> Option<Signal> {
    let (_, rest) = thought.strip_prefix("[Retry ")?.split_once("] ")?;
    let (cause, seconds) = rest.strip_suffix("s...")?.rsplit_once(". Retrying in ")?;
    // A reply that is of no use concerns this job alone, and the CLI gives up on it in seconds.
    let cut = match cause {
        "NO_RESPONSE_TEXT" | "THINKING_ONLY_RESPONSE" => None,
        "MAX_TOKENS_EXCEEDED" => Some(Cut::Length),
        "SAFETY_BLOCKED" | "RECITATION_BLOCKED" | "OTHER_BLOCKED" => Some(Cut::Refusal),
        "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => Some(Cut::Garbled),
        error => return Some(Signal::FailedRequest(failed_request(error, seconds))),
    };
    Some(Signal::Finished(cut))
}

/// A failed request, which the CLI would go on repeating for minutes.
fn failed_request(error: &str, seconds: &str) -> FailedRequest {
    let body: serde_json::Value = serde_json::from_str(error).unwrap_or_default();
    FailedRequest {
        message: error.to_owned(),
        status: body["error"]["code"].as_u64().and_then(|code| code.try_into().ok()),
        wait: seconds.parse().ok().map(Duration::from_secs),
    }
}
