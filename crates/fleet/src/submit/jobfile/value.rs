//! A field's value as it was typed. `serde_json::Value` would make 3.1 of 3.10.

use std::{fmt, sync::Arc};

/// How many lists and objects may be inside one another.
pub(super) const MAX_DEPTH: usize = 100;

/// A value in a job file. Clones share their lists and objects, as YAML's aliases do.
#[derive(Clone)]
pub(super) enum Value {
    Null,
    /// A number, `true` or `false`, in the file's spelling.
    Literal(String),
    Text(String),
    List(Arc<[Item]>),
    /// A map would keep only the last of two fields with one name.
    Object(Arc<[Field]>),
}

pub(super) type Field = (String, Value);

/// A value that may be a job, with the line on which it starts.
#[derive(Clone)]
pub(super) struct Item {
    pub(super) line: usize,
    pub(super) value: Value,
}

impl Value {
    pub(super) fn is_blank(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.trim().is_empty(),
            _ => false,
        }
    }

    /// About how many bytes it takes to write.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Null => 4,
            Self::Literal(text) | Self::Text(text) => text.len() + 2,
            Self::List(items) => items.iter().map(|item| item.value.size() + 2).sum(),
            Self::Object(fields) => {
                fields.iter().map(|(name, value)| name.len() + value.size() + 4).sum()
            }
        }
    }

    /// As JSON, in which a number that would lose its spelling is text.
    pub(super) fn as_typed(&self) -> serde_json::Value {
        match self {
            Self::Literal(typed) => {
                let meaning = literal_to_json(typed);
                let spelling = meaning.to_string();
                if spelling == *typed { meaning } else { typed.as_str().into() }
            }
            Self::List(items) => items.iter().map(|item| item.value.as_typed()).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(name, value)| (name.clone(), value.as_typed())).collect()
            }
            Self::Null | Self::Text(_) => self.to_json(),
        }
    }

    /// What the value means, without its spelling.
    pub(super) fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Literal(typed) => literal_to_json(typed),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(name, value)| (name.clone(), value.to_json())).collect()
            }
        }
    }
}

fn literal_to_json(typed: &str) -> serde_json::Value {
    if let Ok(value) = serde_json::from_str(&typed.to_ascii_lowercase()) {
        return value;
    }
    // YAML also has `007`, `+1` and `.5`.
    if let Ok(whole) = typed.parse::<i64>() {
        return whole.into();
    }
    match typed.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        _ => typed.into(),
    }
}

/// Shows the value as JSON, with each literal in its own spelling.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        let comma = |index: usize| if index == 0 { "" } else { ", " };
        match self {
            Self::Null => f.write_str("null"),
            Self::Literal(typed) => f.write_str(typed),
            Self::Text(text) => write!(f, "{}", quoted(text)),
            Self::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{}", comma(index), item.value)?;
                }
                f.write_str("]")
            }
            Self::Object(fields) => {
                f.write_str("{")?;
                for (index, (name, value)) in fields.iter().enumerate() {
                    write!(f, "{}{}: {value}", comma(index), quoted(name))?;
                }
                f.write_str("}")
            }
        }
    }
}
