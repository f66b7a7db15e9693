//! Turns what a caller asked for into a job that is complete, checked and consented to.

pub(crate) mod consent;
pub(crate) mod files;
mod resolver;
pub(crate) mod values;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Access, FailureKind, Options, Workspace};
use fleet_vendors::VENDORS;
pub(crate) use resolver::Resolver;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, builder::Setup, error::refuse};

/// The longest prompt. Some vendors take no more on their stdin.
pub const MAX_PROMPT_BYTES: usize = 10_000_000;
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);

/// A job's options with every layer applied. Many jobs share one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// `cwd` is absolute, and `system` and `schema` hold their content and no file's name.
    pub(crate) options: Options,
    /// The accounts that may see the job, in order of preference.
    pub(crate) accounts: Vec<String>,
    /// Those of them that the user named, which consents to their bills.
    pub(crate) named: Vec<String>,
    /// The top of the git working tree that holds `cwd`.
    pub(crate) tree: Option<PathBuf>,
    pub(crate) notes: Vec<String>,
}

impl Spec {
    pub(crate) fn cwd(&self) -> &Path {
        self.options.cwd.as_deref().unwrap_or(Path::new("."))
    }

    pub(crate) fn access(&self) -> Access {
        self.options.access.unwrap_or_default()
    }

    pub(crate) fn workspace(&self) -> Workspace {
        self.options.workspace.unwrap_or_default()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The folder that the job may write in while other jobs can see it.
    pub(crate) fn written_tree(&self) -> Option<&Path> {
        let local = self.workspace() != Workspace::Worktree && self.options.repository.is_none();
        (local && self.access() > Access::Read).then(|| self.tree.as_deref().unwrap_or(self.cwd()))
    }

    /// The folder that the job must be the only one to write in.
    pub(crate) fn exclusive_tree(&self) -> Option<&Path> {
        self.written_tree().filter(|_| self.workspace() == Workspace::Exclusive)
    }
}

/// The accounts that `names` mean, or all that the user set up if it is empty.
pub(crate) fn accounts_named(setup: &Setup, names: &[String]) -> Result<Vec<usize>> {
    Ok(consent::candidates(setup, Some(names).filter(|names| !names.is_empty()))?.0)
}

pub(crate) fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        refuse!("the prompt is empty");
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        refuse!("the prompt is over the limit of 10 MB; name a file in it instead");
    }
    Ok(())
}

pub(crate) fn folder(path: &Path) -> Result<PathBuf> {
    match dunce::canonicalize(path) {
        Ok(folder) if folder.is_dir() => Ok(folder),
        Ok(_) => refuse!("{} is not a folder", path.display()),
        Err(error) => refuse!("cannot work in {}: {error}", path.display()),
    }
}

/// The error for a fleet with no account, which says what could be one.
fn nothing_set_up(setup: &Setup) -> Error {
    let installed = VENDORS.iter().filter(|vendor| vendor.installed(&setup.host).is_some());
    let installed: Vec<&str> = installed.map(|vendor| vendor.name).collect();
    let config = crate::config_path(&setup.host);
    let advice = match installed.first() {
        Some(first) if config.exists() => format!(
            "Found {}: add a line such as `[accounts.{first}]` to {}, or pass `--prefer {first}`",
            installed.join(", "),
            config.display()
        ),
        Some(first) => format!(
            "Found {}: run `fleet init` to choose among them, or name one with `--prefer {first}`",
            installed.join(", ")
        ),
        None => {
            let programs: Vec<_> = VENDORS.iter().filter_map(|vendor| vendor.program).collect();
            format!(
                "None of {} is on the PATH: install one and run `fleet init`, or try `--simulate`",
                programs.join(", ")
            )
        }
    };
    Error::Unavailable(FailureKind::NotInstalled.because("no account is set up").advise(advice))
}
