//! Finds all that is in a checkout and not in its index.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use fleet_core::Failure;

use super::mirror::Mirror;
use crate::{
    blocking,
    workspace::git::{entries, path_from},
};

/// Folders that hold nothing but what a tool can make again.
const CACHES: [&str; 6] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".parcel-cache"];
/// Folders of packages and build products, where git ignores them or `setup` made them.
const BUILT: [&str; 26] = [
    "node_modules",
    "bower_components",
    ".pnpm-store",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".angular",
    ".turbo",
    "target",
    ".venv",
    "venv",
    ".tox",
    ".nox",
    "vendor",
    ".bundle",
    ".gradle",
    "build",
    "_build",
    ".build",
    "obj",
    "deps",
    "Pods",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "dist-newstyle",
];
/// Files with which tools mark a folder as theirs.
const MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A tracked file that has been changed or deleted.
    Tracked,
    /// A new file that git would add.
    New,
    /// A new file that it would not.
    Ignored,
    /// A repository, or the `.git` of one.
    Repository,
    /// A folder with no tracked file. What it holds comes before it.
    Folder,
    /// A build or package folder, which stays from one job to the next.
    Warm,
}

pub(super) struct Entry {
    /// From the top of the tree that was surveyed.
    pub(super) path: PathBuf,
    pub(super) kind: Kind,
}

/// What the survey of one repository is to make of some of its folders.
pub(super) struct Known {
    /// The submodules that are checked out, which have surveys of their own.
    pub(super) submodules: BTreeSet<PathBuf>,
    /// Those that were left empty.
    pub(super) empty_submodules: Vec<PathBuf>,
    /// What `setup` made. `None` stands for all that there is, just after it has run.
    pub(super) made: Option<BTreeSet<PathBuf>>,
}

pub(super) async fn survey(mirror: &Mirror<'_>, known: Known) -> Result<Vec<Entry>, Failure> {
    let list = ["ls-files", "-z", "-t", "--modified", "--others", "--directory"];
    let listing = mirror.git.run_on(&list, ["--"]).await?;
    let mut walk =
        Walk { tree: mirror.tree.clone(), known, new: BTreeSet::new(), found: Vec::new() };
    let mut roots = BTreeSet::new();
    for entry in entries(&listing) {
        let path: PathBuf = path_from(entry.get(2..).unwrap_or_default()).components().collect();
        if walk.known.submodules.contains(&path) || walk.known.empty_submodules.contains(&path) {
            continue;
        }
        if !entry.starts_with(b"?") {
            walk.add(&path, Kind::Tracked);
        }
        // git does not list a folder that has taken a tracked file's name.
        if entry.starts_with(b"?") || is_folder(&walk.tree, &path) {
            roots.insert(path);
        }
    }

    let unsure = Vec::from_iter(roots.iter().filter(|root| !walk.is_surely_warm(root)));
    let list = ["ls-files", "-z", "--others", "--exclude-standard", "--"];
    walk.new = entries(&mirror.run_on_all(&list, &unsure).await?).map(path_from).collect();
    Ok(blocking(move || {
        roots.iter().for_each(|root| walk.visit(root));
        walk.find_repositories(Path::new(""), &roots);
        walk.found
    })
    .await)
}

struct Walk {
    tree: PathBuf,
    known: Known,
    /// The files that git would add.
    new: BTreeSet<PathBuf>,
    found: Vec<Entry>,
}

impl Walk {
    fn add(&mut self, path: &Path, kind: Kind) {
        self.found.push(Entry { path: path.to_owned(), kind });
    }

    fn visit(&mut self, path: &Path) {
        let full = self.tree.join(path);
        if !full.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            self.add(path, if self.new.contains(path) { Kind::New } else { Kind::Ignored });
        } else if self.is_surely_warm(path) || is_named(path, &BUILT) && !self.has_new_in(path) {
            self.add(path, Kind::Warm);
        } else if full.join(".git").symlink_metadata().is_ok() {
            self.add(path, Kind::Repository);
        } else {
            for entry in fs::read_dir(full).into_iter().flatten().flatten() {
                self.visit(&path.join(entry.file_name()));
            }
            self.add(path, Kind::Folder);
        }
    }

    /// Whether it is warm whatever git ignores.
    fn is_surely_warm(&self, path: &Path) -> bool {
        let is_made = || self.known.made.as_ref().is_none_or(|made| made.contains(path));
        let is_marked = || MARKS.iter().any(|mark| self.tree.join(path).join(mark).is_file());
        (is_named(path, &CACHES) || is_named(path, &BUILT) && (is_made() || is_marked()))
            && is_folder(&self.tree, path)
    }

    fn has_new_in(&self, folder: &Path) -> bool {
        self.new.range(folder.to_owned()..).next().is_some_and(|path| path.starts_with(folder))
    }

    /// git says nothing of a `.git` in a tracked folder, or of what is in an empty submodule's.
    fn find_repositories(&mut self, folder: &Path, untracked: &BTreeSet<PathBuf>) {
        let is_top = folder.as_os_str().is_empty();
        for entry in fs::read_dir(self.tree.join(folder)).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if name == ".git" {
                if !is_top {
                    self.add(&folder.join(name), Kind::Repository);
                }
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let path = folder.join(name);
                if self.known.empty_submodules.contains(&path) {
                    if fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_some()) {
                        self.add(&path, Kind::Repository);
                    }
                } else if !untracked.contains(&path) && !self.known.submodules.contains(&path) {
                    self.find_repositories(&path, untracked);
                }
            }
        }
    }
}

/// Whether `path` has the name of a folder of packages or build products.
pub(super) fn is_named_as_built(path: &Path) -> bool {
    is_named(path, &BUILT)
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

/// Whether there is a folder at `path`, and no link leads there.
pub(super) fn is_folder(tree: &Path, path: &Path) -> bool {
    is_present(tree, path) && tree.join(path).symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// Whether there is anything at `path`, other than by way of a link.
pub(super) fn is_present(tree: &Path, path: &Path) -> bool {
    !is_behind_link(tree, path) && tree.join(path).symlink_metadata().is_ok()
}

pub(super) fn is_behind_link(tree: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.any(|folder| tree.join(folder).is_symlink())
}

/// Whether `path` is a link that would lead out of the tree, here or in another checkout.
pub(super) fn is_outward_link(tree: &Path, path: &Path) -> bool {
    let Ok(target) = fs::read_link(tree.join(path)) else { return false };
    let mut depth = path.components().count() - 1;
    for part in target.components() {
        match part {
            Component::Normal(_) => depth += 1,
            Component::CurDir => {}
            Component::ParentDir if depth > 0 => depth -= 1,
            _ => return true,
        }
    }
    dunce::canonicalize(tree.join(path)).is_ok_and(|real| !real.starts_with(tree))
}

/// A path as git and the outcome name it.
pub(super) fn name_of(path: &Path) -> String {
    Vec::from_iter(path.iter().map(|part| part.to_string_lossy())).join("/")
}
