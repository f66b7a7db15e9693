//! What the name and the value of a job's field mean.

use fleet_core::{Options, text};
use serde_json::{Map, Value as Json};

use super::value::Value;

/// Fields that are there for people to read.
const REMARKS: [&str; 3] = ["comment", "note", "remark"];

/// The name of every field that means something to fleet.
pub(super) fn known() -> impl Iterator<Item = &'static str> {
    ["id", "prompt", "after"].into_iter().chain(Options::NAMES.iter().copied())
}

pub(super) fn is_remark(name: &str) -> bool {
    REMARKS.contains(&name.trim_end_matches('s'))
}

/// The known name that `name` is one slip away from. Short ones are a slip away from too much.
pub(super) fn misspelt(name: &str) -> Option<&'static str> {
    let comparable = |known: &&str| known.len() > 4 && known.len().abs_diff(name.len()) <= 1;
    // This is asked of every field in every row, and one slip cannot change both ends of a name.
    let shares_an_end =
        |known: &&str| name.starts_with(&known[..1]) || name.ends_with(&known[known.len() - 1..]);
    known()
        .filter(comparable)
        .filter(shares_an_end)
        .find(|known| strsim::osa_distance(known, name) == 1)
}

/// Whether this is a tracker's priority, such as `High` or `P1`, which says nothing to fleet.
pub(super) fn is_worded_priority(name: &str, value: &Value) -> bool {
    name == "priority"
        && matches!(value, Value::Text(text) if text.trim().starts_with(char::is_alphabetic))
}

pub(super) fn parse_id(value: &Value) -> Result<String, String> {
    match value {
        Value::Text(typed) | Value::Literal(typed) => Ok(typed.clone()),
        _ => Err("an `id` is text or a number".into()),
    }
}

/// The names in an `after`: a list of them, or one text with commas between.
pub(super) fn parse_after(value: &Value) -> Result<Vec<String>, String> {
    let refusal = || "`after` is a list of ids".to_owned();
    match value {
        Value::Text(text) | Value::Literal(text) => {
            let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
            Ok(names.map(str::to_owned).collect())
        }
        Value::List(items) => {
            items.iter().map(|item| parse_id(&item.value).map_err(|_| refusal())).collect()
        }
        _ => Err(refusal()),
    }
}

/// The value of the option `name`. Where that takes text, `model: 4.10` means "4.10".
pub(super) fn option_value(name: &str, value: &Value) -> Json {
    match (name, value) {
        (
            "model" | "effort" | "cwd" | "prefer" | "system" | "system_text" | "base" | "escalate"
            | "escalate_effort" | "review" | "protect" | "check",
            Value::Literal(typed),
        ) => typed.as_str().into(),
        _ => value.to_json(),
    }
}

/// One field at a time, so that an error can name it.
pub(super) fn parse_options(fields: &Map<String, Json>) -> Result<Options, String> {
    fields.iter().try_fold(Options::default(), |options, (name, value)| {
        let field = Json::Object(Map::from_iter([(name.clone(), typed(name, value)?)]));
        let one: Options =
            serde_json::from_value(field).map_err(|error| format!("`{name}`: {error}"))?;
        Ok(one.or(&options))
    })
}

/// A table has only text, where some options take a number or an object.
fn typed(name: &str, value: &Json) -> Result<Json, String> {
    let written = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let not = |what: &str| format!("`{name}` is {what}, not `{}`", text::clip(&written, 80));
    match name {
        // A data frame writes 2.0 in a column with gaps. 1.000 may be a thousand, and is refused.
        "priority" => (written.trim_end_matches(".0").parse::<i32>().map(Json::from))
            .map_err(|_| not("a whole number")),
        "repairs" => (written.trim_end_matches(".0").parse::<u32>().map(Json::from))
            .map_err(|_| not("a whole number")),
        "ceiling" => (written.trim_end_matches('%').trim_end().parse::<f64>().ok())
            .and_then(|percent| serde_json::Number::from_f64(percent).map(Json::Number))
            .ok_or_else(|| not("a percentage")),
        "network" => (written.to_lowercase().parse::<bool>().map(Json::from))
            .map_err(|_| not("true or false")),
        "schema" if written.starts_with('{') => serde_json::from_str(&written)
            .map_err(|error| format!("`schema` is not valid JSON: {error}")),
        _ => Ok(value.clone()),
    }
}
