//! The state of a working tree, and the difference between two such states.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind};
use fleet_vendors::Host;
use serde::{Deserialize, Serialize};

use super::git::{Config, Git, Layout, path_from};
use crate::blocking;

/// Files larger than this are compared by size and time, since hashing them twice a job is slow.
const LARGEST_HASHED: u64 = 32 << 20;

/// A working tree at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Snapshot {
    tree: PathBuf,
    /// The commit that is checked out; `None` before the first.
    pub(super) commit: Option<String>,
    pub(super) branch: String,
    /// The length of `HEAD`'s log, which grows even when a reset leaves `HEAD` where it was.
    head_log: u64,
    /// A fingerprint of each file that differs from the commit. Clean files need none.
    dirty: BTreeMap<String, String>,
    /// A fingerprint of each hook, and of each other thing that decides what git runs or sees.
    machinery: BTreeMap<String, String>,
    /// How many pushes each remote branch's log records.
    pushes: BTreeMap<String, usize>,
    /// The URLs that remotes are pushed to, where those differ from their own. They may hold tokens.
    #[serde(skip)]
    pub(crate) push_urls: Vec<String>,
    submodules: BTreeMap<String, Snapshot>,
}

/// What happened to a working tree.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    pub(crate) files: BTreeSet<String>,
    pub(super) head_moved: bool,
    pub(super) machinery: Vec<String>,
    pub(super) pushed: Vec<String>,
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
            && !self.head_moved
            && self.machinery.is_empty()
            && self.pushed.is_empty()
    }

    pub(crate) fn touched_machinery(&self) -> bool {
        !self.machinery.is_empty()
    }
}

impl Snapshot {
    pub(crate) async fn take(host: &Host, tree: &Path) -> Result<Self, Failure> {
        let layout = Layout::of(tree).ok_or_else(|| {
            FailureKind::Invalid
                .because(format!("{} is no longer a git repository", tree.display()))
        })?;
        let mut git = Git::new(host, tree)?;
        let config = git.config().await?;
        git.disable_filters(&config);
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

        let (owned_tree, owned_host) = (tree.to_owned(), host.clone());
        let read = move || Self::read(&owned_host, owned_tree, &layout, &config, &status);
        let mut snapshot = blocking(read).await;
        for path in submodules {
            let inner = Box::pin(Self::take(host, &tree.join(&path))).await?;
            snapshot.submodules.insert(path, inner);
        }
        Ok(snapshot)
    }

    fn read(host: &Host, tree: PathBuf, layout: &Layout, config: &Config, status: &[u8]) -> Self {
        let push_urls = config.0.iter().filter(|(key, _)| key.ends_with(".pushurl"));
        let mut snapshot = Self {
            head_log: fs::metadata(layout.own.join("logs/HEAD")).map_or(0, |log| log.len()),
            machinery: machinery(host, &tree, layout, config),
            pushes: pushes(&layout.common.join("logs/refs/remotes")),
            push_urls: push_urls.map(|(_, url)| url.clone()).collect(),
            tree,
            ..Self::default()
        };
        for entry in status.split(|&byte| byte == 0) {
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
            let path = entry
                .splitn(fields_before_path + 1, |&byte| byte == b' ')
                .last()
                .unwrap_or_default();
            let print = fingerprint(&snapshot.tree.join(path_from(path)));
            snapshot.dirty.insert(String::from_utf8_lossy(path).into_owned(), print);
        }
        snapshot
    }

    pub(super) fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// What has happened since this was taken, and the tree as it is now.
    pub(crate) async fn compare(&self, host: &Host) -> Result<(Changes, Self), Failure> {
        let now = Self::take(host, &self.tree).await?;
        Ok((self.changes(&now, host).await?, now))
    }

    async fn changes(&self, now: &Self, host: &Host) -> Result<Changes, Failure> {
        let mut suspects: BTreeSet<String> =
            self.dirty.keys().chain(now.dirty.keys()).cloned().collect();
        suspects.extend(self.committed(now, host).await?);
        let changed = |path: &String| match (self.dirty.get(path), now.dirty.get(path)) {
            (Some(before), Some(after)) => before != after,
            (Some(before), None) => *before != fingerprint(&self.tree.join(path)),
            (None, _) => true,
        };
        let hooks: BTreeSet<_> = self.machinery.keys().chain(now.machinery.keys()).collect();
        let hooks =
            hooks.into_iter().filter(|name| self.machinery.get(*name) != now.machinery.get(*name));
        let pushed =
            now.pushes.iter().filter(|(name, count)| self.pushes.get(*name).unwrap_or(&0) < count);
        let mut changes = Changes {
            files: suspects.into_iter().filter(changed).collect(),
            head_moved: (&self.commit, &self.branch) != (&now.commit, &now.branch)
                || self.head_log < now.head_log,
            machinery: hooks.cloned().collect(),
            pushed: pushed.map(|(name, _)| name.clone()).collect(),
        };
        for (path, before) in &self.submodules {
            let Some(after) = now.submodules.get(path) else { continue };
            let inner = Box::pin(before.changes(after, host)).await?;
            let within = |name: String| format!("{path}/{name}");
            changes.files.extend(inner.files.into_iter().map(within));
            changes.head_moved |= inner.head_moved;
            changes.machinery.extend(inner.machinery.into_iter().map(within));
            changes.pushed.extend(inner.pushed.into_iter().map(within));
        }
        Ok(changes)
    }

    /// The files that differ between the two commits.
    async fn committed(&self, now: &Self, host: &Host) -> Result<Vec<String>, Failure> {
        let git = || Git::new(host, &self.tree);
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
    let settings = config.0.iter().filter(|(key, _)| !key.starts_with("branch."));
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

fn pushes(logs: &Path) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    let mut folders = vec![logs.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if let (Ok(name), Ok(log)) = (path.strip_prefix(logs), fs::read(&path)) {
                let count = String::from_utf8_lossy(&log).matches("\tupdate by push").count();
                counts.extend((count > 0).then(|| (name.display().to_string(), count)));
            }
        }
    }
    counts
}

/// Something that changes when the file's content or mode does.
fn fingerprint(path: &Path) -> String {
    let Ok(file) = fs::symlink_metadata(path) else { return "absent".into() };
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("{:?}", file.permissions()).as_bytes());
    if file.is_symlink() {
        hasher.update(fs::read_link(path).unwrap_or_default().as_os_str().as_encoded_bytes());
    } else if file.is_file() && file.len() <= LARGEST_HASHED {
        hasher.update(&fs::read(path).unwrap_or_default());
    } else if file.is_file() {
        hasher.update(format!("{} {:?}", file.len(), file.modified().ok()).as_bytes());
    }
    hasher.finalize().to_hex()[..24].to_owned()
}
