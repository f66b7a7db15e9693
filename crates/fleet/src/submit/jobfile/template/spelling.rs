//! Hands values to MiniJinja, which by itself would print 3.10 as 3.1 and `true` as `True`.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
    sync::Arc,
};

use minijinja::{
    ErrorKind, Output, State,
    value::{Enumerator, Object, ObjectRepr, Serde, ValueKind},
};

use crate::submit::{MAX_PROMPT_BYTES, jobfile::value::Value};

/// The variable that holds the [`table`]. No template can write this name.
pub(super) const TABLE: &str = "<spellings>";

/// How a template is given a literal such as 3.10.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// The number 3.1.
    Meaning,
    /// The text "3.1".
    PrintedMeaning,
    /// The text "3.10".
    Typed,
}

/// Whether a value has no spelling to lose.
pub(super) fn is_plain(value: &Value) -> bool {
    match value {
        Value::Text(_) => true,
        Value::Literal(typed) => typed.parse::<i64>().is_ok_and(|n| n.to_string() == *typed),
        _ => false,
    }
}

pub(super) fn convert(value: &Value, form: Form) -> minijinja::Value {
    let parts: minijinja::Value = match (value, form) {
        (Value::Text(text), _) => return text.as_str().into(),
        (Value::List(items), _) => {
            items.iter().map(|item| convert(&item.value, form)).collect::<Vec<_>>().into()
        }
        (Value::Object(fields), _) => {
            let fields = fields.iter().map(|(name, value)| (name.clone(), convert(value, form)));
            fields.collect::<BTreeMap<_, _>>().into()
        }
        (literal, Form::PrintedMeaning) if !is_plain(literal) => {
            return meaning(literal).to_string().into();
        }
        (literal, Form::Typed) if !is_plain(literal) => return literal.to_string().into(),
        (literal, _) => return meaning(literal),
    };
    minijinja::Value::from_object(Collection { parts, typed: value.clone() })
}

fn meaning(literal: &Value) -> minijinja::Value {
    // MiniJinja has wider integers than serde_json.
    if let Value::Literal(typed) = literal
        && let Ok(whole) = typed.parse::<i128>()
    {
        return i64::try_from(whole).map_or(whole.into(), Into::into);
    }
    Serde(literal.to_json()).into()
}

/// The spelling of each literal in `values`, by the way that MiniJinja would print it.
pub(super) fn table(values: &[&Value]) -> minijinja::Value {
    let mut spellings = BTreeMap::new();
    let mut unseen = values.to_vec();
    while let Some(value) = unseen.pop() {
        match value {
            Value::Text(_) => {}
            Value::List(items) => unseen.extend(items.iter().map(|item| &item.value)),
            Value::Object(fields) => unseen.extend(fields.iter().map(|(_, value)| value)),
            literal => drop(spellings.insert(meaning(literal).to_string(), literal.to_string())),
        }
    }
    spellings.into()
}

/// Prints the value of a `{{ }}`, in its spelling if the [`table`] has one.
pub(super) fn print(
    out: &mut Output,
    state: &mut State,
    value: &minijinja::Value,
) -> Result<(), minijinja::Error> {
    if matches!(value.kind(), ValueKind::Number | ValueKind::Bool | ValueKind::None)
        && let Some(table) = state.lookup(TABLE)
        && let Ok(typed) = table.get_attr(&value.to_string())
        && !typed.is_undefined()
    {
        return minijinja::escape_formatter(out, state, &typed);
    }
    if value.as_object().is_some() && !fits_in_a_prompt(value) {
        return Err(ErrorKind::OutOfFuel.into());
    }
    minijinja::escape_formatter(out, state, value)
}

/// A list such as `[1] * 99999999` is made as it is printed, and uses no fuel until that is over.
fn fits_in_a_prompt(collection: &minijinja::Value) -> bool {
    collection.len().unwrap_or(0) < MAX_PROMPT_BYTES
        && write!(Room(MAX_PROMPT_BYTES), "{collection}").is_ok()
}

/// Takes this many more bytes, and then fails.
struct Room(usize);

impl Write for Room {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = self.0.checked_sub(text.len()).ok_or(fmt::Error)?;
        Ok(())
    }
}

/// A list or an object that prints as JSON.
struct Collection {
    parts: minijinja::Value,
    typed: Value,
}

impl Object for Collection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(self.typed, Value::List(_)) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        self.parts.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.parts.as_object().map_or(Enumerator::Empty, |parts| parts.enumerate())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.typed)
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.typed)
    }
}
