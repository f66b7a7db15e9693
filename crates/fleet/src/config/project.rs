//! A project's `.fleet.toml`, which can narrow what a job does and never widen it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Access, Hint, Options, Strategy, Workspace, confinement::PROJECT_FILE};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Document, read_text};
use crate::{Error, Problem, Result, setup::values::check_options};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    vendors: Option<Vec<String>>,
    access: Option<Access>,
    defaults: HarmlessOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HarmlessOptions {
    strategy: Option<Strategy>,
    model: Option<String>,
    effort: Option<String>,
    workspace: Option<Spanned<Workspace>>,
    #[serde(with = "fleet_core::time::written")]
    timeout: Option<Duration>,
    priority: Option<i32>,
}

/// What a project's `.fleet.toml` says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Project {
    /// The file, as messages name it.
    pub path: PathBuf,
    /// The only vendors, or accounts, that may see this project.
    pub vendors: Option<Vec<String>>,
    /// The most access that a job gets here.
    pub access: Option<Access>,
    /// The options of jobs that do not set them.
    pub defaults: Options,
}

/// The file in `folder`, if it has one.
pub(crate) fn load(folder: &Path) -> Result<Option<Project>> {
    let path = folder.join(PROJECT_FILE);
    let Some(text) = read_text(&path).map_err(Error::in_config)? else { return Ok(None) };
    let document = Document { path: &path, text: &text };
    let File { vendors, access, defaults: chosen } = document.read(document.table()?)?;
    // Either of the others could be less isolation than the user's config asks for.
    if let Some(other) = chosen.workspace.as_ref().filter(|w| *w.get_ref() != Workspace::Worktree) {
        let why = Problem::new("a project can only ask for `worktree`");
        let why = why.hinting(Hint::Workspace(*other.get_ref()));
        return Err(document.error(other.span(), why));
    }
    let mut defaults = Options::default();
    defaults.strategy = chosen.strategy;
    defaults.model = chosen.model;
    defaults.effort = chosen.effort;
    defaults.workspace = chosen.workspace.map(Spanned::into_inner);
    defaults.timeout = chosen.timeout;
    defaults.priority = chosen.priority;
    check_options(&defaults)
        .map_err(|flaw| document.error_at(&["defaults", flaw.key], flaw.cause))?;
    Ok(Some(Project { path, vendors, access, defaults }))
}
