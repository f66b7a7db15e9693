//! What a batch takes from the job that its own are forks of.

use fleet_core::{Options, Workspace};

use crate::{
    setup::Setup,
    spec::{Fork, Spec},
    submit::accounts_named,
};

impl Fork {
    /// `options`, with the parent's model and effort where they have none. Each pair of those has
    /// a cache of its own.
    pub(super) fn fill(&self, setup: &Setup, mut options: Options) -> Options {
        let has_parent = |names: &Vec<String>| {
            let parent = self.thread.as_ref().and_then(|it| setup.index_of(&it.account));
            let named = accounts_named(setup, names).unwrap_or_default();
            parent.is_some_and(|parent| named.contains(&parent))
        };
        // Other accounts may have no such model.
        if options.model.is_none() && options.prefer.as_ref().is_none_or(has_parent) {
            options.model.clone_from(&self.model);
            options.effort = options.effort.or_else(|| self.effort.clone());
        }
        options
    }

    /// What the user should know of forks that have this `spec`. Unless the parent `was_just_read`,
    /// its branch may be gone.
    pub(super) fn notes(&self, spec: &Spec, was_just_read: bool) -> Vec<String> {
        let job = &self.job;
        let mut notes = Vec::new();
        match &self.thread {
            None => notes.push(format!(
                "job {job} ran where a conversation cannot be forked, so each job is given a record of it"
            )),
            Some(thread) if !spec.accounts.contains(&thread.account) => notes.push(format!(
                "job {job} ran on {}, which this batch does not use, so each job is given a record of its conversation",
                thread.account
            )),
            Some(_) => {}
        }
        if let Some(branch) = &self.branch
            && was_just_read
            && spec.options.base.as_ref() != Some(branch)
        {
            let mut note = format!("the changes of job {job} are on {branch}");
            note += match spec.workspace() {
                Workspace::Worktree => ", and these jobs have them only if their `base` does",
                _ => ", and not in this folder",
            };
            notes.push(note);
        }
        notes
    }
}
