//! Finds secrets in the files that a job changed.

use std::{fs, path::Path};

use fleet_process::Redactor;

/// Larger files are not read.
const MAX_BYTES: u64 = 32 << 20;

/// Those of the `files` under `top` that hold a secret which `redactor` knows.
pub(crate) fn files_with_secrets(
    redactor: &Redactor,
    top: &Path,
    files: impl IntoIterator<Item = String>,
) -> Vec<String> {
    if redactor.is_empty() {
        return Vec::new();
    }
    let holds_secret = |name: &String| {
        let path = top.join(name);
        let is_plain =
            path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES);
        is_plain && fs::read(path).is_ok_and(|content| redactor.finds_secret_in(&content))
    };
    files.into_iter().filter(holds_secret).collect()
}
