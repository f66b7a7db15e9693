//! Merges commits in the person's repository. It reads and writes only objects and refs.

mod change;
mod inherit;
mod refs;
mod stack;

use std::path::{Path, PathBuf};

pub(crate) use change::Change;
use fleet_core::{Failure, FailureKind};
use fleet_process::Host;
pub(crate) use inherit::{Works, inherit};
pub(crate) use refs::is_object_id;
pub(crate) use stack::{Added, Stack};

use super::{
    git::{Git, Layout, SETTING_COUNT, entries, setting_variables},
    git_version,
    worktree::Worktree,
};

/// A merge driver may be a script of the project, or one that a job configured. This plain merge of
/// text stands in for each. An empty command would not do: it succeeds, and drops one side.
const PLAIN_DRIVER: &str = "git merge-file -L fleet-merged -L base -L fleet-job %A %O %B || exit 1";
/// A marker that [`Merger::carry`] has left. git labels one with a commit's whole id.
const MARKER: &str = "^(<{7,}|>{7,}) ([0-9a-f]{40}|fleet-merged|fleet-job)";
const SETTINGS: [&str; 4] = [
    "merge.renormalize=false",
    "merge.conflictStyle=merge",
    // A stack looks at each path alone, and git must agree with it.
    "merge.directoryRenames=false",
    "core.ignoreCase=false",
];

/// git, set up to merge without running anything else.
pub(crate) struct Merger<'a> {
    git: Git<'a>,
    origin: PathBuf,
}

/// Two commits' files together, with markers where they conflict.
struct MergedTree {
    tree: String,
    /// It is `None` if the merge is clean.
    conflicts: Option<Vec<String>>,
}

impl<'a> Merger<'a> {
    pub(crate) async fn open(host: &'a Host, origin: &Path) -> Result<Self, Failure> {
        if Layout::of(origin).is_none() {
            return Err(invalid(format!("{} is no longer a git repository", origin.display())));
        }
        let (mut git, config) = Git::open(host, origin).await?;
        let is_driver = |key: &[u8]| key.starts_with(b"merge.") && key.ends_with(b".driver");
        let keys = config.0.iter().map(|(key, _)| key);
        let drivers = keys.filter(|key| is_driver(key.as_encoded_bytes()));
        let filters = config.filter_keys().map(|key| (key, ""));
        let replaced = filters.chain(drivers.map(|key| (key, PLAIN_DRIVER)));
        for (name, value) in setting_variables(host.var(SETTING_COUNT), replaced) {
            git.env(&name, value);
        }
        SETTINGS.iter().for_each(|setting| git.set(setting));
        git.ensure_identity(&config);
        Ok(Self { git, origin: origin.to_owned() })
    }

    pub(crate) async fn check_version(&self) -> Result<(), Failure> {
        git_version::check(&self.git).await.map(drop)
    }

    /// A commit that is gone is nobody's ancestor.
    pub(crate) async fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        let answer = self.git.ask(&["merge-base", "--is-ancestor", older, newer]).await;
        answer.is_ok_and(|(is_so, _)| is_so)
    }

    /// Makes a commit that has `change` on top of `onto`, and both as its parents, so that none of
    /// the job's commits is lost. It gives the files that are left in conflict too.
    pub(crate) async fn carry(
        &self,
        change: &Change,
        onto: &str,
    ) -> Result<(String, Vec<String>), Failure> {
        let MergedTree { tree, conflicts } = self.merge(onto, change).await?;
        let commit = ["commit-tree", "-p", &change.to, "-p", onto, &tree];
        let commit = self.git.feed(&commit, b"Take in the work of other jobs\n").await?;
        Ok((text_of(&commit).trim().to_owned(), conflicts.unwrap_or_default()))
    }

    /// The files in which `change` adds a marker that [`carry`](Self::carry) left.
    pub(crate) async fn unresolved(&self, change: &Change) -> Result<Vec<String>, Failure> {
        let find = ["diff-tree", "-r", "-z", "--name-only", "--text", "-G", MARKER];
        let names = self.git.run_on(&find, [&change.from, &change.to]).await?;
        Ok(entries(&names).map(text_of).collect())
    }

    /// A conversation's own change as a patch. It is `None` if its branch is gone.
    pub(crate) async fn patch(&self, worktree: &Worktree) -> Result<Option<String>, Failure> {
        let Some(tip) = worktree.tip(&self.git).await else { return Ok(None) };
        let diff = ["diff-tree", "-p", "--find-renames", "--no-ext-diff", "--no-textconv"];
        Ok(Some(text_of(&self.git.run_on(&diff, [&worktree.base, &tip]).await?)))
    }

    async fn merge(&self, tip: &str, change: &Change) -> Result<MergedTree, Failure> {
        let merged = self.merge_from(Some(&change.from), tip, &change.to).await?;
        if merged.conflicts.is_none() {
            return Ok(merged);
        }
        // A person may have resolved it already, by merging the target into the job's branch.
        let (_, shared) = self.git.ask(&["merge-base", tip, &change.to]).await?;
        let shared = text_of(shared.trim_ascii());
        if shared != change.from && self.is_ancestor(&change.from, &shared).await {
            return self.merge_from(Some(&shared), tip, &change.to).await;
        }
        Ok(merged)
    }

    async fn merge_from(
        &self,
        base: Option<&str>,
        ours: &str,
        theirs: &str,
    ) -> Result<MergedTree, Failure> {
        let base = base.map(|base| format!("--merge-base={base}"));
        let mut args = vec!["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
        args.extend(base.as_deref().into_iter().chain([ours, theirs]));
        let (is_clean, output) = self.git.ask(&args).await?;
        let mut output = entries(&output).map(text_of);
        let tree = output.next().ok_or_else(|| invalid(format!("git cannot merge {theirs}")))?;
        Ok(MergedTree { tree, conflicts: (!is_clean).then(|| output.collect()) })
    }
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn invalid(cause: String) -> Failure {
    FailureKind::Invalid.because(cause)
}
