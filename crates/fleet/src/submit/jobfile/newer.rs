//! The fields that fleet 0.1 did not know, and so passed over as data if there was a template.
//!
//! A file from then must neither stop for a near miss, nor quietly do or cost something new.

use std::collections::BTreeMap;

use fleet_core::text;

use super::fields;

const NEWER: [&str; 12] = [
    "after",
    "base",
    "check",
    "copy",
    "escalate",
    "escalate_effort",
    "network",
    "protect",
    "repairs",
    "review",
    "setup",
    "system_text",
];

/// Whether `name` is one of them.
pub(super) fn is_newer(name: &str) -> bool {
    NEWER.contains(&name)
}

/// What to tell whoever runs a file with a template about such fields, by their names.
#[derive(Default)]
pub(super) struct Notes(BTreeMap<String, String>);

impl Notes {
    /// Takes in a field that is passed over.
    pub(super) fn passed_over(&mut self, name: &str) {
        if self.0.len() < NEWER.len()
            && let Some(near) = fields::misspelt(name).filter(|near| is_newer(near))
        {
            let shown = text::clip(name, 80);
            let note = || format!("the field `{shown}` is passed over, as it is not `{near}`");
            self.0.entry(name.to_owned()).or_insert_with(note);
        }
    }

    /// Takes in a field that is read as an option. One that would spend quota is refused.
    pub(super) fn taken(&mut self, name: &str) -> Result<(), String> {
        if name == "review" {
            return Err("with a template, a `review` field may be data or a second agent's \
                        criteria; rename it, and set `review` for the whole batch if that is meant"
                .to_owned());
        }
        if is_newer(name) && !self.0.contains_key(name) {
            let note = format!("the field `{name}` sets that option; rename it if it is data");
            self.0.insert(name.to_owned(), note);
        }
        Ok(())
    }

    pub(super) fn into_texts(self) -> Vec<String> {
        self.0.into_values().collect()
    }
}
