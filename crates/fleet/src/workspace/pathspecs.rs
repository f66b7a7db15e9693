//! Turns the patterns of `protect` into git's pathspecs.

use std::{collections::BTreeSet, path::Path};

/// Each pattern holds both from the top of `tree` and from `cwd`, since people mean either.
pub(super) fn of(patterns: &[String], tree: &Path, cwd: &Path) -> Vec<String> {
    let mut folder = String::new();
    for part in cwd.strip_prefix(tree).unwrap_or(Path::new("")) {
        folder += &escaped(&part.to_string_lossy());
        folder.push('/');
    }
    let mut pathspecs = BTreeSet::new();
    for pattern in patterns {
        let pattern = match Path::new(pattern).strip_prefix(tree) {
            Ok(inside) => format!("/{}", inside.display()),
            Err(_) => pattern.trim_end_matches('/').to_owned(),
        };
        // As in `.gitignore`, a bare name matches at any depth.
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        for start in ["", &folder] {
            pathspecs.insert(format!(":(glob){start}{depth}{pattern}"));
            pathspecs.insert(format!(":(glob){start}{depth}{pattern}/**"));
        }
    }
    Vec::from_iter(pathspecs)
}

/// A folder's name, as a pattern that matches only itself.
fn escaped(name: &str) -> String {
    let mut pattern = String::new();
    for character in name.chars() {
        if "*?[\\".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}
