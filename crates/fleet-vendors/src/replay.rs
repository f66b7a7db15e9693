//! Reads what an ACP agent once sent, for property tests and fuzzers.

use fleet_core::adapter::Progress;
use serde_json::Value;

use crate::transport;

/// Translates the updates of one prompt and its reply as `vendor`'s.
/// Returns the progress, and the error that was written in place of an answer.
pub fn translate_acp(
    vendor: &str,
    updates: impl IntoIterator<Item = Value>,
    reply: Value,
) -> (Vec<Progress>, Option<String>) {
    let quirks = match vendor {
        "gemini" => &crate::gemini::QUIRKS,
        "opencode" => &crate::opencode::QUIRKS,
        "copilot" => &crate::copilot::QUIRKS,
        "cursor-acp" => &crate::cursor::acp::QUIRKS,
        _ => &crate::acp::QUIRKS,
    };
    transport::acp::replay(quirks, updates, reply)
}
