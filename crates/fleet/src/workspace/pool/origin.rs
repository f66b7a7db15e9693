//! The person's repository, as a checkout of it needs to know it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind};
use fleet_process::Host;

use crate::workspace::{
    git::{Config, Git, Layout, entries, setting},
    planted,
};

/// The person's global settings that may depend on where the repository is, through `includeIf`.
const IDENTITY: [&str; 6] =
    ["user.", "author.", "committer.", "commit.", "gpg.", "core.sshcommand"];

pub(super) struct Origin {
    pub(super) tree: PathBuf,
    pub(super) layout: Layout,
    pub(super) config: Config,
    /// The settings that a job's git would not find by itself.
    pub(super) settings: Config,
    /// The filters that fleet does not run, each with the reason.
    pub(super) skipped_filters: Vec<(String, String)>,
    pub(super) may_fetch: bool,
}

impl Origin {
    pub(super) async fn read(host: &Host, tree: &Path) -> Result<Self, Failure> {
        let layout = Layout::of(tree).ok_or_else(|| {
            FailureKind::Invalid
                .because(format!("{} is no longer a git repository", tree.display()))
        })?;
        let git = Git::for_refs(host, tree)?.without_settings();
        let listing = git.run(&[&"config", &"--list", &"-z", &"--show-scope"]).await?;
        let mut config = Config(Vec::new());
        let mut settings = Config(Vec::new());
        let mut listing = entries(&listing);
        while let (Some(scope), Some(entry)) = (listing.next(), listing.next()) {
            let is_identity = IDENTITY.iter().any(|start| entry.starts_with(start.as_bytes()));
            if is_identity || matches!(scope, b"local" | b"worktree") {
                settings.0.push(setting(entry));
            }
            config.0.push(setting(entry));
        }

        let planted = planted::find(host, &config).map(|(key, mark)| {
            format!("`{key}` was set while a job ran; if that was you, delete {}", mark.display())
        });
        let mut skipped_filters: Vec<(String, String)> = Vec::new();
        for (key, command) in &config.0 {
            let Some(name) = filter_name(key) else { continue };
            let why = match &planted {
                Some(why) => why.clone(),
                None if names_file_in(tree, command) => {
                    "it runs a file of the project, which a job can change".to_owned()
                }
                None => continue,
            };
            if skipped_filters.iter().all(|(known, _)| *known != name) {
                skipped_filters.push((name, why));
            }
        }
        let may_fetch = planted.is_none();
        Ok(Self { tree: tree.to_owned(), layout, config, settings, skipped_filters, may_fetch })
    }

    pub(super) fn objects(&self) -> PathBuf {
        let objects = self.layout.common.join("objects");
        dunce::canonicalize(&objects).unwrap_or(objects)
    }

    pub(super) fn skips_filter(&self, name: &str) -> bool {
        self.skipped_filters.iter().any(|(skipped, _)| skipped == name)
    }

    pub(super) fn skipped_keys(&self) -> impl Iterator<Item = &OsString> {
        let keys = self.config.0.iter().map(|(key, _)| key);
        keys.filter(|key| filter_name(key).is_some_and(|name| self.skips_filter(&name)))
    }

    /// Its branches, tags and notes, as the lines of a `packed-refs` file.
    pub(super) async fn refs(&self, host: &Host) -> Result<Vec<u8>, Failure> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname)"];
        let kinds = ["refs/heads", "refs/notes", "refs/remotes", "refs/tags"];
        Git::for_refs(host, &self.tree)?.run_on(&list, kinds).await
    }

    /// The branch's tip, and whether the person has it checked out anywhere.
    pub(super) async fn branch(
        &self,
        host: &Host,
        branch: &str,
    ) -> Result<Option<(String, bool)>, Failure> {
        let git = Git::for_refs(host, &self.tree)?;
        let name = format!("refs/heads/{branch}");
        let line =
            git.id(&[&"for-each-ref", &"--format=%(objectname) %(worktreepath)", &name]).await?;
        Ok(match line.split_once(' ') {
            Some((tip, _)) => Some((tip.to_owned(), true)),
            None if line.is_empty() => None,
            None => Some((line, false)),
        })
    }
}

fn filter_name(key: &OsString) -> Option<String> {
    Some(key.to_string_lossy().strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned())
}

/// Whether a word of a shell command is the relative path of a file in `tree`.
fn names_file_in(tree: &Path, command: &str) -> bool {
    let mut words = command.split(|c: char| c.is_whitespace() || "'\"=;|&<>()".contains(c));
    // `$(git rev-parse --show-toplevel)/script` is the usual way to say the same.
    command.contains("--show-toplevel")
        || words.any(|word| Path::new(word).is_relative() && tree.join(word).is_file())
}
