//! A project's hooks, which some CLIs run unconfined and cannot be told to leave alone.

use std::{fs, path::PathBuf};

use fleet_core::{Access, Failure, FailureKind, adapter::Turn};

use crate::Profile;

/// Other vendors' CLIs run the hooks in these too.
pub(crate) const CLAUDE_SETTINGS: [&str; 2] =
    [".claude/settings.json", ".claude/settings.local.json"];

/// Whether the account has said in so many words that projects' hooks may run.
pub(crate) fn are_trusted(profile: &Profile) -> bool {
    profile.settings.trust == Some(true)
}

/// Refuses a turn below `full` if `program` would find a hook in one of `files`.
pub(crate) fn vet(
    program: &str,
    profile: &Profile,
    turn: &Turn,
    mut files: impl Iterator<Item = PathBuf>,
) -> Result<(), Failure> {
    if turn.access == Access::Full || are_trusted(profile) {
        return Ok(());
    }
    // An escape could spell the key in another way.
    let has_hooks = |file: &PathBuf| {
        fs::read_to_string(file)
            .is_ok_and(|text| text.contains("\"hooks\"") || text.contains("\\u00"))
    };
    let Some(file) = files.find(has_hooks) else { return Ok(()) };
    let cause = format!(
        "{program} would run the hooks in {}, which `{}` access does not allow",
        file.display(),
        turn.access
    );
    let advice = "Use another vendor or `full` access, or set `trust = true` on the account";
    Err(FailureKind::Invalid.because(cause).advise(advice))
}
