//! Cursor's models: the list that its CLI prints, and what their ids tell.

use fleet_core::{Catalog, Model, Scope, Speed};

/// Cursor's choice among models, which may fall on either pool.
pub(crate) const AUTO: &str = "auto";
/// The labels of the two pools: that of Cursor's own models, and that of everybody else's.
pub(super) const OWN_POOL: &str = "auto";
pub(super) const OTHER_POOL: &str = "api";
/// `auto`, as the CLI and as the servers spell it.
pub(super) const ROUTED: [&str; 3] = [AUTO, "default", "default[*"];
pub(super) const OWN: [&str; 3] = ["composer*", "cursor-*", "grok-*"];

const HEADER: &str = "Available models";
const NONE_AVAILABLE: &str = "No models available";
const EFFORTS: [&str; 8] =
    ["none", "minimal", "low", "medium", "extra-high", "high", "xhigh", "max"];

/// The models that draw on Cursor's own pool.
pub(super) fn own_pool() -> Scope {
    Scope::only(ROUTED.into_iter().chain(OWN))
}

/// The models that can only draw on the third-party pool.
pub(super) fn other_pool() -> Scope {
    Scope::except(own_pool().models)
}

/// Reads what `models` printed, unless that is no list. Some builds exit with 0 on a dead login.
pub fn parse(listing: &str) -> Option<Catalog> {
    let listing = console::strip_ansi_codes(listing);
    let mut lines = listing.lines().map(str::trim);
    lines.find(|line| line.starts_with(HEADER) || line.starts_with(NONE_AVAILABLE))?;
    let mut models: Vec<Model> = lines.filter_map(entry).collect();

    // `max` is part of the name in `codex-max` if there is also a `codex-max-high`.
    let families: Vec<String> =
        models.iter().filter(|m| m.effort.is_some()).filter_map(|m| m.family.clone()).collect();
    for model in models.iter_mut().filter(|model| families.contains(&model.id)) {
        (model.family, model.effort) = (Some(model.id.clone()), None);
    }
    Some(models.into_iter().collect())
}

fn entry(line: &str) -> Option<Model> {
    let (id, label) = line.split_once(" - ")?;
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return None;
    }
    let label = label.replace('\u{200b}', "");
    let marks = [" (default)", " (current, default)", " (current)"];
    let mark = marks.into_iter().find(|mark| label.ends_with(mark)).unwrap_or_default();
    let words: Vec<&str> = label[..label.len() - mark.len()].split_whitespace().collect();
    Some(Model { label: Some(words.join(" ")), ..describe(id) })
}

/// All that a model's id tells of it.
pub(super) fn describe(id: &str) -> Model {
    let (family, effort) = split_effort(id);
    let has = |words: &[&str]| id.split('-').any(|word| words.contains(&word));
    let speed = if has(&["xhigh", "max"]) || has(&["thinking"]) && !has(&["fast", "low"]) {
        Speed::Slow
    } else if has(&["fast", "flash", "mini", "nano", "haiku", "composer"]) {
        Speed::Fast
    } else {
        Speed::Standard
    };
    Model {
        pool: Some(if own_pool().contains(id) { OWN_POOL } else { OTHER_POOL }.to_owned()),
        speed,
        // Whatever the list marks as the default, this is what fleet passes when no model is named.
        default: id == AUTO,
        family: Some(family),
        effort: effort.map(str::to_owned),
        ..Model::new(id)
    }
}

/// Takes the effort out of an id, in which only `-thinking` and `-fast` may follow it.
fn split_effort(id: &str) -> (String, Option<&'static str>) {
    let stem = id.trim_end_matches("-fast").trim_end_matches("-thinking");
    let split = EFFORTS.into_iter().find_map(|effort| {
        let name = stem.strip_suffix(effort)?.strip_suffix('-')?;
        let effort = if effort == "extra-high" { "xhigh" } else { effort };
        Some((format!("{name}{}", &id[stem.len()..]), Some(effort)))
    });
    split.unwrap_or_else(|| (id.to_owned(), None))
}

/// The catalog to go by when the real one cannot be read.
pub(super) fn fallback(reason: String) -> Catalog {
    Catalog { models: [AUTO, "composer-2.5"].map(describe).into(), fallback: Some(reason) }
}
