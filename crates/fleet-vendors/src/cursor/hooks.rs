//! Hides the user's Claude hooks from Cursor.
//!
//! Cursor runs the hooks in `~/.claude/settings.json` as its own, and one that fails there blocks
//! every tool. Only another `HOME` stops that, so it gets a folder of links to everything in the
//! real one but `.claude`. Its login, git's config and ssh's keys are all still in reach.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use serde_json::Value;

use super::state;
use crate::{Profile, paths};

const HIDDEN: &str = ".claude";

/// The folder to use in place of `home`, if that has hooks to hide.
pub(super) fn home_without(profile: &Profile, home: &Path) -> Result<Option<PathBuf>, Failure> {
    // On Windows, making a link takes a privilege that most users lack.
    if profile.settings.foreign_hooks || cfg!(windows) || !has_hooks(home) {
        return Ok(None);
    }
    let name = state::fingerprint([home.as_os_str().as_encoded_bytes()]);
    let (host, folder) = (&profile.host, format!("cursor/home-{name}"));
    let mirror =
        host.build_dir(folder).map_err(|error| paths::cannot_write(&host.build_root(), &error))?;
    link_entries(home, &mirror).map_err(|error| paths::cannot_write(&mirror, &error))?;
    Ok(Some(mirror))
}

fn has_hooks(home: &Path) -> bool {
    ["settings.json", "settings.local.json"].iter().any(|name| {
        let Ok(settings) = fs::read(home.join(HIDDEN).join(name)) else { return false };
        // Cursor's reader may make sense of a file that is not strictly JSON.
        serde_json::from_slice::<Value>(&settings).map_or(true, |settings| {
            settings["hooks"].as_object().is_some_and(|hooks| !hooks.is_empty())
        })
    })
}

fn link_entries(home: &Path, mirror: &Path) -> io::Result<()> {
    for entry in fs::read_dir(home)? {
        let name = entry?.file_name();
        if name != HIDDEN
            && let Err(error) = symlink(home.join(&name), mirror.join(&name))
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
