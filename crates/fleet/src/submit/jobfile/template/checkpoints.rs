//! Stops a template from building a list that is huge or deep, and yet costs it almost no steps.
//!
//! MiniJinja charges for turning a list into text only afterwards, and recurses to drop one. It has
//! no hook for operators or for `set`, so filters are written into the source to check their values.

use minijinja::{Environment, Error, ErrorKind, State, Value, machinery::Token, value::ValueKind};

use super::Lexeme;
use crate::submit::jobfile::value::MAX_DEPTH;

const BYTES_PER_STEP: usize = 64;

/// Adds the filters to `environment`, and returns `source` with calls to them.
pub(super) fn install(environment: &mut Environment, source: &str, lexemes: &[Lexeme]) -> String {
    environment.add_filter("_factor", factor);
    environment.add_filter("_stored", stored);

    // Each piece of text, with the index of the token that it goes after.
    let mut additions = Vec::new();
    for (index, [(first, _), (second, _)]) in lexemes.array_windows().enumerate() {
        match (first, second) {
            // This spreads a list over a call's arguments.
            (Token::ParenOpen | Token::Comma, Token::Mul) => {}
            (_, Token::Mul) => {
                additions.push((index, "|_factor "));
                additions.extend(operand_end(lexemes, index + 2).map(|end| (end, "|_factor ")));
            }
            (Token::BlockStart, Token::Ident("set")) => {
                if let Some((sign, end)) = assignment(lexemes, index) {
                    additions.extend([(sign, "("), (end, ")|_stored ")]);
                }
            }
            _ => {}
        }
    }
    // A factor's filter goes inside the bracket that ends at the same token.
    additions.sort_by_key(|&(index, text)| (index, text.starts_with(')')));

    let mut checked = String::new();
    let mut copied = 0;
    for (index, text) in additions {
        let end = lexemes[index].1.end_offset as usize;
        checked.extend([&source[copied..end], text]);
        copied = end;
    }
    checked + &source[copied..]
}

/// The last token of the operand that begins at `start`, with its lookups, calls and filters.
fn operand_end(lexemes: &[Lexeme], start: usize) -> Option<usize> {
    let mut depth = 0_usize;
    for (index, [(token, _), (next, _)]) in (start..).zip(lexemes.get(start..)?.array_windows()) {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                depth = depth.checked_sub(1)?;
            }
            Token::VariableEnd | Token::BlockEnd => return None,
            Token::Plus | Token::Minus | Token::Dot | Token::Pipe => continue,
            _ => {}
        }
        let goes_on = matches!(
            next,
            Token::Dot
                | Token::Pipe
                | Token::ParenOpen
                | Token::BracketOpen
                | Token::Str(_)
                | Token::String(_)
        );
        if depth == 0 && !goes_on {
            return Some(index);
        }
    }
    None
}

/// The `=` of the `set` tag that begins at `start`, and the last token of its value.
fn assignment(lexemes: &[Lexeme], start: usize) -> Option<(usize, usize)> {
    let tag = &lexemes[start..];
    let end = tag.iter().position(|(token, _)| matches!(token, Token::BlockEnd))? - 1;
    let sign =
        tag[..end].iter().position(|(token, _)| matches!(token, Token::Assign | Token::Pipe))?;
    // After a `|` it is a block of text that is set, and any `=` is a filter's.
    matches!(tag[sign].0, Token::Assign).then_some((start + sign, start + end))
}

fn factor(value: Value) -> Result<Value, Error> {
    if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return Err(Error::new(ErrorKind::InvalidOperation, "a list cannot be repeated with `*`"));
    }
    Ok(value)
}

fn stored(state: &State, value: Value) -> Result<Value, Error> {
    pay_for_contents(state, &value, 0)?;
    Ok(value)
}

/// Charges for each item as often as it occurs, which a list that holds another twice doubles.
fn pay_for_contents(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        return Ok(());
    }
    if depth == MAX_DEPTH {
        let why = format!("a value is nested more than {MAX_DEPTH} deep");
        return Err(Error::new(ErrorKind::InvalidOperation, why));
    }
    for mut item in value.try_iter().into_iter().flatten() {
        if value.kind() == ValueKind::Map {
            item = value.get_item(&item)?;
        }
        state.consume_fuel(1 + (item.as_str().map_or(0, str::len) / BYTES_PER_STEP) as u64)?;
        pay_for_contents(state, &item, depth + 1)?;
    }
    Ok(())
}
