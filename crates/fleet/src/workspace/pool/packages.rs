//! Which of a checkout's warm folders a check can trust. The job's branch has none of them, so the
//! check must not pass because of what a job put there.

use std::{fs, ops::Range, path::Path, time::SystemTime};

/// The folders in which tools install packages, and which no build writes in.
const FOLDERS: [&str; 6] = ["node_modules", "bower_components", ".venv", "venv", "vendor", "Pods"];
/// Tools keep their caches and locks under the other names there that begin with a dot.
const DOTTED: [&str; 2] = [".bin", ".pnpm"];

/// Whether `path` is a folder of packages in which something was written at a time `within`.
pub(super) fn is_altered(path: &Path, within: &Range<SystemTime>) -> bool {
    if !holds_packages(path) {
        return false;
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if is_cache(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let Ok(file) = entry.metadata() else { continue };
            // A cache in a folder modifies it, and an installer may give its files their old times.
            let written = if file.is_dir() { file.created() } else { file.modified() };
            if written.is_ok_and(|written| within.contains(&written)) {
                return true;
            }
            if file.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    false
}

/// Whether `path` is a tool's own cache, such as Cargo's `target`, which it compares with the sources.
pub(super) fn is_tools_own(path: &Path) -> bool {
    let is_dotted = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !holds_packages(path) && (is_dotted || path.join("CACHEDIR.TAG").is_file())
}

fn holds_packages(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FOLDERS.iter().any(|known| name == *known))
}

fn is_cache(name: &str) -> bool {
    name == "__pycache__" || name.starts_with('.') && !DOTTED.contains(&name)
}
