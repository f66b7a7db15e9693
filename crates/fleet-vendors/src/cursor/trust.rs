//! The folders that the user has told Cursor to trust.

use std::path::Path;

use super::account;
use crate::Profile;

/// Whether they trust `cwd` or a folder above it.
pub(super) fn is_trusted(profile: &Profile, cwd: &Path) -> bool {
    let projects = account::user_data_dir(profile).join("projects");
    cwd.ancestors().any(|folder| {
        let folder = folder.to_string_lossy();
        let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        projects.join(words.collect::<Vec<_>>().join("-")).join(".workspace-trusted").is_file()
    })
}
