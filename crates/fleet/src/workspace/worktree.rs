//! A git worktree and branch for one conversation.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind, text};
use fleet_vendors::Host;
use serde::{Deserialize, Serialize};

use super::{
    Snapshot,
    git::{Git, Layout},
};
use crate::blocking;

const FOLDER: &str = "worktrees";

/// Its place is fixed, so a conversation finds it again even if it was removed meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Worktree {
    /// The working tree that it was made from.
    origin: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) branch: String,
    /// The commit that it started from.
    base: String,
}

impl Worktree {
    /// Describes a worktree for `job` at `origin`'s commit, and says whether that leaves out
    /// uncommitted changes.
    pub(crate) async fn plan(
        host: &Host,
        origin: &Path,
        job: &str,
    ) -> Result<(Self, bool), Failure> {
        let snapshot = Snapshot::take(host, origin).await?;
        let base = snapshot.commit.clone().ok_or_else(|| {
            let cause = format!("{} has no commit for a worktree to start from", origin.display());
            FailureKind::Invalid.because(cause).advise("Commit something first")
        })?;
        let folder =
            host.private_dir(FOLDER).and_then(dunce::canonicalize).map_err(cannot_write)?;
        let (origin, branch) = (origin.to_owned(), format!("fleet/{job}"));
        Ok((Self { origin, path: folder.join(job), branch, base }, snapshot.is_dirty()))
    }

    /// Makes the worktree unless it is there, and returns the folder in it that matches `cwd`.
    pub(crate) async fn enter(&self, host: &Host, cwd: &Path) -> Result<PathBuf, Failure> {
        let layout = Layout::of(&self.path);
        if layout.is_none() {
            let (git, _turn) = (Git::new(host, &self.origin)?, take_turn(host).await?);
            if self.tip(&git).await.is_none() {
                git.run(&[&"branch", &"--no-track", &self.branch, &self.base]).await?;
            }
            git.run(&[&"worktree", &"add", &"--force", &"--no-checkout", &self.path, &self.branch])
                .await?;
        }
        // The index is written last, so without one a crash has cut the checkout short.
        if !layout.is_some_and(|layout| layout.own.join("index").exists()) {
            let mut git = Git::new(host, &self.path)?;
            git.allow_fetching();
            git.run(&[&"reset", &"--quiet", &"--hard", &"--no-recurse-submodules"]).await?;
        }
        let folder = self.path.join(cwd.strip_prefix(&self.origin).unwrap_or(Path::new("")));
        std::fs::create_dir_all(&folder).map_err(cannot_write)?;
        Ok(folder.components().collect())
    }

    /// Commits what an attempt left, given the tree as it is `now`. Says whether the worktree was
    /// kept: one that holds no work at all is removed.
    pub(crate) async fn leave(
        &self,
        host: &Host,
        now: &Snapshot,
        commit_as: Option<&str>,
    ) -> Result<bool, Failure> {
        if now.branch != self.branch {
            return Ok(true);
        }
        if !now.is_dirty() {
            return Ok(now.commit.as_ref() != Some(&self.base) || !self.remove(host).await?);
        }
        if let Some(prompt) = commit_as {
            let mut git = Git::new(host, &self.path)?;
            let config = git.config().await?;
            for (key, value) in [("user.name", "fleet"), ("user.email", "fleet@localhost")] {
                git.set(key, config.get(key).unwrap_or(value));
            }
            git.run(&[&"add", &"--all"]).await?;
            // From a file, since a prompt must not be in argv.
            let subject = text::clip(prompt.trim().lines().next().unwrap_or_default(), 72);
            let message = Layout::of(&self.path)
                .map(|layout| layout.own.join("FLEET_MESSAGE"))
                .unwrap_or_default();
            std::fs::write(&message, subject.replace('\0', "")).map_err(cannot_write)?;
            git.run(&[
                &"commit",
                &"--quiet",
                &"--allow-empty",
                &"--cleanup=whitespace",
                &"--file",
                &message,
            ])
            .await?;
        }
        Ok(true)
    }

    /// Removes the worktree and its branch, unless either holds work that is nowhere else.
    pub(crate) async fn remove(&self, host: &Host) -> Result<bool, Failure> {
        if Layout::of(&self.origin).is_none() {
            return Ok(!self.path.exists());
        }
        let git = Git::new(host, &self.origin)?;
        let (own, tip) = (format!("refs/heads/{}", self.branch), self.tip(&git).await);
        if let Some(tip) = tip.as_ref().filter(|tip| **tip != self.base) {
            let holders =
                git.run(&[&"for-each-ref", &"--format=%(refname)", &"--contains", tip]).await?;
            if String::from_utf8_lossy(&holders).lines().all(|name| name == own) {
                return Ok(false);
            }
        }
        let exists = self.path.exists();
        if exists && !self.holds_only(host, tip.as_deref()).await? {
            return Ok(false);
        }
        let _turn = take_turn(host).await?;
        if exists {
            git.run(&[&"worktree", &"remove", &"--force", &self.path]).await?;
        }
        if let Some(tip) = tip {
            git.run(&[&"update-ref", &"-d", &own, &tip]).await?;
        }
        Ok(true)
    }

    /// Whether the folder holds the commit `tip` and nothing else. If nothing was ever committed,
    /// even an ignored file counts: it may be the job's whole work.
    async fn holds_only(&self, host: &Host, tip: Option<&str>) -> Result<bool, Failure> {
        let now = Snapshot::take(host, &self.path).await?;
        if now.is_dirty() || now.commit.as_deref() != tip {
            return Ok(false);
        }
        let git = Git::new(host, &self.path)?;
        Ok(tip != Some(&self.base)
            || git
                .run(&[&"ls-files", &"--others", &"--directory", &"--no-empty-directory"])
                .await?
                .is_empty())
    }

    async fn tip(&self, git: &Git<'_>) -> Option<String> {
        let id =
            git.run(&[&"rev-parse", &"--verify", &format!("refs/heads/{}", self.branch)]).await;
        Some(String::from_utf8_lossy(&id.ok()?).trim().to_owned())
    }
}

/// git trips over a worktree that another git is halfway through adding or removing.
async fn take_turn(host: &Host) -> Result<File, Failure> {
    let path = host.private_dir(FOLDER).map_err(cannot_write)?.join(".lock");
    blocking(|| File::create(path).and_then(|file| file.lock().map(|()| file)))
        .await
        .map_err(cannot_write)
}

fn cannot_write(error: std::io::Error) -> Failure {
    FailureKind::Invalid.because(format!("cannot make the job's worktree: {error}"))
}
