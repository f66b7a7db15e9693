//! A conversation's branch, and the folder that it works in.

use std::path::{Path, PathBuf};

use fleet_core::{Failure, FailureKind};
use fleet_process::Host;
use serde::{Deserialize, Serialize};

use super::{
    git::{Config, Git, Layout, entries, path_from},
    outputs::own_outputs,
};
use crate::spec::LineEndings;

/// The file, among git's own for a job's tree, that names the tree it was made from.
pub(super) const ORIGIN: &str = "fleet-origin";

/// It is stored with the job, so that a later turn finds the same branch in the same folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Worktree {
    /// The working tree that it was made from.
    pub(crate) origin: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) branch: String,
    /// The commit that it started from.
    pub(crate) base: String,
    /// The person's commit under `base`, if that is the work of the jobs that it comes after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rests_on: Option<String>,
    /// It is `None` for a job of fleet 0.1, which has a linked worktree instead.
    #[serde(default)]
    pub(crate) pooled: Option<Pooled>,
}

/// The latest job of a conversation in the pool of checkouts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pooled {
    /// The number of its checkout.
    pub(crate) checkout: u32,
    pub(crate) job: String,
    /// The commit that its first attempt started from.
    pub(crate) start: String,
}

impl Worktree {
    /// The latest of its commits that no agent wrote.
    pub(crate) fn ground(&self) -> &str {
        self.rests_on.as_ref().unwrap_or(&self.base)
    }

    pub(super) async fn tip(&self, git: &Git<'_>) -> Option<String> {
        git.commit(&format!("refs/heads/{}", self.branch)).await
    }

    /// Whether the branch, at `tip`, has commits that no ref of the person's has.
    pub(super) async fn is_unmerged(&self, git: &Git<'_>, tip: &str) -> Result<bool, Failure> {
        if tip == self.base {
            return Ok(false);
        }
        let holders =
            git.id(&[&"for-each-ref", &"--format=%(refname)", &"--contains", &tip]).await?;
        Ok(!holders.lines().any(is_persons_ref))
    }

    /// The folder in it that matches `cwd`.
    pub(crate) fn counterpart_of(&self, cwd: &Path) -> PathBuf {
        let inside = cwd.strip_prefix(&self.origin).unwrap_or(Path::new(""));
        self.path.join(inside).components().collect()
    }

    /// The same, which is made if need be.
    pub(super) fn folder_for(&self, cwd: &Path) -> Result<PathBuf, Failure> {
        let folder = self.counterpart_of(cwd);
        std::fs::create_dir_all(&folder).map_err(cannot_write)?;
        Ok(folder)
    }
}

/// The refs that keep `git gc` away from the commit that each checkout is on.
pub(super) const PINS: &str = "refs/fleet/checkouts/";

/// Whether work that this ref has is safe. Another job's branch can be discarded, and fleet's own
/// refs go by themselves.
pub(super) fn is_persons_ref(name: &str) -> bool {
    !name.starts_with("refs/fleet/") && !name.starts_with("refs/heads/fleet/")
}

/// The commit that jobs start from, for one working tree and one value of the option `base`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Base {
    pub(super) commit: String,
    pub(super) line_endings: LineEndings,
    /// What the person should know about it.
    pub(super) note: Option<String>,
}

impl Base {
    /// What `revision`, or else `HEAD`, means in `tree` now.
    pub(super) async fn resolve(
        host: &Host,
        tree: &Path,
        revision: Option<&str>,
    ) -> Result<Self, Failure> {
        let ((git, config), shown) = (Git::open(host, tree).await?, tree.display());
        let Some(commit) = git.commit(revision.unwrap_or("HEAD")).await else {
            return Err(match revision {
                Some(revision) => FailureKind::Invalid
                    .because(format!("the base `{revision}` is not a commit in {shown}")),
                None => FailureKind::Invalid
                    .because(format!("{shown} has no commit for a worktree to start from"))
                    .advise("Commit something first"),
            });
        };
        if git.commit("refs/heads/fleet").await.is_some() {
            let cause =
                format!("{shown} has a branch `fleet`, beside which git cannot have `fleet/JOB`");
            return Err(FailureKind::Invalid
                .because(cause)
                .advise("Rename it with `git branch -m`"));
        }
        let is_dirty = revision.is_none() && is_dirty(host, &git, &config, tree).await;
        let note =
            is_dirty.then(|| format!("the worktree leaves out uncommitted changes in {shown}"));
        Ok(Self { commit, line_endings: config.line_endings(), note })
    }
}

/// Whether the person has uncommitted changes. With filters off, git cannot tell for filtered files.
async fn is_dirty(host: &Host, git: &Git<'_>, config: &Config, tree: &Path) -> bool {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", "--"];
    let filtered = config.filtered_files().into_iter();
    let unfiltered = filtered.map(|pathspec| pathspec.replacen(":(", ":(exclude,", 1));
    let Ok(changes) = git.run_on(&status, unfiltered).await else { return false };
    let is_own_output = own_outputs(host, tree);
    let mut paths = entries(&changes).filter_map(|entry| entry.get("XY ".len()..)).map(path_from);
    paths.any(|path| !is_own_output(&tree.join(path)))
}

/// `folder`, and then the same place in each tree that its worktree comes from.
pub(crate) fn counterparts(folder: &Path) -> Vec<PathBuf> {
    let in_origin = |folder: &Path| {
        let tree = super::tree_of(folder)?;
        Some(origin_of(&tree)?.join(folder.strip_prefix(&tree).ok()?))
    };
    let mut places = Vec::new();
    let mut next = Some(folder.to_owned());
    while let Some(place) = next.filter(|place| !places.contains(place)) {
        next = in_origin(&place);
        places.push(place);
    }
    places
}

/// The tree that fleet made `tree` from, or else its repository's main one.
fn origin_of(tree: &Path) -> Option<PathBuf> {
    let layout = Layout::of(tree)?;
    if let Ok(origin) = std::fs::read(layout.own.join(ORIGIN)) {
        return Some(path_from(&origin));
    }
    let common = dunce::canonicalize(layout.common).ok()?;
    if common.ends_with(".git") { common.parent().map(Path::to_owned) } else { None }
}

pub(super) fn cannot_write(error: std::io::Error) -> Failure {
    FailureKind::Invalid.because(format!("cannot make the job's worktree: {error}"))
}
