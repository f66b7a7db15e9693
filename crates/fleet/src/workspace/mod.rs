//! The working tree around an attempt: isolating it, and seeing what became of it.
//!
//! All of this uses the `git` program and holds for every vendor alike.

mod bounds;
mod diffs;
mod evidence;
mod fingerprint;
mod git;
mod git_trace;
pub(crate) mod git_version;
mod guard;
mod leaks;

mod linked;
pub(crate) mod merging;
mod outputs;
pub(crate) mod parcel;
mod pathspecs;
mod pins;
mod planted;
pub(crate) mod pool;
mod replica;
mod repository;
mod snapshot;
mod work;
mod worktree;

use std::path::{Path, PathBuf};

pub(crate) use bounds::Bounds;
pub use diffs::Diff;
pub(crate) use diffs::{Work, diffs};
pub(crate) use evidence::Evidence;
pub(crate) use git_trace::{GitEffect, GitTrace};
pub(crate) use guard::{Guard, Verdict, Writer, listed, push_block};
pub(crate) use leaks::files_with_secrets;

pub(crate) use linked::Left;
pub(crate) use merging::{Works, inherit};
pub use outputs::declare_output;
pub(crate) use pins::Pins;
pub(crate) use replica::replica;
pub use repository::{Checkout, Repository};
pub(crate) use snapshot::{Changes, Snapshot};
pub(crate) use work::Protected;
pub(crate) use worktree::{Pooled, Worktree, counterparts};

/// The top of the git working tree that holds `folder`. It starts no process.
pub(crate) fn tree_of(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|folder| git::Layout::of(folder).is_some()).map(Path::to_owned)
}
