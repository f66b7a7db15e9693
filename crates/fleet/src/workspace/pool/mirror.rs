//! fleet's own git in a checkout: the person's repository and config, with another tree and index.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::{Host, paths::delete};

use super::origin::Origin;
use crate::{
    spec::LineEndings,
    workspace::{
        git::{Git, PATHS_AT_ONCE, entries, path_from},
        worktree::cannot_write,
    },
};

/// Whatever the person's config says, the index is one plain file and every change is seen.
const SETTINGS: [&str; 7] = [
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "index.sparse=false",
    "index.skipHash=true",
    "submodule.recurse=false",
];

/// Git LFS takes its server's address from this file in the tree, or else in the index.
const LFS_CONFIG: &str = ".lfsconfig";

/// Nothing is run through it that depends on the person's `HEAD`, or moves it.
pub(super) struct Mirror<'a> {
    pub(super) git: Git<'a>,
    pub(super) origin: &'a Origin,
    pub(super) tree: PathBuf,
    /// The folder for fleet's own files on it.
    pub(super) records: PathBuf,
    /// Those that hold here whatever the person's config says by now.
    pub(super) line_endings: Option<LineEndings>,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(
        host: &'a Host,
        origin: &'a Origin,
        tree: PathBuf,
        records: PathBuf,
    ) -> Result<Self, Failure> {
        for folder in [&tree, &records] {
            fs::create_dir_all(folder).map_err(cannot_write)?;
        }
        // A git that was killed leaves this, and whoever holds the slot knows that no other runs.
        let _ = fs::remove_file(records.join("index.lock"));
        let mut git = Git::for_refs(host, &tree)?;
        git.env("GIT_DIR", &origin.layout.own);
        git.env("GIT_WORK_TREE", &tree);
        git.env("GIT_INDEX_FILE", records.join("index"));
        git.env("GIT_LITERAL_PATHSPECS", "1");
        SETTINGS.iter().for_each(|setting| git.set(setting));
        git.switch_off(origin.skipped_keys());
        git.ensure_identity(&origin.config);
        if origin.may_fetch {
            git.allow_transports();
        }
        Ok(Self { git, origin, tree, records, line_endings: None })
    }

    pub(super) fn keep_to(&mut self, line_endings: &LineEndings) {
        for (key, value) in line_endings.settings() {
            self.git.set(&format!("{key}={value}"));
        }
        self.line_endings = Some(line_endings.clone());
    }

    pub(super) fn index(&self) -> PathBuf {
        self.records.join("index")
    }

    /// Keeps Git LFS to the files that are here, since a job's commit may name a server of its own.
    pub(super) fn download_nothing(&mut self) {
        self.git.set("lfs.url=/dev/null");
        self.git.set("lfs.skipDownloadErrors=true");
    }

    /// Removes the settings for Git LFS that the last job may have written, and says whether there
    /// were any. [`reset`](Self::reset) brings back the commit's own.
    pub(super) async fn forget_lfs_config(&self) -> Result<bool, Failure> {
        let file = self.tree.join(LFS_CONFIG);
        if file.symlink_metadata().is_err() {
            return Ok(false);
        }
        self.git.run(&[&"update-index", &"--force-remove", &LFS_CONFIG]).await?;
        delete(&file).map_err(cannot_write)?;
        Ok(true)
    }

    /// Changes only the files that differ between two commits. If it fails, a reset is needed.
    pub(super) async fn step(&self, from: &str, to: &str) -> Result<(), Failure> {
        if from == to {
            return Ok(());
        }
        let paths = self.differences(from, to).await?;
        let is_sparse = self.origin.config.get("core.sparsecheckout").is_some();
        if is_sparse || paths.len() > PATHS_AT_ONCE {
            self.git.run(&[&"read-tree", &"-m", &"-u", &from, &to]).await?;
        } else {
            // It looks only at these paths, where `read-tree` goes through every file.
            let restore = ["restore", "--staged", "--worktree", "--source", to, "--"];
            self.run_on_all(&restore, &paths).await?;
        }
        Ok(())
    }

    /// Makes every tracked file as it is in `commit`.
    pub(super) async fn reset(&self, commit: &str) -> Result<(), Failure> {
        let reset = || self.git.run_on(&["read-tree", "--reset", "-u"], [commit]);
        // A power cut may have spoilt the index.
        if let Err(failure) = reset().await {
            fs::remove_file(self.index()).map_err(|_| failure)?;
            reset().await?;
        }
        Ok(())
    }

    /// Has the index be of `commit`, and leaves the files as they are.
    pub(super) async fn compare_with(&self, commit: &str) -> Result<(), Failure> {
        self.git.run(&[&"read-tree", &"--reset", &commit]).await.map(drop)
    }

    /// The files that differ between two commits.
    pub(super) async fn differences(&self, from: &str, to: &str) -> Result<Vec<PathBuf>, Failure> {
        let names = self.git.run(&[&"diff-tree", &"-r", &"-z", &"--name-only", &from, &to]).await?;
        Ok(entries(&names).map(path_from).collect())
    }

    /// Runs a command on `paths`, a few at a time.
    pub(super) async fn run_on_all(
        &self,
        args: &[&str],
        paths: &[impl AsRef<OsStr> + Sync],
    ) -> Result<Vec<u8>, Failure> {
        let mut output = Vec::new();
        for paths in paths.chunks(PATHS_AT_ONCE) {
            output.extend(self.git.run_on(args, paths).await?);
        }
        Ok(output)
    }

    /// Whether any of `paths` would have to pass through a filter that fleet does not run.
    pub(super) async fn lacks_filter_for(&self, paths: &[&Path]) -> Result<bool, Failure> {
        if self.origin.skipped_filters.is_empty() {
            return Ok(false);
        }
        let listing = self.run_on_all(&["check-attr", "-z", "filter", "--"], paths).await?;
        let mut values = listing.split(|&byte| byte == 0).skip(2).step_by(3);
        Ok(values.any(|name| self.origin.skips_filter(&String::from_utf8_lossy(name))))
    }

    /// Commits the index on top of `parent`, with `removed` taken out and `updated` as they are now.
    pub(super) async fn commit(
        &self,
        parent: &str,
        removed: &[&Path],
        updated: &[&Path],
        message: &str,
    ) -> Result<String, Failure> {
        // Deletions go first, since something else may have taken a folder's name.
        self.run_on_all(&["update-index", "--force-remove", "--"], removed).await?;
        self.run_on_all(&["update-index", "--add", "--remove", "--replace", "--"], updated).await?;
        let tree = self.git.id(&[&"write-tree"]).await?;
        // From a file, since a prompt must not be in argv.
        let file = tempfile::NamedTempFile::new_in(&self.records).map_err(cannot_write)?;
        fs::write(&file, message).map_err(cannot_write)?;
        self.git.id(&[&"commit-tree", &"-p", &parent, &"-F", &file.path(), &tree]).await
    }
}
