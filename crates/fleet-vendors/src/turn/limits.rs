//! What every vendor's own tools are kept from below `full`.

use std::path::Path;

use fleet_core::{
    Access, ToolName,
    adapter::Turn,
    confinement::{EXECUTED_LATER, PROJECT_FILE},
};

/// Whether an editing tool may change the file at `inside`, a path from the job's folder.
pub(crate) fn may_edit(turn: &Turn, inside: &Path) -> bool {
    let has_part = |name: &str| inside.iter().any(|part| part.eq_ignore_ascii_case(name));
    // A private checkout has nothing read-only, since its changes take effect only once merged.
    let is_private = turn.policy.as_ref().is_some_and(|policy| policy.read_only.is_empty());
    let governs_later_jobs = has_part(PROJECT_FILE) || EXECUTED_LATER.into_iter().any(has_part);
    !has_part(".git") && (is_private || !governs_later_jobs)
}

/// Whether the agent may fetch any address, which would let it send out whatever it has read.
pub(crate) fn may_fetch(turn: &Turn) -> bool {
    match &turn.tools {
        Some(listed) => listed.contains(&ToolName::Web),
        None => turn.access == Access::Full,
    }
}
