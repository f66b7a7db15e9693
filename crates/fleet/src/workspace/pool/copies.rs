//! Brings files that git does not track, such as `.env`, from the person's tree.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::{Host, paths::delete};

use super::{
    slot::{Copied, State},
    survey::{is_behind_link, is_outward_link, name_of},
};
use crate::workspace::{
    fingerprint::fingerprint,
    git::{Git, entries, path_from},
};

/// A file of patterns, written as in `.gitignore`.
const LIST: &str = ".worktreeinclude";

/// The untracked files in `origin` that match `patterns` or its list, and lead to nothing `denied`.
pub(super) async fn wanted(
    host: &Host,
    origin: &Path,
    patterns: &[String],
    denied: &[PathBuf],
) -> Result<Vec<PathBuf>, Failure> {
    let rule = |pattern: &String| {
        // git would match nothing with either of these forms.
        let inside = Path::new(pattern).strip_prefix(origin).ok().and_then(Path::to_str);
        match inside.or(pattern.strip_prefix("./")) {
            Some(path) => OsString::from(format!("--exclude=/{path}")),
            None => OsString::from(format!("--exclude={pattern}")),
        }
    };
    let mut rules = Vec::from_iter(patterns.iter().map(rule));
    if origin.join(LIST).is_file() {
        rules.push(format!("--exclude-from={LIST}").into());
    }
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let git = Git::for_refs(host, origin)?;
    let listing = git.run_on(&["ls-files", "-z", "--others", "--ignored"], rules).await?;
    let may_copy = |path: &PathBuf| {
        let Ok(real) = dunce::canonicalize(origin.join(path)) else { return false };
        (real.is_file() || is_inward_link(origin, path))
            && !denied.iter().any(|denied| real.starts_with(denied))
    };
    Ok(entries(&listing).map(path_from).filter(may_copy).collect())
}

/// Makes the copies in `tree` those of the `wanted` files, as they are now.
pub(super) fn refresh(
    origin: &Path,
    tree: &Path,
    wanted: &[PathBuf],
    state: &mut State,
) -> io::Result<()> {
    let mut copies = BTreeMap::new();
    for path in wanted.iter().filter(|path| !is_behind_link(tree, path)) {
        let name = name_of(path);
        let from = origin.join(path);
        let to = tree.join(path);
        // The person may have deleted it since it was listed.
        let Ok(real) = dunce::canonicalize(&from) else { continue };
        let source = fingerprint(&real);
        if let Some(earlier) = state.copies.remove(&name) {
            let now = fingerprint(&to);
            let is_intact = now == earlier.copy || state.made.get(&name) == Some(&now);
            if is_intact && source == earlier.source {
                copies.insert(name, earlier);
                continue;
            }
            // Anything else by that name has come with the commit.
            if is_intact {
                delete(&to)?;
            }
        }
        if to.symlink_metadata().is_err() {
            fs::create_dir_all(to.parent().unwrap_or(tree))?;
            if is_inward_link(origin, path) {
                copy_link(&from, &to)?;
            } else {
                fs::copy(&from, &to)?;
            }
            copies.insert(name, Copied { source, copy: fingerprint(&to) });
        }
    }
    for (name, unwanted) in std::mem::replace(&mut state.copies, copies) {
        let path = Path::new(&name);
        let full = tree.join(&name);
        if !is_behind_link(tree, path) && fingerprint(&full) == unwanted.copy {
            delete(&full)?;
        }
    }
    Ok(())
}

/// Such a link is copied as a link. Through any other, a job could write to the person's file.
fn is_inward_link(origin: &Path, path: &Path) -> bool {
    cfg!(unix) && origin.join(path).is_symlink() && !is_outward_link(origin, path)
}

#[cfg(unix)]
fn copy_link(from: &Path, to: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(fs::read_link(from)?, to)
}

#[cfg(windows)]
fn copy_link(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to).map(drop)
}
