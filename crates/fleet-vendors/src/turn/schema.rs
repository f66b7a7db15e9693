//! For a JSON Schema that a vendor's own feature would refuse.

use fleet_core::adapter::Turn;
use serde_json::Value;

/// The turn's prompt, and its schema if the vendor `takes` it. Any other goes in the prompt, ahead of
/// what differs between jobs.
pub(crate) fn place(turn: &Turn, takes: fn(&Value) -> bool) -> (String, Option<Value>) {
    const REQUEST: &str = "Answer with nothing but JSON that matches this JSON Schema:";
    let Some(mut schema) = turn.schema.clone() else { return (turn.prompt.clone(), None) };
    // Vendors refuse the name of a draft that they do not know, though they follow its keywords.
    if let Some(keywords) = schema.as_object_mut() {
        keywords.remove("$schema");
    }
    if takes(&schema) {
        (turn.prompt.clone(), Some(schema))
    } else {
        (format!("{REQUEST}\n{schema}\n\n{}", turn.prompt), None)
    }
}
