//! The linked worktree that fleet 0.1 gave each conversation. Those that it began stay in theirs.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::Host;

use super::{
    Snapshot,
    git::{Git, Layout, PATHS_AT_ONCE, entries, path_from},
    worktree::{Base, ORIGIN, Worktree, cannot_write},
};
use crate::blocking;

const FOLDER: &str = "worktrees";

/// What became of a worktree after an attempt.
pub(crate) enum Left {
    /// It held no work.
    Removed,
    /// All its work is on its branch.
    Committed,
    /// It holds work that is not on its branch, for this reason.
    Loose(String),
}

impl Worktree {
    /// Has a worktree that was removed, branch and all, start again from the present.
    pub(crate) async fn renew_linked(&mut self, host: &Host) -> Result<(), Failure> {
        if !self.path.exists() && self.tip(&Git::for_refs(host, &self.origin)?).await.is_none() {
            self.base = Base::resolve(host, &self.origin, None).await?.commit;
        }
        Ok(())
    }

    /// Makes the worktree unless it is there, and returns the folder in it that matches `cwd`.
    pub(crate) async fn enter_linked(&self, host: &Host, cwd: &Path) -> Result<PathBuf, Failure> {
        let layout = Layout::of(&self.path);
        if layout.is_none() {
            let git = Git::for_refs(host, &self.origin)?;
            let _turn = take_turn(host).await?;
            match self.tip(&git).await {
                Some(_) => self.unregister(&git).await,
                None => {
                    git.change_refs(&["branch", "--no-track", &self.branch, &self.base]).await?
                }
            }
            git.run(&[&"worktree", &"add", &"--no-checkout", &self.path, &self.branch]).await?;
        }
        // The index is written last, so without one a crash has cut the checkout short.
        if !layout.is_some_and(|layout| layout.own.join("index").exists()) {
            let (git, _) = Git::open(host, &self.path).await?;
            git.run(&[&"reset", &"--quiet", &"--hard", &"--no-recurse-submodules"]).await?;
        }
        if let Some(layout) = Layout::of(&self.path) {
            let origin = self.origin.as_os_str().as_encoded_bytes();
            std::fs::write(layout.own.join(ORIGIN), origin).map_err(cannot_write)?;
        }
        self.folder_for(cwd)
    }

    /// Commits what an attempt left, if there is a `message`, given the tree as it is `now`.
    pub(crate) async fn leave_linked(
        &self,
        host: &Host,
        now: &Snapshot,
        message: Option<&str>,
    ) -> Result<Left, Failure> {
        let left = match message {
            _ if now.unfinished => {
                Left::Loose("it has a conflict, or an unfinished merge or rebase".into())
            }
            _ if now.branch != self.branch => Left::Loose(format!("it is on {}", now.branch)),
            Some(message) if now.is_dirty() => self.commit(host, now, message).await?,
            None if now.is_dirty() => Left::Loose("a `read` job commits nothing".into()),
            _ if now.commit.as_ref() != Some(&self.base) => Left::Committed,
            _ if self.remove_linked(host).await? => Left::Removed,
            _ => Left::Loose("it has only ignored files or submodules".into()),
        };
        Ok(match left {
            Left::Committed if self.has_untracked_files(host).await? => {
                Left::Loose("it has ignored files, so pruning will keep it".into())
            }
            left => left,
        })
    }

    /// It uses plumbing, since `add` and `commit` run git in any repository that the agent made.
    async fn commit(&self, host: &Host, now: &Snapshot, message: &str) -> Result<Left, Failure> {
        let (mut git, config) = Git::open(host, &self.path).await?;
        let filtered = config.filtered_files();
        let status = ["status", "--porcelain", "--untracked-files", "--ignore-submodules", "--"];
        // Without its filter a secret might be committed in the clear, or a huge file whole.
        if !filtered.is_empty() && !git.run_on(&status, filtered).await?.is_empty() {
            return Ok(Left::Loose("its changes need a git filter, and fleet runs none".into()));
        }
        let is_link = |path: &Path| self.path.join(path).is_symlink();
        let (gone, present): (Vec<_>, Vec<_>) = now.dirty_paths.iter().partition(|path| {
            path.ancestors().skip(1).any(is_link)
                || self.path.join(path).symlink_metadata().is_err()
        });
        let (nested, files): (Vec<_>, Vec<_>) = (present.into_iter())
            .partition(|path| !is_link(path) && Layout::of(&self.path.join(path)).is_some());
        // Deletions go first, since something else may have taken a folder's name.
        for gone in gone.chunks(PATHS_AT_ONCE) {
            git.run_on(&["update-index", "--force-remove", "--"], gone).await?;
        }
        for files in files.chunks(PATHS_AT_ONCE) {
            git.run_on(&["update-index", "--add", "--remove", "--replace", "--"], files).await?;
        }
        let tree = git.id(&[&"write-tree"]).await?;
        if tree != git.id(&[&"rev-parse", &"HEAD^{tree}"]).await? {
            git.ensure_identity(&config);
            // From a file, since a prompt must not be in argv.
            let folder = host.private_dir(FOLDER).map_err(cannot_write)?;
            let file = tempfile::NamedTempFile::new_in(folder).map_err(cannot_write)?;
            std::fs::write(&file, message).map_err(cannot_write)?;
            let commit =
                git.id(&[&"commit-tree", &"-p", &"HEAD", &"-F", &file.path(), &tree]).await?;
            git.change_refs(&["update-ref", "HEAD", &commit]).await?;
        }
        Ok(if nested.is_empty() && !now.has_dirty_submodule() {
            Left::Committed
        } else {
            Left::Loose("fleet commits nothing in a repository within it".into())
        })
    }

    /// Removes the worktree and its branch, unless either holds work that is nowhere else.
    pub(super) async fn remove_linked(&self, host: &Host) -> Result<bool, Failure> {
        if Layout::of(&self.origin).is_none() {
            return Ok(!self.path.exists());
        }
        let git = Git::for_refs(host, &self.origin)?;
        let tip = self.tip(&git).await;
        if let Some(tip) = &tip
            && self.is_unmerged(&git, tip).await?
        {
            return Ok(false);
        }
        let exists = self.path.exists();
        if exists && !self.holds_only(host, tip.as_deref()).await? {
            return Ok(false);
        }
        let _turn = take_turn(host).await?;
        if exists {
            _ = git.run(&[&"worktree", &"remove", &"--force", &self.path]).await?
        } else {
            self.unregister(&git).await
        }
        if tip.is_some() {
            // This refuses a branch that a person has checked out.
            git.change_refs(&["branch", "--delete", "--force", &self.branch]).await?;
        }
        Ok(true)
    }

    /// Has git forget a worktree whose folder was deleted by hand.
    async fn unregister(&self, git: &Git<'_>) {
        if !self.path.exists() {
            // It fails if git has forgotten already.
            let _ = git.run(&[&"worktree", &"remove", &"--force", &self.path]).await;
        }
    }

    /// Whether the folder holds the commit `tip` and nothing else, such as a repository of its own.
    /// Even an ignored file counts: it may be what the job was for.
    pub(super) async fn holds_only(&self, host: &Host, tip: Option<&str>) -> Result<bool, Failure> {
        let now = Snapshot::take(host, &self.path).await?;
        if now.is_dirty() || now.unfinished || now.commit.as_deref() != tip {
            return Ok(false);
        }
        let git = Git::for_refs(host, &self.path)?;
        let index = git.run(&[&"ls-files", &"--stage", &"-z"]).await?;
        let gitlinks = entries(&index).filter(|entry| entry.starts_with(b"160000"));
        let mut folders =
            gitlinks.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
        if folders.any(|folder| Layout::of(&self.path.join(path_from(folder))).is_some()) {
            return Ok(false);
        }
        Ok(!self.has_untracked_files(host).await?)
    }

    /// Whether it has files that are not in the index, ignored ones included.
    async fn has_untracked_files(&self, host: &Host) -> Result<bool, Failure> {
        let git = Git::for_refs(host, &self.path)?;
        let list =
            git.run(&[&"ls-files", &"--others", &"--directory", &"--no-empty-directory"]).await?;
        Ok(!list.is_empty())
    }
}

/// git trips over a worktree that another git is halfway through adding or removing.
async fn take_turn(host: &Host) -> Result<File, Failure> {
    let path = host.private_dir(FOLDER).map_err(cannot_write)?.join(".lock");
    blocking(|| File::create(path).and_then(|file| file.lock().map(|()| file)))
        .await
        .map_err(cannot_write)
}
