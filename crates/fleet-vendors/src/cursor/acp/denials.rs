//! Finds the calls that a deny rule stopped. Over ACP they are never asked about, and end like any other.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use fleet_core::{Access, Tool, ToolKind, ToolStatus};

/// Files are dated by a coarser clock than the one that programs read.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Judges the calls of one turn.
pub(super) struct Denials {
    access: Access,
    began: SystemTime,
}

impl Denials {
    pub(super) fn from_now(access: Access) -> Self {
        Self { access, began: SystemTime::now() - CLOCK_TICK }
    }

    pub(super) fn mark(&self, tool: &mut Tool) {
        let is_denied = match (tool.kind, tool.status) {
            (ToolKind::Shell, ToolStatus::Done | ToolStatus::Failed) => self.access != Access::Full,
            (ToolKind::Edit, ToolStatus::Failed) => self.access == Access::Read,
            (ToolKind::Edit, ToolStatus::Done) => {
                tool.detail.as_ref().is_some_and(|path| self.is_untouched(Path::new(path)))
            }
            _ => false,
        };
        if is_denied {
            tool.status = ToolStatus::Refused;
        }
    }

    /// Whether the turn has left `file` alone. To delete it would have changed a folder above it.
    fn is_untouched(&self, file: &Path) -> bool {
        let nearest = file.ancestors().find_map(|path| path.metadata().ok());
        nearest.is_some_and(|found| found.modified().is_ok_and(|time| time < self.began))
    }
}
