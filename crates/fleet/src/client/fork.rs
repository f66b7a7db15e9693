//! Jobs that start from a copy of another job's conversation.

use std::sync::Arc;

use fleet_core::{Job, Options, Outcome, Workspace, lifecycle::Life};

use super::{Fleet, Request};
use crate::{
    Error, Result,
    engine::retell,
    error::refuse,
    spec::{Fork, Spec},
    step::History,
    store::{JobRow, Store},
    submit::{Submission, Task},
    workspace::{Works, inherit, pool},
};

impl Fleet {
    /// Sends a message in a copy of a job's conversation; see [`Request::fork`].
    pub async fn fork(&self, job: &str, message: impl Into<Job>) -> Result<Outcome> {
        self.run(Request::fork(job, message)).await
    }

    /// One fork, which has its parent's options and work unless the `message` says otherwise.
    pub(super) async fn single_fork(
        &self,
        parent: String,
        mut message: Job,
        granted: Option<Options>,
    ) -> Result<Submission> {
        if message.prompt.is_empty() {
            refuse!("a fork needs a message");
        }
        let (mut fork, latest, mut inherited) = self.read_parent(parent).await?;
        inherited.options = inherited.options.for_follow_up();
        let own = message.options.clone();
        let takes_work = own.base.is_none();
        let mut spec = self.carry_over(own, inherited, Some(&latest.record), granted)?;
        if let Some(worktree) = latest.record.worktree
            && takes_work
            && spec.workspace() == Workspace::Worktree
            && spec.tree.as_ref() == Some(&worktree.origin)
        {
            let tree = worktree.origin.clone();
            let ground = worktree.ground().to_owned();
            let mut works = Works::default();
            works.add(&fork.job, worktree, latest.record.branch.is_some());
            match inherit(&self.setup().host, &tree, &ground, vec![&works]).await {
                Ok(start) => {
                    fork.start = start;
                    spec.pinned = Some(ground);
                }
                Err(_) => spec.notes.push(format!(
                    "the branch of job {} cannot be read, so this fork starts without it",
                    fork.job
                )),
            }
        }
        spec.fork = Some(Arc::new(fork));
        if message.input.is_empty() {
            message.input = latest.input;
        }
        Ok(Submission { spec, task: Task::new(message, None, Life::default()), conversation: None })
    }

    pub(super) async fn fork_for_batch(&self, parent: String) -> Result<Arc<Fork>> {
        match self.read_parent(parent.clone()).await {
            Ok((mut fork, latest, _)) => {
                if let Some(worktree) = &latest.record.worktree
                    && !pool::has_branch(&self.setup().host, worktree).await
                {
                    fork.branch = None;
                }
                Ok(Arc::new(fork))
            }
            // A batch is continued by its own command, though its parent has been pruned since.
            Err(missing @ Error::NotFound(_)) => {
                let stored = self.read(move |store, _| store.fork_in_use(&parent)).await?;
                let fork = Arc::unwrap_or_clone(stored.ok_or(missing)?);
                Ok(Arc::new(Fork { branch: None, ..fork }))
            }
            Err(error) => Err(error),
        }
    }

    /// What a fork takes from `job`, and the latest job of its conversation, with its spec.
    async fn read_parent(&self, job: String) -> Result<(Fork, JobRow, Spec)> {
        let (named, latest, spec) = self.latest_in_thread(job).await?;
        if !latest.record.life.has_context() {
            refuse!("job {} never reached a model, so it has no conversation to fork", named.id);
        }
        let root = named.root.unwrap_or(named.seq);
        let seq = latest.seq;
        let (history, has_changed_files) = self
            .read(move |store, holders| {
                store.job(seq)?.check_idle(holders)?;
                read_history(store, store.thread(root)?)
            })
            .await?;

        let setup = self.setup();
        let record = &latest.record;
        let can_fork = |account: &str| {
            setup.index_of(account).is_some_and(|index| setup.accounts[index].capabilities.fork)
        };
        let earlier = spec.fork.as_ref().map_or("", |earlier| &earlier.record);
        let last_options = spec.at(&record.life.rework).options.clone();
        let fork = Fork {
            job: named.id,
            thread: record.life.thread.clone().filter(|thread| can_fork(&thread.account)),
            record: format!("{earlier}{}", history.record([].iter())),
            folders: spec.folders(),
            worked_in: match &record.worktree {
                Some(worktree) => worktree.counterpart_of(spec.cwd()),
                None => spec.cwd().to_owned(),
            },
            has_changed_files,
            branch: record.branch.clone(),
            start: None,
            instructions: spec.instructions(),
            model: last_options.model,
            effort: last_options.effort,
        };
        Ok((fork, latest, spec))
    }
}

/// What happened in the `jobs` of a conversation, and whether they changed any file.
fn read_history(store: &Store, jobs: Vec<JobRow>) -> Result<(History, bool)> {
    let mut history = History::default();
    let mut has_changed_files = false;
    for job in jobs.iter().filter(|job| job.record.life.has_context()) {
        history.guided(&job.prompt);
        retell(store, job, &mut history)?;
        has_changed_files |= job.record.has_changed_files();
    }
    Ok((history, has_changed_files))
}
