//! YAML. It is built from the parser's events, which have each scalar as it was typed.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, Span, Tag};

use super::{
    Rows,
    value::{Field, Item, MAX_DEPTH, Value},
    wrapper,
};
use crate::submit::names::normalise;
use crate::{Hint, Problem, Result};

/// How much all the aliases of a file may stand for. A few lines of them can mean terabytes.
const MAX_ALIASED_BYTES: usize = 100_000_000;
/// About what a value takes in memory, apart from its text.
const BYTES_PER_VALUE: usize = 64;

/// Whether text of no known format is meant as YAML, even if it is not valid.
pub(super) fn is_likely(text: &str, rows: &Rows) -> bool {
    let mut lines = text.lines().map(str::trim_end).filter(|line| {
        let line = line.trim_start();
        !line.is_empty() && !line.starts_with('#')
    });
    let Some(first) = lines.next() else { return false };
    let is_item = |line: &str| line == "-" || line.starts_with("- ");
    let is_nested = |line: &str| is_item(line) || line.starts_with([' ', '\t']);
    if first == "---" || first.starts_with("%YAML") {
        return true;
    }
    if is_item(first.trim_start()) {
        return lines.all(|line| is_nested(line) || line == "---" || line == "...");
    }
    // Prompts such as `fix: the typo` look like a mapping too, so it takes more than that.
    let Some((key, value)) = split_key(first) else { return false };
    let key = normalise(key);
    key == "id" || rows.wants(&key) || value.starts_with(['[', '{']) || lines.any(is_nested)
}

/// The two halves of a line such as `tasks:` or `name: x`.
fn split_key(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_word = key.chars().all(|c| c.is_alphanumeric() || "_-$".contains(c));
    (is_word && (value.is_empty() || value.starts_with(' '))).then(|| (key, value.trim()))
}

/// Whether some line begins a block of text, in which anything at all may stand.
pub(super) fn has_block_of_text(text: &str) -> bool {
    text.lines().any(|line| {
        let before = line.trim_end().trim_end_matches(['-', '+']).strip_suffix(['|', '>']);
        before.is_some_and(|before| before.ends_with(": ") || before.ends_with("- "))
    })
}

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let mut builder = Builder { doubtful_ends: doubtful_ends(text), ..Builder::default() };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            rows.error(error.marker().line(), format!("not valid YAML: {}", error.info()))
        })?;
        let document = builder.take(event, span);
        let Some(document) = document.map_err(|cause| rows.error(span.start.line(), cause))? else {
            continue;
        };
        match document.value {
            Value::Null => {}
            Value::List(_) | Value::Object(_) => wrapper::read(document, rows)?,
            // YAML would join all the lines into one prompt.
            Value::Literal(_) | Value::Text(_) => {
                let why = Problem::new("this YAML is no list of jobs").hinting(Hint::Lines);
                return Err(rows.error(document.line, why));
            }
        }
    }
    Ok(())
}

/// The line and column at which `Fix bug #12` would end, since YAML takes `#12` for a comment.
fn doubtful_ends(text: &str) -> HashSet<(usize, usize)> {
    let mut ends = HashSet::new();
    for (number, line) in (1..).zip(text.lines()) {
        if let Some((before, comment)) = line.split_once(" #")
            && comment.starts_with(|c: char| c.is_ascii_digit())
        {
            ends.insert((number, before.trim_end().chars().count()));
        }
    }
    ends
}

/// A value, with its extent once every alias in it is written out.
#[derive(Clone)]
struct Node {
    item: Item,
    bytes: usize,
    depth: usize,
}

/// A list or a mapping whose end has yet to come.
struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    aliased_bytes: usize,
    doubtful_ends: HashSet<(usize, usize)>,
}

impl Builder {
    /// Takes the next event, and gives the document that it completes, if any.
    fn take(&mut self, event: Event, span: Span) -> Result<Option<Item>, String> {
        let line = span.start.line();
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                check_tag(tag.as_deref())?;
                self.open.push(Open { line, anchor, children: Vec::new() });
                return self.check_depth(0).map(|()| None);
            }
            Event::SequenceEnd => self.close(|items| Ok(Value::List(items.into())))?,
            Event::MappingEnd => self.close(mapping)?,
            Event::Scalar(text, style, anchor, tag) => {
                check_tag(tag.as_deref())?;
                let bytes = BYTES_PER_VALUE + text.len();
                let is_text =
                    style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                let value =
                    if is_text { Value::Text(text.into()) } else { self.plain(text.into(), span)? };
                (Node { item: Item { line, value }, bytes, depth: 0 }, anchor)
            }
            Event::Alias(anchor) => (self.alias(anchor, line)?, 0),
            _ => return Ok(None),
        };
        // The parser numbers anchors from 1.
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node.item)) };
        parent.children.push(node);
        Ok(None)
    }

    /// Ends the innermost list or mapping, and gives it with its anchor.
    fn close(
        &mut self,
        build: fn(Vec<Item>) -> Result<Value, String>,
    ) -> Result<(Node, usize), String> {
        let Open { line, anchor, children } = self.open.pop().ok_or("not valid YAML")?;
        let bytes = BYTES_PER_VALUE + children.iter().map(|child| child.bytes).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let value = build(children.into_iter().map(|child| child.item).collect())?;
        Ok((Node { item: Item { line, value }, bytes, depth }, anchor))
    }

    fn alias(&mut self, anchor: usize, line: usize) -> Result<Node, String> {
        let mut node =
            self.anchors.get(&anchor).ok_or("an alias is inside its own anchor")?.clone();
        self.check_depth(node.depth)?;
        self.aliased_bytes += node.bytes;
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            return Err("the aliases stand for more than the limit of 100 MB".into());
        }
        node.item.line = line;
        Ok(node)
    }

    fn check_depth(&self, below: usize) -> Result<(), String> {
        if self.open.len() + below > MAX_DEPTH {
            return Err(format!("this is nested more than {MAX_DEPTH} deep"));
        }
        Ok(())
    }

    /// What a scalar with no quotes is. As in YAML 1.2, `no` and `on` are text.
    fn plain(&self, text: String, span: Span) -> Result<Value, String> {
        let is_number = text.parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
        match text.as_str() {
            "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Ok(Value::Literal(text)),
            _ if is_number => Ok(Value::Literal(text)),
            _ if self.doubtful_ends.contains(&(span.end.line(), span.end.col())) => Err(
                "YAML would drop the `#` and all after it; put quotes round the text, or a space after the `#` of a comment"
                    .into(),
            ),
            _ => Ok(Value::Text(text)),
        }
    }
}

/// A tag such as `!include` stands for something that only its own program knows.
fn check_tag(tag: Option<&Tag>) -> Result<(), String> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => {
            Err(format!("fleet does not know the tag `!{}`; put quotes round text", tag.suffix))
        }
        _ => Ok(()),
    }
}

/// Makes an object of keys and values in turn. `<<` brings in the fields that it does not have.
fn mapping(children: Vec<Item>) -> Result<Value, String> {
    let mut fields: Vec<Field> = Vec::new();
    let mut merged = Vec::new();
    let mut children = children.into_iter().map(|child| child.value);
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let (Value::Text(name) | Value::Literal(name)) = key else {
            return Err(
                "a field's name must be text; put quotes round text that starts with `{`".into()
            );
        };
        match (name.as_str(), value) {
            ("<<", Value::List(items)) => {
                merged.extend(items.iter().map(|item| item.value.clone()))
            }
            ("<<", value) => merged.push(value),
            (_, value) => fields.push((name, value)),
        }
    }
    let mut names: HashSet<String> = fields.iter().map(|(name, _)| name.clone()).collect();
    for source in merged {
        let Value::Object(inherited) = source else {
            return Err("`<<` takes a mapping, or a list of them".into());
        };
        for field in inherited.iter() {
            if names.insert(field.0.clone()) {
                fields.push(field.clone());
            }
        }
    }
    Ok(Value::Object(fields.into()))
}
