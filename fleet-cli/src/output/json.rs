//! JSON as fleet prints it, in which an outcome's `data` has its numbers as the agent typed them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// The parts of an outcome, or of what has one in it, as they stand in its JSON.
#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(borrow)]
    outcome: Option<Box<Parts<'a>>>,
}

/// One line of JSON, for any value.
///
/// The library's types serialise to plain numbers, so that they suit every format. The spelling is
/// put back here, which serves outcomes, events and front ends' own wrappers alike.
pub(crate) fn to_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = serde_json::to_string(value)?;
    if let Some((place, typed)) = typed_data(&json) {
        json.replace_range(place, &typed);
    }
    Ok(json)
}

/// Where the `data` is in `json`, and what should be there.
fn typed_data(json: &str) -> Option<(std::ops::Range<usize>, String)> {
    // Most lines are events, of which there can be a flood.
    if !json.contains("\"data\":") {
        return None;
    }
    let mut parts: Parts = serde_json::from_str(json).ok()?;
    if let Some(outcome) = parts.outcome {
        parts = *outcome;
    }
    let data = parts.data?.get();
    let text = parts.text?.get();
    let value: Value = serde_json::from_str(data).ok()?;
    let text: String = serde_json::from_str(text).ok()?;
    let start = data.as_ptr().addr() - json.as_ptr().addr();
    Some((start..start + data.len(), fleet::internal::data_as_typed(&value, &text)))
}
