//! Finds the jobs in a whole document: a list, one job, or an object that wraps a list.

use fleet_core::{Options, text};

use super::{
    Rows,
    fields::is_remark,
    value::{Field, Item, Value},
};
use crate::Result;
use crate::submit::names::normalise;

/// Options whose names, beside a list, describe the project and change nothing about its tasks.
const DESCRIPTIVE: [&str; 2] = ["priority", "repository"];
const PASSES: &str = "passes";

pub(super) fn read(document: Item, rows: &mut Rows) -> Result<()> {
    let list = match &document.value {
        Value::List(items) => Some(&**items),
        Value::Object(fields) => {
            wrapped_list(fields, rows).map_err(|cause| rows.error(document.line, cause))?
        }
        _ => None,
    };
    let Some(list) = list else { return rows.push_item(document) };
    for item in list {
        match unless_done(item, rows) {
            Some(item) => rows.push_item(item)?,
            None => rows.pass_over_done_task(),
        }
    }
    Ok(())
}

/// The task without its `passes`, or `None` if that is true, as a `prd.json` ticks a task off.
fn unless_done(task: &Item, rows: &Rows) -> Option<Item> {
    let Value::Object(fields) = &task.value else { return Some(task.clone()) };
    let is_tick = |(name, value): &Field| {
        name == PASSES && !rows.wants(PASSES) && value.to_json().is_boolean()
    };
    match fields.iter().find(|field| is_tick(field)) {
        None => Some(task.clone()),
        Some((_, passes)) if passes.to_json() == true => None,
        Some(_) => {
            let others = fields.iter().filter(|field| !is_tick(field)).cloned();
            Some(Item { line: task.line, value: Value::Object(others.collect()) })
        }
    }
}

/// The list of tasks that an object wraps. It is `None` if the object is a job itself.
fn wrapped_list<'a>(fields: &'a [Field], rows: &Rows) -> Result<Option<&'a [Item]>, String> {
    let mut lists = Vec::new();
    for (name, value) in fields {
        let Value::List(items) = value else { continue };
        let known_as = normalise(name);
        if rows.wants(&known_as) {
            return Ok(None);
        }
        if !rows.reads(&known_as) && !is_remark(&known_as) && could_be_tasks(items, rows) {
            lists.push((name.as_str(), &**items));
        }
    }
    // A project and each of its tasks may both have the `description` that a template uses.
    let tasks_fill_template = rows.has_template()
        && lists.iter().flat_map(|(_, items)| *items).any(|item| match &item.value {
            Value::Object(fields) => gives_prompt(fields, rows),
            _ => false,
        });
    let has_prompt = fields.iter().any(|(name, _)| normalise(name) == "prompt");
    if has_prompt || (gives_prompt(fields, rows) && !tasks_fill_template) {
        return Ok(None);
    }
    match lists[..] {
        [] => Ok(None),
        [(name, items)] => refuse_options_beside(name, fields).map(|()| Some(items)),
        _ => {
            let names: Vec<&str> = lists.iter().map(|(name, _)| *name).collect();
            Err(format!(
                "there are several lists that could be the jobs (`{}`); give fleet just one of them",
                text::clip(&names.join("`, `"), 200)
            ))
        }
    }
}

fn gives_prompt(fields: &[Field], rows: &Rows) -> bool {
    fields.iter().any(|(name, _)| rows.wants(&normalise(name)))
}

/// An empty list counts, so that `done` is not run just because `todo` has run out.
fn could_be_tasks(items: &[Item], rows: &Rows) -> bool {
    let could_be_task = |item: &Item| match item.value {
        Value::Object(_) => true,
        Value::Text(_) => !rows.has_template() || rows.wants("line"),
        _ => false,
    };
    items.is_empty() || items.iter().any(could_be_task)
}

/// Whoever writes `access: read` above a list expects it to hold, so it cannot be passed over.
fn refuse_options_beside(list: &str, fields: &[Field]) -> Result<(), String> {
    for (name, value) in fields {
        let name = normalise(name);
        // No revision is a mapping, and `base` is the usual name for one that YAML's rows merge.
        if name == "base" && matches!(value, Value::Object(_)) {
            continue;
        }
        if Options::NAMES.contains(&name.as_str()) && !DESCRIPTIVE.contains(&name.as_str()) {
            return Err(format!(
                "`{name}` is beside the list `{}`, and applies to no job; put it in each job, or pass --{name}",
                text::clip(list, 80)
            ));
        }
    }
    Ok(())
}
