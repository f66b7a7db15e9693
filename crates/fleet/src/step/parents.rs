//! What an attempt takes from the jobs that it comes after.

use std::{path::Path, sync::Arc};

use fleet_core::{
    Failure,
    batch::{Answer, briefing},
};
use fleet_process::Host;

use crate::{
    Result,
    ids::JobId,
    store::Store,
    workspace::{Works, inherit},
};

/// What the jobs of one name in an `after` hand on.
#[derive(Default)]
pub(crate) struct Legacy {
    jobs: usize,
    answers: Vec<Answer>,
    works: Works,
}

impl Legacy {
    pub(crate) fn read(store: &Store, rows: impl Iterator<Item = JobId>) -> Result<Self> {
        let mut legacy = Self::default();
        for row in rows {
            let parent = store.parent(row)?;
            legacy.jobs += 1;
            if legacy.answers.len() < Answer::MOST {
                legacy.answers.push(Answer::new(
                    &parent.id,
                    parent.branch.as_deref(),
                    &parent.text,
                ));
            }
            if let Some(worktree) = parent.worktree {
                legacy.works.add(&parent.id, worktree, parent.branch.is_some());
            }
        }
        Ok(legacy)
    }
}

/// The jobs that one job comes after.
#[derive(Default)]
pub(crate) struct Parents(pub(crate) Vec<Arc<Legacy>>);

impl Parents {
    /// `prompt`, followed by their answers.
    pub(crate) fn brief(&self, prompt: String) -> String {
        match self.briefing() {
            Some(briefing) => format!("{prompt}\n\n{briefing}"),
            None => prompt,
        }
    }

    /// Their answers, if there are any such jobs.
    pub(crate) fn briefing(&self) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        let answers = self.0.iter().flat_map(|legacy| &legacy.answers);
        Some(briefing(answers, self.0.iter().map(|it| it.jobs).sum()))
    }

    /// The commit with their work on top of `pinned`, if they have any for `tree`.
    pub(super) async fn merged(
        &self,
        host: &Host,
        tree: &Path,
        pinned: Option<&str>,
    ) -> Result<Option<String>, Failure> {
        let Some(pinned) = pinned else { return Ok(None) };
        inherit(host, tree, pinned, self.0.iter().map(|legacy| &legacy.works).collect()).await
    }
}
