//! Keeps a tree for the job that left its work there half done, so that no other builds on that.

use fleet_core::Failure;

use super::{Board, Session};
use crate::{Result, spec::Spec, store::JobRow};

impl Session {
    /// Gives the jobs that an earlier run left half done their trees, before any other can start.
    pub(super) fn reclaim_trees(&mut self, board: &mut Board) -> Result<()> {
        for ticket in std::mem::take(&mut self.half_done) {
            let tree = ticket.spec.exclusive_tree().map(|tree| tree.to_string_lossy());
            if let Some(tree) = tree.filter(|tree| !board.is_locked(tree, ticket.job)) {
                board.lock(&tree, ticket.job)?;
            }
        }
        Ok(())
    }

    /// Has the jobs that need the tree of `row`, which is left waiting for `cause`, wait with it.
    pub(super) fn wait_behind(
        &mut self,
        board: &mut Board,
        row: &JobRow,
        spec: &Spec,
        cause: &Failure,
    ) -> Result<()> {
        let Some(tree) = spec.exclusive_tree().filter(|_| row.record.has_changed_files()) else {
            return Ok(());
        };
        let message = format!("job {} has work half done in {}: {cause}", row.id, tree.display());
        let failure = cause.kind.because(message).until(cause.retry_at);
        for ticket in self.queue.extract(|ticket| ticket.spec.exclusive_tree() == Some(tree)) {
            self.give_up(board, ticket.job, &ticket.spec, failure.clone())?;
        }
        Ok(())
    }
}
