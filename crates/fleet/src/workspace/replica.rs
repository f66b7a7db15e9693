//! A clone for a simulation to work in, so that the person's repository gets no branch or object.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::Host;

use super::{
    git::{Git, entries, path_from},
    worktree::{ORIGIN, cannot_write},
};

/// The clone of `tree` under `folder`, which is made the first time. It has the refs and the commit
/// that `tree` has then, and the untracked files that the patterns in `copy` ask for. This blocks.
pub(crate) fn replica(
    host: &Host,
    folder: &Path,
    tree: &Path,
    copy: &[String],
) -> Result<PathBuf, Failure> {
    let name = blake3::hash(tree.as_os_str().as_encoded_bytes()).to_hex();
    let clones = folder.join("repositories");
    let replica = clones.join(&name[..12]);
    if replica.exists() {
        return Ok(replica);
    }
    // It is made under another name, so that a clone that was cut short is never taken for whole.
    fs::create_dir_all(&clones).map_err(cannot_write)?;
    let draft = tempfile::tempdir_in(&clones).map_err(cannot_write)?;
    let mut git = Git::for_refs(host, draft.path())?;
    git.env("GIT_ALLOW_PROTOCOL", "file");
    git.env("GIT_LFS_SKIP_SMUDGE", "1");
    let clone = ["clone", "--quiet", "--mirror", "--shared", "--origin", "origin", "--template="];
    git.run_now(&clone, [tree, Path::new(".git")])?;
    git.run_now(&["--git-dir=.git", "config", "core.bare"], ["false"])?;
    git.run_now(&["config", "--remove-section"], ["remote.origin"])?;
    git.run_now(&["reset", "--quiet"], ["--hard"])?;
    // Through this, the project files of the person's tree still apply.
    let pointer = draft.path().join(".git").join(ORIGIN);
    fs::write(pointer, tree.as_os_str().as_encoded_bytes()).map_err(cannot_write)?;
    copy_untracked(host, tree, draft.path(), copy)?;
    match fs::rename(draft.path(), &replica) {
        Err(error) if !replica.exists() => Err(cannot_write(error)),
        _ => Ok(replica),
    }
}

fn copy_untracked(host: &Host, tree: &Path, to: &Path, copy: &[String]) -> Result<(), Failure> {
    let mut rules = Vec::from_iter(copy.iter().map(|it| OsString::from(format!("--exclude={it}"))));
    if tree.join(".worktreeinclude").is_file() {
        rules.push("--exclude-from=.worktreeinclude".into());
    }
    if rules.is_empty() {
        return Ok(());
    }
    let list = ["ls-files", "-z", "--others", "--ignored"];
    let listing = Git::for_refs(host, tree)?.run_now(&list, rules)?;
    for path in entries(&listing).map(path_from) {
        let from = tree.join(&path);
        let to_file = to.join(&path);
        // A link on either side could lead anywhere.
        let is_linked = to_file.ancestors().take_while(|it| *it != to).any(Path::is_symlink);
        if from.is_file() && !from.is_symlink() && !is_linked {
            fs::create_dir_all(to_file.parent().unwrap_or(to)).map_err(cannot_write)?;
            fs::copy(from, to_file).map_err(cannot_write)?;
        }
    }
    Ok(())
}
