//! Sorts the changes in a tree into those that are traced to a job, and those that anyone may have made.

use std::collections::BTreeSet;

use super::{Changes, GitEffect};

/// What is known of a job's own doings.
pub(crate) enum Evidence {
    /// Nobody else works in its tree, so every change there is its own.
    Alone,
    Traces {
        /// The files that its editing tools named, and those that jobs within it changed.
        edited: BTreeSet<String>,
        git: BTreeSet<GitEffect>,
    },
}

impl Evidence {
    /// Takes what is not traced to the job out of `changes`. The files stay if it `may_write`,
    /// since listing a file that it did not change does less harm than missing one that it did.
    pub(super) fn take_untraced(&self, changes: &mut Changes, may_write: bool) -> Changes {
        let Self::Traces { edited, git } = self else { return Changes::default() };
        let mut untraced = Changes::default();
        if !may_write && !git.contains(&GitEffect::Files) {
            untraced.files = changes.files.extract_if(.., |file| !edited.contains(file)).collect();
        }
        if !git.contains(&GitEffect::Head) {
            untraced.head_moved = std::mem::take(&mut changes.head_moved);
        }
        if !git.contains(&GitEffect::Index) {
            untraced.staged = std::mem::take(&mut changes.staged);
        }
        if !git.contains(&GitEffect::Stash) {
            untraced.stash_changed = std::mem::take(&mut changes.stash_changed);
        }
        if !git.contains(&GitEffect::Remote) {
            untraced.pushed = std::mem::take(&mut changes.pushed);
        }
        let is_traced = |name: &String| {
            let set_by_git =
                name.rsplit('/').next() == Some("config") && git.contains(&GitEffect::Config);
            set_by_git || edited.iter().any(|path| path.ends_with(&format!(".git/{name}")))
        };
        untraced.machinery = changes.machinery.extract_if(.., |name| !is_traced(name)).collect();
        untraced
    }
}
