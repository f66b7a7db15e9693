//! Finds the installed packages that a job has altered. Its branch would not have that change, so a
//! check must not pass because of it.

use std::{fs, ops::Range, path::Path, time::SystemTime};

/// The folders in which tools install packages, and which no build writes in.
const FOLDERS: [&str; 6] = ["node_modules", "bower_components", ".venv", "venv", "vendor", "Pods"];
/// Tools keep their caches and locks under the other names there that begin with a dot.
const DOTTED: [&str; 2] = [".bin", ".pnpm"];

/// Whether `path` is a folder of packages in which a file was written at a time `within`.
pub(super) fn is_altered(path: &Path, within: &Range<SystemTime>) -> bool {
    if !path.file_name().is_some_and(|name| FOLDERS.iter().any(|known| name == *known)) {
        return false;
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if is_cache(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let Ok(file) = entry.metadata() else { continue };
            if file.is_dir() {
                folders.push(entry.path());
            } else if file.modified().is_ok_and(|written| within.contains(&written)) {
                return true;
            }
        }
    }
    false
}

fn is_cache(name: &str) -> bool {
    name == "__pycache__" || name.starts_with('.') && !DOTTED.contains(&name)
}
