//! The working tree before and after an attempt's turns.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind, Workspace, adapter::Turn, text};
use serde::{Serialize, de::DeserializeOwned};

use super::{Assignment, Report, Update, Watcher};
use crate::workspace::{
    Changes, GitTrace, Guard, Left, Snapshot, Worktree, files_with_secrets, listed,
    pool::PrivateCheckout,
};

/// Where an attempt works, as it found it.
pub(super) struct Site {
    pub(super) cwd: PathBuf,
    pub(super) private: Option<PrivateCheckout>,
    /// The linked worktree of a conversation that fleet 0.1 began.
    worktree: Option<Worktree>,
    before: Option<Snapshot>,
}

impl Site {
    pub(super) fn in_checkout(cwd: PathBuf, checkout: PrivateCheckout) -> Self {
        Self { cwd, private: Some(checkout), worktree: None, before: None }
    }

    /// The top of the tree, if that is the job's own.
    pub(super) fn checkout(&self) -> Option<&Path> {
        let linked = self.worktree.as_ref().map(|worktree| &*worktree.path);
        self.private.as_ref().map(PrivateCheckout::root).or(linked)
    }
}

impl Assignment {
    /// What has happened to the tree since an attempt began whose fleet was then killed.
    pub(super) async fn inherited(&self, watcher: &mut Watcher) -> Vec<String> {
        let Some(baseline) = &self.record.baseline else { return Vec::new() };
        let Ok((changes, _)) = baseline.compare(&self.setup.host).await else { return Vec::new() };
        if let Some(note) = changes.unwatched_note() {
            watcher.note(note).await;
        }
        Vec::from_iter(self.masked(changes.files))
    }

    /// What git found, fit to be stored and shown. An agent may have put its key in a file's name.
    pub(super) fn masked<T: Serialize + DeserializeOwned + Default>(&self, mut found: T) -> T {
        self.redactor().value(&mut found);
        found
    }

    pub(super) async fn arrive(
        &self,
        guard: Guard,
        watcher: &mut Watcher,
    ) -> Result<Site, Failure> {
        let host = &self.setup.host;
        let mut site =
            Site { cwd: self.spec.cwd().to_owned(), private: None, worktree: None, before: None };
        let Some(mut tree) = self.spec.tree.as_ref() else { return Ok(site) };
        if self.account().capabilities.remote {
            return Ok(site);
        }
        if self.spec.workspace() == Workspace::Worktree
            && let Some(mut worktree) = self.record.worktree.clone()
        {
            worktree.renew_linked(host).await?;
            watcher.update(Update::Worktree(worktree.clone()));
            site.cwd = worktree.enter_linked(host, self.spec.cwd()).await?;
            tree = &site.worktree.insert(worktree).path;
        } else if !guard.looks() {
            return Ok(site);
        }
        match Snapshot::take(host, tree).await {
            Ok(snapshot) => {
                if self.spec.access() > Access::Read && self.record.baseline.is_none() {
                    watcher.update(Update::Baseline(Box::new(self.masked(snapshot.clone()))));
                }
                site.before = Some(snapshot);
            }
            Err(failure) if guard.is_needed() || site.worktree.is_some() => return Err(failure),
            Err(failure) => {
                watcher.note(format!("git could not list the changed files: {failure}")).await;
            }
        }
        Ok(site)
    }

    /// The tree that a reader shares with others, unless it holds what any program has to write in.
    pub(super) fn project_to_protect(&self) -> Option<PathBuf> {
        let host = &self.setup.host;
        if self.spec.workspace() == Workspace::Worktree {
            return None;
        }
        let tree = self.spec.tree.clone()?;
        let temp = host.var("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from);
        let mut needed =
            [&host.home, &host.state_dir, &temp].into_iter().flat_map(dunce::canonicalize);
        (!needed.any(|folder| folder.starts_with(&tree))).then_some(tree)
    }

    /// Has the agent's git commands logged, if they could change a tree in which others work too.
    pub(super) fn trace_git(
        &self,
        guard: Guard,
        turn: &mut Turn,
    ) -> Result<Option<GitTrace>, Failure> {
        let shares_tree = self.spec.tree.is_some() && self.spec.workspace() != Workspace::Worktree;
        if !shares_tree || !guard.is_needed() || self.account().capabilities.remote {
            return Ok(None);
        }
        let trace = GitTrace::begin(&self.setup.host).map_err(|error| {
            FailureKind::Invalid.because(format!("cannot watch the job's git commands: {error}"))
        })?;
        turn.env.extend([trace.variable()]);
        Ok(Some(trace))
    }

    pub(super) async fn depart(
        &self,
        site: Site,
        watcher: &mut Watcher,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let Site { cwd, private, worktree, before } = site;
        let own = private.as_ref().map(|checkout| &checkout.worktree).or(worktree.as_ref());
        // Until it is known to be on the branch, in case git is cut off.
        report.uncommitted = own.is_some();
        report.is_partial = own.is_some();
        let top = own.map(|worktree| &worktree.path).or(self.spec.tree.as_ref());
        let top = top.unwrap_or(&cwd);
        let edited = &mut report.transcript.edited;
        *edited = edited.iter().map(|path| from_top(top, &cwd, path)).collect();

        if let Some(checkout) = private {
            return self.leave_checkout(checkout, watcher, report).await;
        }
        let Some(before) = before else {
            self.note_secrets(top, edited, watcher).await;
            return Ok(());
        };
        let harmless =
            !report.transcript.could_have_written && self.account().capabilities.reports_tools;
        if harmless && worktree.is_none() {
            report.changes = Some(Changes::default());
            return Ok(());
        }
        let (changes, now) = before.compare(&self.setup.host).await.map_err(|failure| {
            FailureKind::Guard.because(format!("the tree could not be checked: {failure}"))
        })?;
        before.distrust_new_commands(&now, &self.setup.host);
        self.note_secrets(top, &changes.files, watcher).await;
        let changes = self.masked(changes);
        // Others share a worktree's hooks, config and remotes, but not its files.
        report.changes = Some(if harmless { Changes::of_files(changes.files) } else { changes });

        let Some(worktree) = worktree else { return Ok(()) };
        let message = (self.spec.access() > Access::Read).then(|| self.commit_message());
        let left = worktree.leave_linked(&self.setup.host, &now, message.as_deref()).await;
        let left = left.unwrap_or_else(|failure| Left::Loose(failure.message));
        report.uncommitted = matches!(left, Left::Loose(_));
        report.is_partial = report.uncommitted;
        match left {
            Left::Removed => report.branch_removed = true,
            Left::Committed => {}
            Left::Loose(why) => {
                let path = worktree.path.display();
                let branch = &worktree.branch;
                watcher.note(format!("not all that is in {path} is on {branch}: {why}")).await;
            }
        }
        Ok(())
    }

    /// Says which of the changed `files` hold a secret. They are the job's work, and stay as they are.
    pub(super) async fn note_secrets(
        &self,
        top: &Path,
        files: &BTreeSet<String>,
        watcher: &mut Watcher,
    ) {
        if files.is_empty() || self.account().capabilities.remote {
            return;
        }
        let redactor = self.redactor();
        let top = top.to_owned();
        let files = files.clone();
        let found = crate::blocking(move || files_with_secrets(&redactor, &top, files)).await;
        if !found.is_empty() {
            let note =
                format!("a secret is in {}; take it out before sharing this work", listed(&found));
            watcher.note(note).await;
        }
    }

    pub(super) fn commit_message(&self) -> String {
        let mut task = self.prompt.clone();
        self.redactor().message(&mut task);
        let line = task.trim().lines().next().unwrap_or_default();
        let subject = text::clip(line, 72).replace(char::is_control, " ");
        format!("{}\n\nFleet-Job: {}\n", subject.trim_end(), self.job)
    }
}

/// A path that a tool in `cwd` was given, as git would name it in the tree at `top`.
pub(crate) fn from_top(top: &Path, cwd: &Path, path: &str) -> String {
    let path = cwd.join(path);
    let path = dunce::canonicalize(&path).unwrap_or(path);
    let Ok(inside) = path.strip_prefix(top) else { return path.display().to_string() };
    inside.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}
