//! The commit that a job starts from when it comes after others: their work, merged.
//!
//! It is made with plumbing, which writes only objects.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind, text};
use fleet_process::Host;
use tokio::sync::OnceCell;

use super::{MergedTree, Merger};
use crate::workspace::{git::PATHS_AT_ONCE, guard::listed, worktree::Worktree};

/// The most jobs that a conflict names.
const MOST_NAMED: usize = 10;

/// The work of some jobs, by the working tree that it is for.
#[derive(Default)]
pub(crate) struct Works(HashMap<PathBuf, InTree>);

#[derive(Default)]
struct InTree {
    works: Vec<Work>,
    /// The person's commits that they rest on.
    grounds: HashSet<String>,
    /// Made once, however many jobs come after the same ones.
    merged: OnceCell<Result<String, Snag>>,
}

struct Work {
    /// The id of the job whose work it is.
    id: String,
    revision: String,
}

#[derive(Clone)]
enum Snag {
    Conflict(Vec<String>),
    Other(Failure),
}

impl From<Failure> for Snag {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl Works {
    /// Adds what the job `id` left in `worktree`. With no branch, that is what it inherited itself.
    pub(crate) fn add(&mut self, id: &str, worktree: Worktree, has_branch: bool) {
        let revision = if has_branch {
            format!("refs/heads/{}", worktree.branch)
        } else if worktree.rests_on.is_some() {
            worktree.base.clone()
        } else {
            return;
        };
        let in_tree = self.0.entry(worktree.origin.clone()).or_default();
        in_tree.grounds.insert(worktree.ground().to_owned());
        in_tree.works.push(Work { id: text::clip(id, 80), revision });
    }
}

/// A commit with `pinned` and all the `works` that are for `tree`. It is `None` if there are none.
pub(crate) async fn inherit(
    host: &Host,
    tree: &Path,
    pinned: &str,
    works: Vec<&Works>,
) -> Result<Option<String>, Failure> {
    let parts = Vec::from_iter(works.into_iter().filter_map(|works| works.0.get(tree)));
    if parts.is_empty() {
        return Ok(None);
    }
    let merger = Merger::open(host, tree).await?;
    match merge_parts(&merger, pinned, &parts).await {
        Ok(commit) => Ok(Some(commit)),
        Err(Snag::Other(failure)) => Err(failure),
        Err(Snag::Conflict(files)) => Err(conflict(&merger, pinned, &parts, &files).await),
    }
}

async fn merge_parts(merger: &Merger<'_>, pinned: &str, parts: &[&InTree]) -> Result<String, Snag> {
    let mut commits = Vec::new();
    if !parts.iter().any(|part| part.grounds.contains(pinned)) {
        commits.push(pinned.to_owned());
    }
    for part in parts {
        commits.push(part.merged.get_or_init(|| merge_works(merger, &part.works)).await.clone()?);
    }
    merge_all(merger, commits).await
}

async fn merge_works(merger: &Merger<'_>, works: &[Work]) -> Result<String, Snag> {
    let mut commits = Vec::new();
    for Work { id, revision } in works {
        let Some(commit) = merger.git.commit(revision).await else {
            let name = revision.trim_start_matches("refs/heads/");
            let cause = format!("it comes after `{id}`, whose work ({name}) has been deleted");
            return Err(FailureKind::Invalid.because(cause).into());
        };
        commits.push(commit);
    }
    merge_all(merger, commits).await
}

/// Merges in pairs, so that no merge has a long row of others to look through.
async fn merge_all(merger: &Merger<'_>, mut commits: Vec<String>) -> Result<String, Snag> {
    commits.dedup();
    while commits.len() > 1 {
        let mut merged = Vec::new();
        for pair in commits.chunks(2) {
            merged.push(match pair {
                [first, second] => merge(merger, first, second).await?,
                _ => pair[0].clone(),
            });
        }
        commits = merged;
    }
    Ok(commits.pop().expect("there is some work"))
}

async fn merge(merger: &Merger<'_>, first: &str, second: &str) -> Result<String, Snag> {
    let common = merger.git.id(&[&"merge-base", &first, &second]).await.unwrap_or_default();
    if common == first {
        return Ok(second.to_owned());
    }
    if common == second {
        return Ok(first.to_owned());
    }
    let MergedTree { tree, conflicts } = merger.merge_from(None, first, second).await?;
    if let Some(files) = conflicts {
        return Err(Snag::Conflict(files));
    }
    // With its parents' date, the same work always makes the same commit.
    let dates =
        merger.git.id(&[&"rev-list", &"--no-walk", &"--timestamp", &first, &second, &"--"]).await?;
    let date = format!("@{} +0000", dates.split(' ').next().unwrap_or("0"));
    let mut git = merger.git.clone();
    git.env("GIT_AUTHOR_DATE", &date);
    git.env("GIT_COMMITTER_DATE", &date);
    let message = "Merge the work of earlier jobs";
    Ok(git.id(&[&"commit-tree", &"-p", &first, &"-p", &second, &"-m", &message, &tree]).await?)
}

/// Says which of the jobs changed the `files` that could not be merged.
async fn conflict(
    merger: &Merger<'_>,
    pinned: &str,
    parts: &[&InTree],
    files: &[String],
) -> Failure {
    let mut git = merger.git.clone();
    git.env("GIT_LITERAL_PATHSPECS", "1");
    let mut ids = BTreeSet::new();
    for work in parts.iter().flat_map(|part| &part.works) {
        let compare = ["diff-tree", "-r", "--name-only", pinned, &work.revision, "--"];
        let changed = git.run_on(&compare, files.iter().take(PATHS_AT_ONCE)).await;
        if changed.is_ok_and(|names| !names.is_empty()) {
            ids.insert(format!("`{}`", work.id));
        }
        if ids.len() == MOST_NAMED {
            break;
        }
    }
    let names = listed(files);
    let ids = listed(&ids);
    let cause = format!("the jobs that it comes after conflict in {names}, changed by {ids}");
    FailureKind::Invalid.because(cause).advise(
        "No agent was started. Put one of them after the other, or mend a branch and retry the job",
    )
}
