//! JSON Lines, and JSON arrays.

use serde_json::{Deserializer, Value, value::RawValue};

use super::{LineCounter, Rows};
use crate::Result;

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let mut lines = LineCounter::default();
    let mut push = |item: &RawValue, rows: &mut Rows| {
        let line = lines.at(text, item.get().as_ptr().addr() - text.as_ptr().addr());
        match serde_json::from_str(item.get()) {
            Ok(Value::Object(fields)) => rows.push(line, fields),
            Ok(Value::String(text)) => rows.push_line(line, &text),
            Ok(_) => Err(rows.error(line, "a job is an object with a `prompt`, or a string")),
            Err(error) => Err(invalid(rows, line, &error)),
        }
    };
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> =
            serde_json::from_str(text).map_err(|e| invalid(rows, e.line(), &e))?;
        return items.into_iter().try_for_each(|item| push(item, rows));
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
