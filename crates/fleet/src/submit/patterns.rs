//! Notices a pattern in `protect` or `copy` that is likely a slip, since such a one does nothing.

use std::path::Path;

use fleet_core::{Options, text};

use crate::spec::Spec;

/// A note for each pattern that begins with a path which is not there. Those among the `defaults`
/// are for many projects, and are passed over.
pub(super) fn notes_on_slips(spec: &Spec, defaults: &Options) -> Vec<String> {
    let Some(tree) = &spec.tree else { return Vec::new() };
    let exists = |path: &str| {
        [tree, spec.cwd()].iter().any(|top| top.join(path.trim_start_matches('/')).exists())
            || Path::new(path).is_absolute() && Path::new(path).exists()
    };
    let mut notes = Vec::new();
    for (option, own, usual) in [
        ("protect", &spec.options.protect, &defaults.protect),
        ("copy", &spec.options.copy, &defaults.copy),
    ] {
        if own == usual {
            continue;
        }
        for pattern in own.iter().flatten().filter(|it| !it.starts_with('!')) {
            let start = fixed_start(pattern);
            if !exists(start) {
                let [pattern, start] = [pattern, start].map(|it| text::clip(it, 80));
                notes.push(format!("`{option}` has `{pattern}`, and there is no `{start}` here"));
            }
        }
    }
    notes
}

/// The whole names before a pattern's first wildcard.
fn fixed_start(pattern: &str) -> &str {
    match pattern.find(['*', '?', '[', '\\']) {
        Some(wildcard) => pattern[..wildcard].rsplit_once('/').map_or("", |(start, _)| start),
        None => pattern,
    }
}
