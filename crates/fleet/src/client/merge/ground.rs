//! What a merge needs to know before it begins: the repository, the commit to begin at, and the check.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use fleet_core::{Access, Hint, Workspace};
use fleet_process::Host;

use super::MergeRequest;
use crate::{
    Error, Result,
    error::refuse,
    ids::BatchId,
    spec::Spec,
    store::{BatchRow, Store},
    submit::check_command::has_values,
    workspace::merging::Merger,
};

pub(super) struct Ground {
    pub(super) batch: BatchRow,
    /// The person's working tree.
    pub(super) origin: PathBuf,
    /// Where a new branch begins.
    pub(super) start: String,
    /// The options under which the check runs.
    pub(super) spec: Spec,
    /// The check that the batch gave all its jobs.
    check: Option<String>,
}

impl Ground {
    pub(super) fn read(store: &Store, batch: BatchId, branch: &str) -> Result<Self> {
        let mut specs = Vec::new();
        let mut seen = HashSet::new();
        let mut first_base = None;
        for seq in store.ordered_rows(batch)? {
            let job = store.job(seq)?;
            if seen.insert(job.spec) {
                specs.push(store.spec(job.spec)?);
            }
            let Some(worktree) = job.record.worktree else { continue };
            if worktree.branch == branch {
                refuse!("`{branch}` is the branch of job {}; name another", job.id);
            }
            first_base.get_or_insert(worktree.base);
        }
        let origin = repository_of(specs.iter())?.to_owned();
        specs.retain(makes_branch);
        let batch = store.batch(batch)?;

        let mut spec = specs[0].clone();
        // A batch of fleet 0.1 was not pinned.
        let Some(start) = spec.pinned.clone().or(first_base) else {
            refuse!("no job of batch {} has begun, so there is nothing to merge", batch.id);
        };
        if specs.iter().any(|other| other.cwd() != spec.cwd()) {
            let folder = batch.folder.as_ref().map(PathBuf::from);
            let folder = folder.filter(|folder| folder.starts_with(&origin));
            spec.options.cwd = Some(folder.unwrap_or_else(|| origin.clone()));
        }
        let is_shared = specs.iter().all(|other| other.options.check == spec.options.check);
        let shared = if is_shared { spec.options.check.clone() } else { None };
        let check = batch.options.check.clone().or(shared);
        Ok(Self { batch, origin, start, spec, check })
    }

    /// The command that the branch must pass.
    pub(super) fn check(&self, request: &MergeRequest) -> Result<Option<String>> {
        let command = match (&request.check, &self.check) {
            (Some(command), _) if has_values(command) => {
                refuse!("a merge's check judges the whole branch, so it can name no value of a row")
            }
            (None, Some(command)) if has_values(command) => {
                request.note("the batch's check is for one row, so the branch will not be checked");
                return Ok(None);
            }
            (Some(command), _) | (None, Some(command)) => command,
            (None, None) => return Ok(None),
        };
        Ok(Some(command.clone()).filter(|command| !command.trim().is_empty()))
    }
}

/// Whether a job's work goes to a branch on this machine.
fn makes_branch(spec: &Spec) -> bool {
    let is_local = spec.tree.is_some() && spec.options.repository.is_none();
    is_local && spec.workspace() == Workspace::Worktree && spec.access() > Access::Read
}

/// The one working tree in whose repository jobs with these specs make their branches.
pub(super) fn repository_of<'a>(specs: impl Iterator<Item = &'a Spec>) -> Result<&'a Path> {
    let mut trees = BTreeSet::new();
    let mut is_apart = false;
    for spec in specs {
        is_apart |= spec.workspace() == Workspace::Worktree && spec.access() == Access::Read;
        if makes_branch(spec) {
            trees.extend(spec.tree.as_deref());
        }
    }
    let nothing = "the batch has no job that writes in a worktree, and so nothing to merge";
    match Vec::from_iter(trees)[..] {
        [only] => Ok(only),
        [] if is_apart => refuse!(Input(Hint::Access(Access::Edit)), "{nothing}"),
        [] => refuse!(Input(Hint::Workspace(Workspace::Worktree)), "{nothing}"),
        [one, other, ..] => refuse!(
            "the batch works in both {} and {}, and a merge is of one repository",
            one.display(),
            other.display()
        ),
    }
}

/// Refuses a branch that cannot be merged into.
pub(super) async fn check_target(host: &Host, origin: &Path, branch: &str) -> Result<()> {
    let git = Merger::open(host, origin).await.map_err(Error::refused_by_git)?;
    git.check_version().await.map_err(Error::refused_by_git)?;
    git.check_target(branch).await.map_err(Error::refused_by_git)
}
