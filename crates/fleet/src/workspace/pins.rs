//! The commits that a batch's jobs start from, whatever the person does meanwhile.

use std::collections::BTreeMap;

use fleet_core::{Failure, Workspace};
use fleet_process::Host;
use serde::{Deserialize, Serialize};

use super::worktree::Base;
use crate::{Error, Result, spec::Spec};

/// One base for each working tree and value of the option `base` among a batch's jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pins {
    bases: BTreeMap<String, Base>,
    /// Why some could not be found.
    #[serde(skip)]
    missing: BTreeMap<String, Failure>,
}

impl Pins {
    /// The bases as they are now.
    pub(crate) async fn resolve(host: &Host, specs: Vec<&Spec>) -> Self {
        let mut pins = Self::default();
        for spec in specs {
            let (Some(key), Some(tree)) = (key(spec), &spec.tree) else { continue };
            if pins.bases.contains_key(&key) || pins.missing.contains_key(&key) {
                continue;
            }
            match Base::resolve(host, tree, spec.options.base.as_deref()).await {
                Ok(base) => _ = pins.bases.insert(key, base),
                Err(failure) => _ = pins.missing.insert(key, failure),
            }
        }
        pins
    }

    /// These, except where an `earlier` run of the batch has one.
    pub(crate) fn after(mut self, earlier: &Self) -> Self {
        self.bases.extend(earlier.bases.clone());
        self
    }

    pub(crate) fn apply(&self, spec: &mut Spec) -> Result<()> {
        let Some(key) = key(spec) else { return Ok(()) };
        let Some(Base { commit, line_endings, note }) = self.bases.get(&key) else {
            return match self.missing.get(&key) {
                Some(failure) => Err(Error::refused_by_git(failure.clone())),
                None => Ok(()),
            };
        };
        spec.pinned = Some(commit.clone());
        spec.line_endings = Some(line_endings.clone());
        spec.notes.extend(note.clone());
        Ok(())
    }
}

fn key(spec: &Spec) -> Option<String> {
    if spec.workspace() != Workspace::Worktree || spec.options.repository.is_some() {
        return None;
    }
    let revision = spec.options.base.as_deref().unwrap_or("HEAD");
    Some(format!("{revision}\n{}", spec.tree.as_ref()?.display()))
}
