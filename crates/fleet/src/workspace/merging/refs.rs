//! The branches of a merge: which may be moved, and what each has.

use std::{collections::HashMap, fs};

use fleet_core::{Failure, text};

use super::{Merger, invalid, text_of};
use crate::workspace::{
    git::{Layout, entries},
    worktree::{PINS, is_persons_ref},
};

const HEADS: &str = "refs/heads/";
/// The files that name the branch of a rebase or a bisection, during which `HEAD` does not.
const BORROWERS: [&str; 3] = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
/// The trailers by which a later merge knows what a commit holds, even once it has been rebased.
const JOB: &str = "Fleet-Job";
const SOURCE: &str = "Fleet-Source";

impl Merger<'_> {
    /// Refuses a branch that cannot be made, or must not be moved.
    pub(crate) async fn check_target(&self, branch: &str) -> Result<(), Failure> {
        let name = format!("{HEADS}{branch}");
        let shown = text::clip(branch, 200);
        let is_odd = branch.starts_with('-')
            || branch.starts_with("refs/")
            || branch.contains(char::is_control)
            || branch.split('/').any(|part| part.len() > 250)
            || ["HEAD", "@"].contains(&branch);
        if is_odd || !self.git.ask(&["check-ref-format", &name]).await?.0 {
            return Err(invalid(format!("{shown:?} is not a valid name for a branch")));
        }
        let is_inside = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|it| it.starts_with('/'))
        };
        let others = self.branches().await?;
        let clash = others.keys().find(|it| is_inside(it, branch) || is_inside(branch, it));
        // Jobs' branches are `fleet/JOB`, and may have yet to be made.
        if let Some(other) =
            clash.map(String::as_str).or((branch == "fleet").then_some("fleet/JOB"))
        {
            return Err(invalid(format!("git cannot have a branch `{shown}` beside `{other}`")));
        }
        if self.git.ask(&["symbolic-ref", "--quiet", &name]).await?.0 {
            return Err(invalid(format!("`{shown}` is another name for a branch; give that one")));
        }
        self.check_unused(branch).await
    }

    /// Refuses a branch that a working tree is on, even one that has no commit yet.
    pub(crate) async fn check_unused(&self, branch: &str) -> Result<(), Failure> {
        let name = format!("{HEADS}{branch}");
        let in_use = |how: String| {
            let cause = format!("the branch `{branch}` is {how}, and fleet moves no such branch");
            Err(invalid(cause).advise("Switch to another first"))
        };
        let listing = self.git.run(&[&"worktree", &"list", &"--porcelain", &"-z"]).await?;
        let mut tree = String::new();
        for line in entries(&listing).map(text_of) {
            match line.split_once(' ') {
                Some(("worktree", path)) => path.clone_into(&mut tree),
                Some(("branch", on)) if on == name => {
                    return in_use(format!("checked out in {tree}"));
                }
                _ => {}
            }
        }
        let Some(Layout { common, .. }) = Layout::of(&self.origin) else { return Ok(()) };
        let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        for folder in linked.map(|entry| entry.path()).chain([common]) {
            let mut named =
                BORROWERS.iter().filter_map(|it| fs::read_to_string(folder.join(it)).ok());
            if named.any(|text| text.trim() == name || text.trim() == branch) {
                return in_use("being rebased or bisected".to_owned());
            }
        }
        Ok(())
    }

    /// The tip of every branch.
    pub(crate) async fn branches(&self) -> Result<HashMap<String, String>, Failure> {
        let format = "--format=%(refname:lstrip=2) %(objectname)";
        let listing = self.git.id(&[&"for-each-ref", &format, &HEADS]).await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, tip)| (name.to_owned(), tip.to_owned())).collect())
    }

    pub(crate) async fn tip(&self, branch: &str) -> Option<String> {
        self.git.commit(&format!("{HEADS}{branch}")).await
    }

    /// Moves a branch that is not in use, and says whether it was still at `old`.
    pub(crate) async fn move_branch(
        &self,
        branch: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<bool, Failure> {
        self.check_unused(branch).await?;
        let (name, from) = (format!("{HEADS}{branch}"), old.unwrap_or_default());
        let update = ["update-ref", "--no-deref", "-m", "fleet merge", &name, new, from];
        match self.git.change_refs(&update).await {
            Ok(()) => Ok(true),
            Err(_) if self.tip(branch).await.as_deref() != old => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    /// Keeps `commit` from `git gc` while the merge of `batch` checks it. `None` lets go.
    pub(crate) async fn pin(&self, batch: &str, commit: Option<&str>) -> Result<(), Failure> {
        let name = format!("{PINS}{batch}");
        match commit {
            Some(commit) => self.git.change_refs(&["update-ref", &name, commit]).await,
            None => self.git.change_refs(&["update-ref", "-d", &name]).await,
        }
    }

    /// The message of the commit that lands the row `job`, whose branch is at `source`.
    pub(crate) fn message(subject: &str, job: &str, source: &str) -> String {
        format!("{subject}\n\n{JOB}: {job}\n{SOURCE}: {source}\n")
    }

    /// For each row that has landed between `start` and `tip`, its latest source and commit.
    pub(crate) async fn landed(
        &self,
        start: &str,
        tip: &str,
    ) -> Result<HashMap<String, (String, String)>, Failure> {
        let list = ["rev-list", "--ignore-missing", "--topo-order", "--reverse", "-F"];
        let grep = format!("--grep={SOURCE}: ");
        let format = "--format=%x00%H%n%B";
        let rest = [&grep, format, tip, &format!("^{start}"), "--"];
        let listing = self.git.run_on(&list, rest).await?;
        let mut landed = HashMap::new();
        for entry in entries(&listing).skip(1).map(text_of) {
            let commit = entry.lines().next().unwrap_or_default();
            let mut job = None;
            // Anywhere in the message, since a person may have squashed several.
            for line in entry.lines() {
                match (line.trim().split_once(": "), job) {
                    (Some((JOB, id)), _) => job = Some(id),
                    (Some((SOURCE, source)), Some(id)) if is_object_id(source) => {
                        landed.insert(id.to_owned(), (source.to_owned(), commit.to_owned()));
                    }
                    _ => {}
                }
            }
        }
        Ok(landed)
    }

    /// Whether `commit` is on `branch`, or else on any ref that is not fleet's own.
    pub(crate) async fn is_kept(&self, commit: &str, branch: &str) -> bool {
        if self.is_ancestor(commit, &format!("{HEADS}{branch}")).await {
            return true;
        }
        let holders =
            self.git.run_on(&["for-each-ref", "--format=%(refname)", "--contains"], [commit]);

        holders.await.is_ok_and(|names| text_of(&names).lines().any(is_persons_ref))
    }
}

pub(crate) fn is_object_id(word: &str) -> bool {
    word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}
