//! Tells the schemas that OpenAI's strict mode is sure to take. Codex has no other mode.

use serde_json::Value;

const KEYWORDS: [&str; 8] = [
    "type",
    "title",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "additionalProperties",
];
const MAX_DEPTH: usize = 5;

pub(super) fn accepts(schema: &Value) -> bool {
    schema["type"] == "object" && is_plain(schema, 0)
}

fn is_plain(schema: &Value, depth: usize) -> bool {
    let familiar =
        |keywords: &serde_json::Map<_, _>| keywords.keys().all(|k| KEYWORDS.contains(&k.as_str()));
    depth <= MAX_DEPTH
        && schema.as_object().is_some_and(familiar)
        && match schema["type"].as_str() {
            Some("object") => is_closed(schema, depth),
            Some("array") => is_plain(&schema["items"], depth + 1),
            other => other.is_some(),
        }
}

/// Whether an object has exactly its listed properties, all of them required.
fn is_closed(schema: &Value, depth: usize) -> bool {
    let Some((properties, required)) =
        schema["properties"].as_object().zip(schema["required"].as_array())
    else {
        return false;
    };
    schema["additionalProperties"] == false
        && properties.len() == required.len()
        && properties.iter().all(|(name, property)| {
            required.iter().any(|item| item == name) && is_plain(property, depth + 1)
        })
}
