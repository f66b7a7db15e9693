//! JSON Lines, JSON arrays, and an object that wraps an array.

use std::fmt;

use serde::{
    Deserialize,
    de::{MapAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

use super::{
    LineCounter, Rows, TITLE_LINES,
    value::{Item, MAX_DEPTH, Value},
    wrapper,
};
use crate::Result;

/// Whether text of no known format is meant as JSON, even if it is not valid.
pub(super) fn is_likely(text: &str) -> bool {
    let text = text.trim_start();
    if matches!(text.lines().next().map(str::trim_end), Some("[" | "{")) {
        return true;
    }
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    let is_object = |line: &str| line.starts_with("{\"") && line.ends_with(['}', ',']);
    match (marks.next(), marks.next()) {
        (Some('{'), Some('"' | '}' | '\'')) | (Some('['), Some('{' | '"' | ']')) => true,
        // JavaScript leaves the quotes off names.
        (Some('{'), _) => marks.find(|c| !c.is_alphanumeric()) == Some(':'),
        // Below a comment or a Markdown fence, each line of it would be taken for a prompt.
        (Some('#' | '/' | '`'), _) => {
            let mut lines = text.lines().take(TITLE_LINES).map(str::trim);
            lines.any(|line| line == "[" || line == "{" || is_object(line.trim_matches(['[', ']'])))
        }
        _ => false,
    }
}

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let mut parser = Parser { text, lines: LineCounter::default() };
    if text.trim_start().starts_with('[') {
        // There are several arrays where the pages of some tool's output were joined.
        for array in Deserializer::from_str(text).into_iter::<Vec<&RawValue>>() {
            for raw in array.map_err(|error| rows.error(error.line(), invalid(error)))? {
                rows.push_item(parser.job(raw, rows)?)?;
            }
        }
        return Ok(());
    }
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        let raw = match values.next() {
            Some(Ok(raw)) => raw,
            // A job that lacks its closing brace is only found out on a later line.
            Some(Err(error)) => {
                return Err(rows.error(parser.lines.at(text, start), invalid(error)));
            }
            None => return Ok(()),
        };
        let item = parser.job(raw, rows)?;
        if raw.get().len() == text.trim().len() {
            return wrapper::read(item, rows);
        }
        rows.push_item(item)?;
    }
}

fn invalid(error: serde_json::Error) -> String {
    format!("not valid JSON: {error}")
}

/// Takes JSON apart one level at a time, which is how serde_json shows a number's spelling.
struct Parser<'a> {
    text: &'a str,
    lines: LineCounter,
}

impl Parser<'_> {
    fn job(&mut self, raw: &RawValue, rows: &Rows) -> Result<Item> {
        let line = self.line_of(raw);
        let value = self.value(raw, 0).map_err(|cause| rows.error(line, cause))?;
        Ok(Item { line, value })
    }

    fn line_of(&mut self, raw: &RawValue) -> usize {
        self.lines.at(self.text, raw.get().as_ptr().addr() - self.text.as_ptr().addr())
    }

    fn value(&mut self, raw: &RawValue, depth: usize) -> Result<Value, String> {
        let json = raw.get();
        match json.chars().next() {
            Some('[' | '{') if depth == MAX_DEPTH => {
                Err(format!("this is nested more than {MAX_DEPTH} deep"))
            }
            Some('[') => {
                let mut items = Vec::new();
                for raw in serde_json::from_str::<Vec<&RawValue>>(json).map_err(invalid)? {
                    let line = self.line_of(raw);
                    items.push(Item { line, value: self.value(raw, depth + 1)? });
                }
                Ok(Value::List(items.into()))
            }
            Some('{') => {
                let mut fields = Vec::new();
                for (name, raw) in serde_json::from_str::<RawFields>(json).map_err(invalid)?.0 {
                    fields.push((name, self.value(raw, depth + 1)?));
                }
                Ok(Value::Object(fields.into()))
            }
            Some('"') => serde_json::from_str(json).map(Value::Text).map_err(invalid),
            Some('n') => Ok(Value::Null),
            _ => Ok(Value::Literal(json.to_owned())),
        }
    }
}

/// An object's fields in their order, with any that are repeated.
struct RawFields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawFields<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for RawFields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
