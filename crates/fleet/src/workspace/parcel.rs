//! Carries commits from one clone of a repository to another, with no connection between them.

use std::{collections::HashSet, path::Path};

use fleet_core::Failure;
use fleet_process::Host;
use serde::{Deserialize, Serialize};

use super::{Checkout, git::Git, merging::is_object_id};

/// The commits that a conversation has made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commits {
    /// The commit that it started from.
    pub base: String,
    /// Its latest.
    pub tip: String,
}

/// A git pack of all that these add to their bases. The same commits give the same bytes.
pub(crate) async fn pack(host: &Host, tree: &Path, all: &[Commits]) -> Result<Vec<u8>, Failure> {
    let ranges: String = all.iter().map(|it| format!("{}\n^{}\n", it.tip, it.base)).collect();
    let pack = ["pack-objects", "--revs", "--stdout", "--quiet", "--threads=1"];
    Git::for_refs(host, tree)?.feed(&pack, ranges.as_bytes()).await
}

/// Makes each branch at its commit, all or none. None of them may be there yet.
pub(crate) async fn make_branches(
    host: &Host,
    tree: &Path,
    branches: &[(String, String)],
) -> Result<(), Failure> {
    let line = |(name, tip): &(String, String)| format!("create refs/heads/{name} {tip}\n");
    let lines: String = branches.iter().map(line).collect();
    // Without its last word git does none of it, so a list that a crash cuts short does no harm.
    let script = format!("start\n{lines}commit\n");
    Git::for_refs(host, tree)?.change_refs_by(&["update-ref", "--stdin"], script.as_bytes()).await
}

impl Checkout {
    /// Those of `ids` that are commits in its repository.
    pub async fn commits_among(
        &self,
        host: &Host,
        ids: impl IntoIterator<Item = &String>,
    ) -> Result<HashSet<String>, Failure> {
        let ids = ids.into_iter().filter(|id| is_object_id(id));
        let asked: String = ids.map(|id| format!("{id}\n")).collect();
        let check = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
        let answer = Git::for_refs(host, self.top())?.feed(&check, asked.as_bytes()).await?;
        let answer = String::from_utf8_lossy(&answer);
        Ok(answer.lines().filter_map(|line| line.strip_prefix("commit ")).map(Into::into).collect())
    }

    /// Adds the objects of a git pack to its repository, if they are sound and lack nothing.
    pub async fn unpack(&self, host: &Host, pack: &[u8]) -> Result<(), Failure> {
        let git = Git::for_refs(host, self.top())?;
        git.feed(&["index-pack", "--stdin", "--strict"], pack).await.map(drop)
    }
}
