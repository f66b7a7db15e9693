//! The JSON value that ends an answer.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};

/// An outcome's `data` as JSON, with each number as its `text` has it.
///
/// A [`Value`] makes 3.1 of 3.10, and rounds a number that needs over 64 bits. The text does neither.
///
/// ```
/// let text = r#"It needs {"python": 3.10}"#;
/// let data = serde_json::json!({"python": 3.1});
/// assert_eq!(fleet::internal::data_as_typed(&data, text), r#"{"python":3.10}"#);
/// ```
pub fn data_as_typed(data: &Value, text: &str) -> String {
    let typed = closing_json(text).ok().and_then(|(json, _)| serde_json::from_str(json).ok());
    respell(data, typed)
}

/// Only the spelling of an equal number is taken from `typed`. All else is as it was validated and
/// masked in `data`.
fn respell(data: &Value, typed: Option<&RawValue>) -> String {
    let typed = typed.map_or("", RawValue::get);
    match data {
        Value::Number(_) if serde_json::from_str::<Value>(typed).is_ok_and(|n| n == *data) => {
            typed.to_owned()
        }
        Value::Array(items) => {
            let typed: Vec<&RawValue> = serde_json::from_str(typed).unwrap_or_default();
            let item = |(index, item)| respell(item, typed.get::<usize>(index).copied());
            format!("[{}]", items.iter().enumerate().map(item).collect::<Vec<_>>().join(","))
        }
        Value::Object(fields) => {
            let typed: HashMap<String, &RawValue> = serde_json::from_str(typed).unwrap_or_default();
            let field = |(name, value): (&String, &Value)| {
                let value = respell(value, typed.get(name).copied());
                format!("{}:{value}", Value::from(name.as_str()))
            };
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
        }
        _ => data.to_string(),
    }
}

/// The JSON that ends a message, bare or in a fenced block, with its value. Any other may be only an
/// example.
pub(crate) fn closing_json(message: &str) -> Result<(&str, Value), String> {
    let error = match parse(message) {
        Ok(whole) => return Ok(whole),
        Err(error) => error,
    };
    let unfenced = message.trim_end().strip_suffix("```");
    if let Some((_, block)) = unfenced.and_then(|text| text.rsplit_once("```"))
        && let Ok(block) = parse(block.trim_start_matches(char::is_alphabetic))
    {
        return Ok(block);
    }
    last_value(unfenced.unwrap_or(message))
        .ok_or_else(|| format!("it is not JSON, and does not end with JSON ({error})"))
}

/// The object or array that ends `text`, unless it is a piece of one that was cut short.
fn last_value(text: &str) -> Option<(&str, Value)> {
    for (start, _) in text.match_indices(['{', '[']) {
        match parse(&text[start..]) {
            Ok(found) => return Some(found),
            Err(error) if error.is_eof() => return None,
            Err(_) => {}
        }
    }
    None
}

fn parse(json: &str) -> serde_json::Result<(&str, Value)> {
    serde_json::from_str(json).map(|value| (json, value))
}
