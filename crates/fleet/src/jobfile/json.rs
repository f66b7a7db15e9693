//! JSON Lines, and JSON arrays.

use std::fmt;

use serde::{
    Deserialize,
    de::{MapAccess, Visitor},
};
use serde_json::{Deserializer, Value, value::RawValue};

use super::{LineCounter, Rows, TITLE_LINES};
use crate::Result;

/// Whether text of no known format is meant as JSON, even if it is not valid.
pub(super) fn is_likely(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    let is_object = |line: &str| line.starts_with("{\"") && line.ends_with(['}', ',']);
    match (marks.next(), marks.next()) {
        (Some('{'), Some('"' | '}' | '\'')) | (Some('['), Some('{' | '"' | ']')) => true,
        // Below a comment or a Markdown fence, each line of it would be taken for a prompt.
        (Some('#' | '/' | '`'), _) => {
            let mut lines = text.lines().take(TITLE_LINES).map(str::trim);
            lines.any(|line| line == "[" || is_object(line.trim_matches(['[', ']'])))
        }
        _ => false,
    }
}

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let mut lines = LineCounter::default();
    let mut push = |item: &RawValue, rows: &mut Rows| {
        let line = lines.at(text, item.get().as_ptr().addr() - text.as_ptr().addr());
        match serde_json::from_str(item.get()) {
            Ok(Item::Fields(fields)) => rows.push(line, fields),
            Ok(Item::Text(text)) => rows.push_line(line, &text),
            Err(error) if error.is_data() => Err(rows.error(line, EXPECTED)),
            Err(error) => Err(invalid(rows, line, &error)),
        }
    };
    if text.trim_start().starts_with('[') {
        // There are several arrays where the pages of some tool's output were joined.
        return Deserializer::from_str(text).into_iter::<Vec<&RawValue>>().try_for_each(|array| {
            let items = array.map_err(|error| invalid(rows, error.line(), &error))?;
            items.into_iter().try_for_each(|item| push(item, rows))
        });
    }
    let mut items = Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let start = text.len() - text[items.byte_offset()..].trim_start().len();
        match items.next() {
            Some(Ok(item)) => push(item, rows)?,
            // A job that lacks its closing brace is only found out on a later line.
            Some(Err(error)) => {
                return Err(invalid(rows, LineCounter::default().at(text, start), &error));
            }
            None => return Ok(()),
        }
    }
}

fn invalid(rows: &Rows, line: usize, error: &serde_json::Error) -> crate::Error {
    rows.error(line, format!("not valid JSON: {error}"))
}

const EXPECTED: &str = "a job is an object with a `prompt`, or a string";

/// A job as it is written. A map would keep only the last of two fields with one name.
enum Item {
    Fields(Vec<(String, Value)>),
    Text(String),
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ItemVisitor)
    }
}

struct ItemVisitor;

impl<'de> Visitor<'de> for ItemVisitor {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E>(self, text: &str) -> Result<Item, E> {
        Ok(Item::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Item, A::Error> {
        let fields = std::iter::from_fn(|| map.next_entry().transpose());
        fields.collect::<Result<_, _>>().map(Item::Fields)
    }
}
