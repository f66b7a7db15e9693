//! A project's `.fleet.toml`, which can narrow what a job does and never widen it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Access, Options, Strategy, Workspace};
use serde::Deserialize;
use toml::Spanned;

use super::{Document, read_text};
use crate::Result;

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

pub(crate) struct Project {
    pub(crate) path: PathBuf,
    /// The only vendors, or accounts, that may see this project.
    pub(crate) vendors: Option<Vec<String>>,
    /// The most access that a job gets here.
    pub(crate) access: Option<Access>,
    pub(crate) defaults: Options,
}

/// The file in `folder`, if it has one.
pub(crate) fn load(folder: &Path) -> Result<Option<Project>> {
    let path = folder.join(".fleet.toml");
    let Some(text) = read_text(&path)? else { return Ok(None) };
    let document = Document { path: &path, text: &text };
    let File { vendors, access, defaults: chosen } = document.read(document.table()?)?;
    if let Some(shared) = chosen.workspace.as_ref().filter(|w| *w.get_ref() == Workspace::Shared) {
        let why = "a project cannot lift the rule of one writer at a time; pass --workspace shared";
        return Err(document.error(shared.span(), why));
    }
    let mut defaults = Options::default();
    defaults.strategy = chosen.strategy;
    defaults.model = chosen.model;
    defaults.effort = chosen.effort;
    defaults.workspace = chosen.workspace.map(Spanned::into_inner);
    defaults.timeout = chosen.timeout;
    defaults.priority = chosen.priority;
    Ok(Some(Project { path, vendors, access, defaults }))
}
