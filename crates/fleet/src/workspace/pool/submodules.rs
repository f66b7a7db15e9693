//! The submodules of a checkout, each of which borrows from the person's own copy of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::{Host, paths::delete};

use super::{
    mirror::Mirror,
    origin::Origin,
    slot::Slot,
    survey::{Known, is_behind_link, is_folder},
};
use crate::workspace::{
    git::{Git, Layout},
    worktree::cannot_write,
};

/// The submodules of a commit, each before those that are inside it.
pub(super) type Submodules = BTreeMap<String, Option<String>>;

/// Lists the submodules of `commit`. One that the person has not checked out, or whose commit
/// cannot be had, is left empty.
pub(super) async fn list(host: &Host, top: &Origin, commit: &str) -> Result<Submodules, Failure> {
    let mut found = Submodules::new();
    let mut to_list = vec![(String::new(), commit.to_owned())];
    while let Some((parent, commit)) = to_list.pop() {
        let tree = top.tree.join(&parent);
        if !tree.join(".gitmodules").is_file() {
            continue;
        }
        for (path, commit) in gitlinks(&Git::for_refs(host, &tree)?, &commit).await? {
            let path = if parent.is_empty() { path } else { format!("{parent}/{path}") };
            let is_there = has_commit(host, &top.tree.join(&path), &commit).await?;
            if is_there {
                to_list.push((path.clone(), commit.clone()));
            }
            found.insert(path, is_there.then_some(commit));
        }
    }
    Ok(found)
}

async fn gitlinks(git: &Git<'_>, commit: &str) -> Result<Vec<(String, String)>, Failure> {
    let listing = git.run(&[&"ls-tree", &"-r", &"-z", &commit]).await?;
    let gitlink = |entry: &[u8]| {
        let entry = str::from_utf8(entry.strip_prefix(b"160000 commit ")?).ok()?;
        entry.split_once('\t').map(|(commit, path)| (path.to_owned(), commit.to_owned()))
    };
    let is_plain = |(path, _): &(String, String)| !path.split(['/', '\\']).any(|part| part == "..");
    Ok(listing.split(|&byte| byte == 0).filter_map(gitlink).filter(is_plain).collect())
}

/// Whether the person's submodule at `tree` has `commit`, after fetching it if need be.
async fn has_commit(host: &Host, tree: &Path, commit: &str) -> Result<bool, Failure> {
    if Layout::of(tree).is_none() {
        return Ok(false);
    }
    let mut git = Git::for_refs(host, tree)?;
    if git.commit(commit).await.is_some() {
        return Ok(true);
    }
    if !Origin::read(host, tree).await?.may_fetch {
        return Ok(false);
    }
    git.allow_transports();
    let fetch =
        ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
    Ok(git.run_on(&fetch, ["origin", commit]).await.is_ok())
}

/// Deletes the submodules that are checked out and are not among those `wanted`.
pub(super) fn drop_others(slot: &mut Slot, wanted: &Submodules) -> Result<(), Failure> {
    let tree = slot.tree();
    for (path, _) in checked_out(slot) {
        if wanted.get(&path).is_none_or(Option::is_none) {
            if !is_behind_link(&tree, Path::new(&path)) {
                delete(&tree.join(&path)).map_err(cannot_write)?;
            }
            delete(&slot.records(&path)).map_err(cannot_write)?;
            slot.state.submodules.remove(&path);
        }
    }
    Ok(())
}

/// The path and commit of each submodule that is checked out.
pub(super) fn checked_out(slot: &Slot) -> Vec<(String, String)> {
    let all = slot.state.submodules.iter();
    all.filter_map(|(path, commit)| Some((path.clone(), commit.clone()?))).collect()
}

/// Those of them whose folders are still there, each with the person's copy of it.
pub(super) async fn present(
    host: &Host,
    slot: &Slot,
    top: &Origin,
) -> Result<Vec<(String, String, Origin)>, Failure> {
    let mut found = Vec::new();
    for (path, commit) in checked_out(slot) {
        if is_folder(&slot.tree(), Path::new(&path)) {
            let origin = Origin::read(host, &top.tree.join(&path)).await?;
            found.push((path, commit, origin));
        }
    }
    Ok(found)
}

/// fleet's git for the repository at `path` in the checkout, which is empty for the top one.
pub(super) fn mirror<'a>(
    host: &'a Host,
    slot: &Slot,
    origin: &'a Origin,
    path: &str,
) -> Result<Mirror<'a>, Failure> {
    let tree = slot.tree().join(path).components().collect();
    let mut mirror = Mirror::new(host, origin, tree, slot.records(path))?;
    if path.is_empty()
        && let Some(line_endings) = &slot.state.line_endings
    {
        mirror.keep_to(line_endings);
    }
    Ok(mirror)
}

/// What a survey of the repository at `path` must know.
pub(super) fn known(slot: &Slot, path: &str) -> Known {
    let inside = |name: &String| Path::new(name).strip_prefix(path).ok().map(PathBuf::from);
    let those = |is_checked_out: bool| {
        let all = slot.state.submodules.iter();
        all.filter(move |(_, commit)| commit.is_some() == is_checked_out)
            .filter_map(move |(name, _)| inside(name))
    };
    Known {
        submodules: those(true).collect(),
        empty_submodules: those(false).collect(),
        made: Some(slot.state.made.keys().filter_map(inside).collect()),
    }
}
