//! The tools' results, kept small enough for a model's context.

use std::{any::Any, fmt::Display};

use fleet::{Outcome, internal::text};
use rmcp::model::{CallToolResult, ContentBlock, IntoContents};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The most bytes of an answer in one result.
const PAGE: usize = 24_000;
/// The most bytes of any other text.
pub(super) const LONGEST_TEXT: usize = 2000;
/// The most bytes of any list.
const LONGEST_LIST: usize = 16_000;

pub(super) type Reply = Result<CallToolResult, Refusal>;

/// Why a call did nothing. It goes to the model, which may be able to mend its call.
#[derive(Serialize, Deserialize)]
pub(super) struct Refusal(String);

impl<E: Display + 'static> From<E> for Refusal {
    fn from(error: E) -> Self {
        let message = match (&error as &dyn Any).downcast_ref::<fleet::Error>() {
            Some(error) => error.worded(crate::advice::for_agent),
            None => error.to_string(),
        };
        Self(text::clip(&message, LONGEST_TEXT))
    }
}

impl IntoContents for Refusal {
    fn into_contents(self) -> Vec<ContentBlock> {
        self.0.into_contents()
    }
}

pub(super) fn report(mut value: Value) -> CallToolResult {
    shorten(&mut value);
    CallToolResult::structured(value)
}

/// An outcome, with the page of its answer that starts at `offset`.
pub(super) fn outcome(mut outcome: Outcome, offset: usize) -> CallToolResult {
    let answer = std::mem::take(&mut outcome.text);
    let data = outcome.data.take();
    let mut value = json!(outcome);
    shorten(&mut value);
    add_page(&mut value, "text", &answer, offset);
    // Cut short, it would no longer match its schema. The text holds all of it.
    value["data"] = data.filter(|data| data.to_string().len() <= PAGE).into();

    // The structured form can hold only rounded numbers.
    let typed = crate::output::to_json(&value).unwrap_or_else(|_| value.to_string());
    let mut result = CallToolResult::structured(value);
    result.content = typed.into_contents();
    result
}

/// Puts the page of `whole` that starts at `offset` in a `field`, and says where any next one starts.
pub(super) fn add_page(value: &mut Value, field: &str, whole: &str, offset: usize) {
    let start = whole.floor_char_boundary(offset);
    let end = whole.floor_char_boundary(start + PAGE);
    value[field] = whole[start..end].into();
    if end < whole.len() {
        value["next_offset"] = end.into();
    }
}

/// Cuts long texts and lists. A list that is cut ends by saying how much is missing.
pub(super) fn shorten(value: &mut Value) {
    match value {
        Value::String(long) => *long = text::clip(long, LONGEST_TEXT),
        Value::Object(fields) => fields.values_mut().for_each(shorten),
        Value::Array(items) => {
            let mut bytes = 0;
            let last = items.iter_mut().position(|item| {
                shorten(item);
                bytes += item.to_string().len();
                bytes > LONGEST_LIST
            });
            if let Some(kept) = last.map(|last| last + 1).filter(|&kept| kept < items.len()) {
                let missing = items.drain(kept..).count();
                items.push(format!("… and {missing} more").into());
            }
        }
        _ => {}
    }
}
