//! Paths, as the CLI's permission rules spell them.

use std::path::{Component, Path};

/// The rule pattern, in gitignore's syntax, that matches just this absolute path.
pub(super) fn pattern(path: &Path) -> String {
    let mut pattern = "/".to_owned();
    for part in path.components().filter(|part| *part != Component::RootDir) {
        pattern.push('/');
        let name = part.as_os_str().to_string_lossy();
        match part {
            // A drive is written `/c`.
            Component::Prefix(_) => {
                pattern.extend(name.to_lowercase().rmatches(char::is_alphabetic).take(1))
            }
            _ => pattern.extend(name.chars().map(|c| if "[]()*\\".contains(c) { '?' } else { c })),
        }
    }
    pattern
}
