//! Looks at what a job has done, for its check and its review.

use std::{collections::BTreeSet, path::Path};

use fleet_core::{Failure, FailureKind};
use fleet_process::Host;

use super::{
    Worktree,
    git::{Git, entries},
    pathspecs,
};

/// The paths that a job must leave as they are, as git's pathspecs.
pub(crate) struct Protected(Vec<String>);

impl Protected {
    pub(crate) fn new(patterns: &[String], tree: &Path, cwd: &Path) -> Self {
        Self(pathspecs::of(patterns, tree, cwd))
    }

    /// Those that differ between two commits.
    pub(crate) async fn changed_between(
        &self,
        host: &Host,
        tree: &Path,
        base: &str,
        tip: &str,
    ) -> Result<Vec<String>, Failure> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let compare = ["diff-tree", "-r", "-z", "--name-only", base, tip, "--"];
        Ok(names(&Git::for_refs(host, tree)?.run_on(&compare, &self.0).await?))
    }

    /// Those among the files that a job `changed` in the person's tree that are not as in `commit`.
    pub(crate) async fn changed_in_tree(
        &self,
        host: &Host,
        tree: &Path,
        commit: Option<&str>,
        changed: &BTreeSet<String>,
    ) -> Result<Vec<String>, Failure> {
        if self.0.is_empty() || changed.is_empty() {
            return Ok(Vec::new());
        }
        let (git, _) = Git::open(host, tree).await?;
        let tracked = match commit {
            Some(commit) => &[
                "diff",
                "-z",
                "--name-only",
                "--no-renames",
                "--ignore-submodules=dirty",
                commit,
                "--",
            ][..],
            None => &["ls-files", "-z", "--"],
        };
        let mut found = names(&git.run_on(tracked, &self.0).await?);
        found.extend(names(&git.run_on(&["ls-files", "-z", "--others", "--"], &self.0).await?));
        found.retain(|name| changed.contains(name));
        Ok(found)
    }
}

impl Worktree {
    /// The commit that holds the job's work: its branch's tip if it `has_branch`, and else its base.
    pub(crate) async fn work(&self, host: &Host, has_branch: bool) -> Result<String, Failure> {
        match self.tip(&Git::for_refs(host, &self.origin)?).await {
            Some(tip) => Ok(tip),
            None if has_branch => {
                Err(FailureKind::Invalid
                    .because(format!("the job's branch {} is gone", self.branch)))
            }
            None => Ok(self.base.clone()),
        }
    }
}

fn names(listing: &[u8]) -> Vec<String> {
    entries(listing).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
