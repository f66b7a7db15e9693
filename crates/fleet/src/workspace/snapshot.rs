//! The state of a working tree, and the difference between two such states.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind};
use fleet_process::Host;
use serde::{Deserialize, Serialize};

use super::{
    fingerprint::fingerprint,
    git::{Config, Git, Layout, UNDER_WAY, entries, path_from},
    outputs::own_outputs,
    planted,
};
use crate::blocking;

const REMOTE_LOGS: &str = "logs/refs/remotes";

/// A working tree at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Snapshot {
    tree: PathBuf,
    /// The commit that is checked out; `None` before the first.
    pub(crate) commit: Option<String>,
    pub(super) branch: String,
    /// The length of `HEAD`'s log, which grows even when a reset leaves `HEAD` where it was.
    head_log: u64,
    /// A fingerprint of each file that differs from the commit. Clean files need none.
    dirty: BTreeMap<String, String>,
    /// What the index holds for each file where that differs from the commit.
    staged: BTreeMap<String, String>,
    /// A fingerprint of the stash's log.
    stash: String,
    /// Whether there is a conflict, or a merge or rebase under way.
    pub(super) unfinished: bool,
    /// A fingerprint of each hook, and of each other thing that decides what git runs or sees.
    machinery: BTreeMap<String, String>,
    /// A digest of each setting that names a filter or a transport.
    #[serde(skip)]
    commands: BTreeSet<String>,
    /// The length of each remote branch's log, which records pushes.
    remote_logs: BTreeMap<String, u64>,
    /// The files in `dirty`, by their exact names.
    #[serde(skip)]
    pub(super) dirty_paths: Vec<PathBuf>,
    submodules: BTreeMap<String, Snapshot>,
}

/// What happened to a working tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Changes {
    pub(crate) files: BTreeSet<String>,
    pub(super) head_moved: bool,
    /// The files that were staged or unstaged.
    pub(super) staged: Vec<String>,
    pub(super) stash_changed: bool,
    pub(super) machinery: Vec<String>,
    pub(super) pushed: Vec<String>,
}

impl Changes {
    pub(crate) fn of_files(files: impl IntoIterator<Item = String>) -> Self {
        Self { files: files.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Snapshot {
    pub(crate) async fn take(host: &Host, tree: &Path) -> Result<Self, Failure> {
        let layout = Layout::of(tree).ok_or_else(|| {
            FailureKind::Invalid
                .because(format!("{} is no longer a git repository", tree.display()))
        })?;
        let (git, config) = Git::open(host, tree).await?;
        // Submodules are looked at one by one, since each has filters of its own to switch off.
        let status = git
            .run(&[
                &"status",
                &"--porcelain=v2",
                &"-z",
                &"--branch",
                &"--no-ahead-behind",
                &"--no-renames",
                &"--untracked-files=all",
                &"--ignore-submodules=dirty",
            ])
            .await?;
        let submodules = submodules(&git, tree).await;

        let owned_tree = tree.to_owned();
        let owned_host = host.clone();
        let read = move || Self::read(&owned_host, owned_tree, &layout, &config, &status);
        let mut snapshot = blocking(read).await;
        for path in submodules {
            let inner = Box::pin(Self::take(host, &tree.join(&path))).await?;
            snapshot.submodules.insert(path, inner);
        }
        Ok(snapshot)
    }

    fn read(host: &Host, tree: PathBuf, layout: &Layout, config: &Config, status: &[u8]) -> Self {
        let mut snapshot = Self {
            head_log: fs::metadata(layout.own.join("logs/HEAD")).map_or(0, |log| log.len()),
            machinery: machinery(host, &tree, layout, config),
            commands: planted::commands(config).map(|(_, digest)| digest).collect(),
            remote_logs: lengths(&layout.common.join(REMOTE_LOGS)),
            stash: fingerprint(&layout.common.join("logs/refs/stash")),
            unfinished: UNDER_WAY.iter().any(|name| layout.own.join(name).exists()),
            tree,
            ..Self::default()
        };
        let is_own_output = own_outputs(host, &snapshot.tree);
        for entry in entries(status) {
            let header = |name: &str| {
                Some(String::from_utf8_lossy(entry.strip_prefix(name.as_bytes())?).into_owned())
            };
            let fields_before_path = match entry.first() {
                Some(b'?') => 1,
                Some(b'1') => 8,
                Some(b'u') => 10,
                _ => {
                    snapshot.commit =
                        header("# branch.oid ").filter(|id| id != "(initial)").or(snapshot.commit);
                    snapshot.branch = header("# branch.head ").unwrap_or(snapshot.branch);
                    continue;
                }
            };
            let fields: Vec<_> =
                entry.splitn(fields_before_path + 1, |&byte| byte == b' ').collect();
            let path = fields.last().copied().unwrap_or_default();
            let name = String::from_utf8_lossy(path).into_owned();
            let path = path_from(path);
            snapshot.unfinished |= entry.starts_with(b"u");
            snapshot.staged.extend(staged(&fields).map(|content| (name.clone(), content)));
            if is_own_output(&snapshot.tree.join(&path)) {
                continue;
            }
            snapshot.dirty.insert(name, fingerprint(&snapshot.tree.join(&path)));
            snapshot.dirty_paths.push(path);
        }
        snapshot
    }

    pub(super) fn is_dirty(&self) -> bool {
        !self.dirty.is_empty() || self.has_dirty_submodule()
    }

    pub(super) fn has_dirty_submodule(&self) -> bool {
        self.submodules.values().any(Self::is_dirty)
    }

    /// What has happened since this was taken, and the tree as it is now.
    pub(crate) async fn compare(&self, host: &Host) -> Result<(Changes, Self), Failure> {
        let now = Self::take(host, &self.tree).await?;
        Ok((self.changes(&now, host).await?, now))
    }

    /// Keeps fleet from ever running a filter or a transport that has been set since this was taken.
    pub(crate) fn distrust_new_commands(&self, now: &Self, host: &Host) {
        now.commands.difference(&self.commands).for_each(|digest| planted::distrust(host, digest));
        for (path, before) in &self.submodules {
            if let Some(after) = now.submodules.get(path) {
                before.distrust_new_commands(after, host);
            }
        }
    }

    async fn changes(&self, now: &Self, host: &Host) -> Result<Changes, Failure> {
        let mut suspects: BTreeSet<String> =
            self.dirty.keys().chain(now.dirty.keys()).cloned().collect();
        suspects.extend(self.committed(now, host).await?);
        // Files that git no longer lists may have been committed, and are otherwise as they were.
        let cleaned = self.dirty.keys().filter(|path| !now.dirty.contains_key(*path));
        let cleaned: Vec<_> = cleaned.map(|path| (path.clone(), self.tree.join(path))).collect();
        let mut prints = BTreeMap::new();
        if !cleaned.is_empty() {
            let print = |(name, path): (String, PathBuf)| (name, fingerprint(&path));
            prints = blocking(move || cleaned.into_iter().map(print).collect()).await;
        }
        let changed = |path: &String| match self.dirty.get(path) {
            Some(before) => Some(before) != now.dirty.get(path).or(prints.get(path)),
            None => true,
        };
        let mut changes = Changes {
            files: suspects.into_iter().filter(changed).collect(),
            head_moved: (&self.commit, &self.branch) != (&now.commit, &now.branch)
                || self.head_log < now.head_log,
            staged: differing(&self.staged, &now.staged),
            stash_changed: self.stash != now.stash,
            machinery: differing(&self.machinery, &now.machinery),
            pushed: self.pushed(now),
        };
        for (path, before) in &self.submodules {
            let Some(after) = now.submodules.get(path) else { continue };
            let inner = Box::pin(before.changes(after, host)).await?;
            let within = |name: String| format!("{path}/{name}");
            changes.files.extend(inner.files.into_iter().map(within));
            changes.head_moved |= inner.head_moved;
            changes.staged.extend(inner.staged.into_iter().map(within));
            changes.stash_changed |= inner.stash_changed;
            changes.machinery.extend(inner.machinery.into_iter().map(within));
            changes.pushed.extend(inner.pushed.into_iter().map(within));
        }
        Ok(changes)
    }

    /// The remote branches whose logs have gained a push.
    fn pushed(&self, now: &Self) -> Vec<String> {
        let has_new_push = |name: &str, seen: u64| {
            let log = fs::read(Layout::of(&self.tree)?.common.join(REMOTE_LOGS).join(name)).ok()?;
            Some(String::from_utf8_lossy(log.get(seen as usize..)?).contains("\tupdate by push"))
        };
        let pushed = now.remote_logs.iter().filter(|(name, length)| {
            let seen = self.remote_logs.get(*name).copied().unwrap_or(0);
            seen < **length && has_new_push(name, seen) == Some(true)
        });
        pushed.map(|(name, _)| name.clone()).collect()
    }

    /// The files that differ between the two commits.
    async fn committed(&self, now: &Self, host: &Host) -> Result<Vec<String>, Failure> {
        let git = || Git::for_refs(host, &self.tree);
        let names = match (&self.commit, &now.commit) {
            (Some(before), Some(after)) if before != after => {
                git()?.run(&[&"diff-tree", &"-r", &"-z", &"--name-only", before, after]).await?
            }
            (Some(only), None) | (None, Some(only)) => {
                git()?.run(&[&"ls-tree", &"-r", &"-z", &"--name-only", only]).await?
            }
            _ => Vec::new(),
        };
        Ok(String::from_utf8_lossy(&names).split_terminator('\0').map(str::to_owned).collect())
    }
}

/// The index's mode and hashes in the fields of a status entry, unless they are the commit's.
fn staged(fields: &[&[u8]]) -> Option<String> {
    let content = match *fields {
        [b"1", state, _, _, mode, _, _, hash, _] if state == b".A" || !state.starts_with(b".") => {
            [mode, hash].concat()
        }
        [b"u", .., base, ours, theirs, _] => [base, ours, theirs].concat(),
        _ => return None,
    };
    Some(String::from_utf8_lossy(&content).into_owned())
}

/// The names that are in one map only, or have different values.
fn differing(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<String> {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    names.into_iter().filter(|name| before.get(*name) != after.get(*name)).cloned().collect()
}

/// The paths of the submodules that are checked out.
async fn submodules(git: &Git<'_>, tree: &Path) -> Vec<String> {
    if !tree.join(".gitmodules").is_file() {
        return Vec::new();
    }
    let listing =
        git.run(&[&"config", &"-z", &"--file", &".gitmodules", &"--get-regexp", &r"\.path$"]).await;
    // It fails when the file names no path.
    let listing = listing.unwrap_or_default();
    let inside = |path: &&str| {
        let folder = tree.join(path);
        let real =
            dunce::canonicalize(&folder).is_ok_and(|real| real != tree && real.starts_with(tree));
        real && Layout::of(&folder).is_some()
    };
    let listing = String::from_utf8_lossy(&listing);
    let paths = listing.split('\0').filter_map(|entry| Some(entry.split_once('\n')?.1));
    paths.filter(inside).map(str::to_owned).collect()
}

fn machinery(
    host: &Host,
    tree: &Path,
    layout: &Layout,
    config: &Config,
) -> BTreeMap<String, String> {
    // Editors and `git push -u` keep notes on branches there, and those run nothing.
    let settings =
        config.0.iter().filter(|(key, _)| !key.as_encoded_bytes().starts_with(b"branch."));
    let digest = blake3::hash(format!("{:?}", Vec::from_iter(settings)).as_bytes());
    let mut prints = BTreeMap::from([("config".to_owned(), digest.to_string())]);
    for name in ["info/attributes", "info/exclude"] {
        prints.insert(name.to_owned(), fingerprint(&layout.common.join(name)));
    }
    let chosen = config.get("core.hookspath").map(|folder| tree.join(host.expand(folder)));
    let folders = chosen.into_iter().chain([layout.common.join("hooks")]);
    for hook in folders.flat_map(fs::read_dir).flatten().flatten() {
        let name = format!("hooks/{}", hook.file_name().display());
        if !name.ends_with(".sample") {
            prints.entry(name).or_default().push_str(&fingerprint(&hook.path()));
        }
    }
    prints
}

/// The length of every file under `top`.
pub(super) fn lengths(top: &Path) -> BTreeMap<String, u64> {
    let mut lengths = BTreeMap::new();
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            match (entry.metadata(), path.strip_prefix(top)) {
                (Ok(file), _) if file.is_dir() => folders.push(path),
                (Ok(file), Ok(name)) => _ = lengths.insert(name.display().to_string(), file.len()),
                _ => {}
            }
        }
    }
    lengths
}
