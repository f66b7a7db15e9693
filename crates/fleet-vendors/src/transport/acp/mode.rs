//! Finds the mode in which an unknown agent asks before it acts.

use fleet_core::{Access, Failure, FailureKind};

use super::wire::Opened;

/// The ids that agents give to the mode in which they ask.
const ASKING: [&str; 3] = ["default", "manual", "approve"];
/// These ask in some agents and forbid all changes in others, so they are the last resort.
const CAUTIOUS: [&str; 2] = ["ask", "read-only"];
/// What marks the id of a mode that acts unasked.
const UNASKED: [&str; 5] = ["auto", "yolo", "bypass", "accept", "full"];

/// The mode to put a session in, if it is not in a fit one already.
pub(super) fn asking(opened: &Opened, access: Access) -> Result<Option<&'static str>, Failure> {
    let Some(current) = opened.current_mode() else { return Ok(None) };
    if current == "plan" || ASKING.contains(&current) {
        return Ok(None);
    }
    if let Some(mode) = ASKING.into_iter().find(|mode| opened.offers_mode(mode)) {
        return Ok(Some(mode));
    }
    let acts_unasked = UNASKED.iter().any(|mark| current.to_lowercase().contains(mark));
    if access == Access::Full || !acts_unasked {
        return Ok(None);
    }
    if let Some(mode) = CAUTIOUS.into_iter().find(|mode| opened.offers_mode(mode)) {
        return Ok(Some(mode));
    }
    Err(FailureKind::Invalid
        .because(format!("the agent acts unasked in mode `{current}`, and offers none that asks"))
        .advise(
            "Start it in such a mode with the account's `command`, or give the job `full` access",
        ))
}
