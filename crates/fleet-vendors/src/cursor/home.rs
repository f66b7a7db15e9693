//! A `HOME` for Cursor that differs from the user's in as little as it must.
//!
//! It is a folder of links to what is in the real one, so the agent's commands still find git's config,
//! ssh's keys, the keychain and the toolchains. Two things call for one:
//!
//! - Cursor runs the hooks in `~/.claude/settings.json` as its own, and one that fails there blocks
//!   every tool. So `.claude` is left out.
//! - On macOS only `HOME` moves Cursor's login. So `.cursor` leads to a separate login's.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::Platform;
use serde_json::Value;

use super::{account::SignIn, state};
use crate::{Profile, account::logins::cursor::user_home, paths};

const CLAUDE: &str = ".claude";
const CURSOR: &str = ".cursor";

/// A folder of links that stands in for a home.
pub(super) struct Mirror {
    pub(super) folder: PathBuf,
    home: PathBuf,
    /// The home of a separate login, whose `.cursor` takes the place of the user's.
    login: Option<PathBuf>,
}

impl Mirror {
    /// Makes the folder to use in place of `home`, which a launch has as `HOME`, if one is needed.
    pub(super) fn of(profile: &Profile, home: PathBuf) -> Result<Option<Self>, Failure> {
        let login = match SignIn::of(profile)? {
            // With no login of its own, Cursor must not come upon an old one in the user's home.
            SignIn::Separate(own)
                if profile.host.platform == Platform::MacOs
                    && own.join(CURSOR).join("auth.json").exists() =>
            {
                Some(own.to_owned())
            }
            _ => None,
        };
        let home = if login.is_some() { user_home(profile) } else { home };
        let mut left_out = Vec::new();
        if !profile.settings.foreign_hooks && has_hooks(&home) {
            left_out.push(CLAUDE);
        }
        if login.is_some() {
            left_out.push(CURSOR);
        }
        // On Windows, making a link takes a privilege that most users lack.
        if left_out.is_empty() || cfg!(windows) {
            return Ok(None);
        }

        let name = state::fingerprint([format!("{home:?} {login:?} {left_out:?}")]);
        let host = &profile.host;
        let folder = host.build_dir(format!("cursor/home-{name}"));
        let folder = folder.map_err(|error| paths::cannot_write(&host.build_root(), &error))?;
        let mirror = Self { folder, home, login };
        mirror.fill(&left_out).map_err(|error| paths::cannot_write(&mirror.folder, &error))?;
        Ok(Some(mirror))
    }

    /// The name that `path` also has through the links, if any.
    pub(super) fn alias(&self, path: &Path) -> Option<PathBuf> {
        let in_login = self.login.as_ref().and_then(|login| path.strip_prefix(login).ok());
        let in_login = in_login.filter(|rest| rest.starts_with(CURSOR));
        Some(self.folder.join(in_login.or(path.strip_prefix(&self.home).ok())?))
    }

    fn fill(&self, left_out: &[&str]) -> io::Result<()> {
        let link = |home: &Path, name: &Path| match symlink(home.join(name), self.folder.join(name))
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        };
        for entry in fs::read_dir(&self.home)? {
            let name = entry?.file_name();
            if !left_out.iter().any(|hidden| name == *hidden) {
                link(&self.home, name.as_ref())?;
            }
        }
        match &self.login {
            Some(login) => link(login, CURSOR.as_ref()),
            None => Ok(()),
        }
    }
}

fn has_hooks(home: &Path) -> bool {
    ["settings.json", "settings.local.json"].iter().any(|name| {
        let Ok(settings) = fs::read(home.join(CLAUDE).join(name)) else { return false };
        // Cursor's reader may make sense of a file that is not strictly JSON.
        serde_json::from_slice::<Value>(&settings).map_or(true, |settings| {
            settings["hooks"].as_object().is_some_and(|hooks| !hooks.is_empty())
        })
    })
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
