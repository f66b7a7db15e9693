//! Takes in a batch that other fleets have run, so that it can be reported on and merged here.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use fleet_core::{
    Access, Job, Options, Outcome, Status, Workspace,
    lifecycle::{JobState, Life, Suspension, Work},
};
use jiff::Timestamp;

use super::Fleet;
use crate::{
    Error, Result,
    engine::Command,
    error::refuse,
    setup::{Account, Setup},
    spec::Spec,
    store::{Charge, ForeignBatch, ForeignJob, ForeignRow, Imported, JobRow, Record},
    submit::input_as_json,
    workspace::{
        Pooled, Worktree,
        merging::Merger,
        parcel::{self, Commits},
        tree_of,
    },
};

/// A batch that other fleets have run. Only `folder` and `options` are trusted.
#[derive(Clone, Debug)]
pub struct Import {
    /// The id that it has there, and keeps here.
    pub batch: String,
    /// Its name, which may be empty.
    pub name: String,
    /// When it began.
    pub since: Timestamp,
    /// Its folder, in the repository that is to get its branches. With none, no branch is made.
    pub folder: Option<PathBuf>,
    /// The user's options for merging it: `setup`, `check`, and the most `access` that a row keeps.
    pub options: Options,
    /// Its rows, in order.
    pub rows: Vec<ImportedRow>,
}

/// One row of an [`Import`].
#[derive(Clone, Debug)]
pub struct ImportedRow {
    /// The id of its job.
    pub job: String,
    /// That job, with its folder on this machine as `cwd`.
    pub task: Job,
    /// How the job ended, if it has, and then the follow-up that counts for it, if any does.
    pub turns: Vec<ImportedTurn>,
    /// Its work, if the repository has both of these commits.
    pub commits: Option<Commits>,
}

/// A job that has ended elsewhere.
#[derive(Clone, Debug)]
pub struct ImportedTurn {
    /// What it was asked.
    pub prompt: String,
    /// How it ended.
    pub outcome: Outcome,
    /// What its attempts used.
    pub charges: Vec<Charge>,
}

/// Stores a batch, and gives each row that has work a branch `fleet/JOB`. Done again, it brings the
/// rows up to date. It gives those that it could not, since they have been worked on here.
pub async fn import(fleet: &Fleet, import: Import) -> Result<Vec<String>> {
    let Import { batch, name, since, folder, options, rows } = import;
    let turns = rows.iter().flat_map(|row| &row.turns).map(|turn| &turn.outcome.job);
    for id in rows.iter().map(|row| &row.job).chain(turns).chain([&batch]) {
        // They go in the names of branches and files, and in commands that a report suggests.
        let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_plain || !id.starts_with(char::is_alphanumeric) {
            refuse!("{id:?} is not the id of a job or a batch");
        }
    }
    let ids = Vec::from_iter(rows.iter().map(|row| row.job.clone()));
    let stored = fleet.read(move |store, _| {
        let thread =
            |id: &String| store.job_with_id(id)?.map_or(Ok(Vec::new()), |it| store.thread(it));
        ids.iter().map(thread).collect::<Result<Vec<_>>>()
    });
    let stored = stored.await?;

    let setup = fleet.setup();
    let tree = folder.as_deref().and_then(tree_of);
    let mut git = None;
    let mut heads = HashMap::new();
    if let Some(tree) = &tree {
        let opened =
            git.insert(Merger::open(&setup.host, tree).await.map_err(Error::refused_by_git)?);
        heads = opened.branches().await.map_err(Error::refused_by_git)?;
    }
    let mut foreign = Vec::new();
    let mut new_branches = Vec::new();
    let mut diverged = Vec::new();
    for (mut row, stored) in rows.into_iter().zip(stored) {
        let branch = row.branch();
        let head = heads.get(&branch);
        let standing = row.standing(&stored, head);
        if standing == Standing::Diverged {
            diverged.push(row.job.clone());
            row.commits = None;
        }
        if let (Standing::Behind, Some(git), Some(Commits { tip, .. })) =
            (standing, &git, &row.commits)
        {
            match head {
                None => new_branches.push((branch, tip.clone())),
                Some(head) if head == tip => {}
                Some(head)
                    if git
                        .move_branch(&branch, Some(head), tip)
                        .await
                        .map_err(Error::refused_by_git)? => {}
                Some(_) => refuse!(Busy, "{branch} was moved meanwhile; run this again"),
            }
        }
        let spec = spec_of(setup, &row, tree.as_deref(), &options);
        let is_replaced = standing == Standing::Behind || stored.is_empty();
        foreign.push(row.into_foreign(spec, is_replaced));
    }
    // The branches go first: a row that was stored without its branch would read as having no work.
    if let Some(tree) = &tree {
        parcel::make_branches(&setup.host, tree, &new_branches)
            .await
            .map_err(Error::refused_by_git)?;
    }
    let folder = folder.map(|folder| folder.display().to_string());
    let batch = Box::new(ForeignBatch { id: batch, name, since, folder, options, rows: foreign });
    fleet.engine().ask(|reply| Command::Import { batch, reply }).await?;
    Ok(diverged)
}

/// How what is here of a row stands to what has come.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Current,
    Behind,
    /// It has changed both there and here.
    Diverged,
}

impl ImportedRow {
    fn branch(&self) -> String {
        format!("fleet/{}", self.job)
    }

    fn tip(&self) -> Option<&String> {
        self.commits.as_ref().map(|commits| &commits.tip)
    }

    fn version(&self) -> u64 {
        let ends = Vec::from_iter(self.turns.iter().map(|turn| turn.outcome.finished_at));
        crate::short_hash(&blake3::hash(format!("{ends:?} {:?}", self.tip()).as_bytes()))
    }

    /// `stored` is its conversation here, and `head` is where its branch is.
    fn standing(&self, stored: &[JobRow], head: Option<&String>) -> Standing {
        let last = stored.first().and_then(|job| job.record.imported.as_ref());
        let has_follow_up = stored.iter().skip(1).any(|job| job.record.imported.is_none());
        let lacks_branch = head.is_none() && self.commits.is_some();
        if last.is_some_and(|it| it.version == self.version()) && (has_follow_up || !lacks_branch) {
            return Standing::Current;
        }
        let last_tip = last.and_then(|it| it.tip.as_ref());
        let was_moved = head.is_some() && head != last_tip && head != self.tip();
        if has_follow_up || was_moved { Standing::Diverged } else { Standing::Behind }
    }

    fn into_foreign(self, spec: Spec, is_replaced: bool) -> ForeignRow {
        let imported = Some(Imported { version: self.version(), tip: self.tip().cloned() });
        let mut record = Record { imported, ..Record::default() };
        if let Some((origin, Commits { base, .. })) = spec.tree.clone().zip(self.commits.clone()) {
            record.branch = Some(self.branch());
            // It has been in no checkout here, and a follow-up takes whichever is free.
            let pooled = Pooled { checkout: 1, job: self.job.clone(), start: base.clone() };
            record.worktree = Some(Worktree {
                origin,
                path: PathBuf::new(),
                branch: self.branch(),
                base,
                rests_on: None,
                pooled: Some(pooled),
            });
        }
        let Self { job: id, task, turns, .. } = self;
        let mut jobs = Vec::new();
        if is_replaced {
            for turn in turns {
                jobs.push(turn.into_foreign(record.clone(), !jobs.is_empty()));
            }
            if jobs.is_empty() {
                let id = id.clone();
                let prompt = task.prompt;
                jobs.push(ForeignJob { id, prompt, record, outcome: None, charges: Vec::new() });
            }
        }
        ForeignRow { id, label: task.id, input: input_as_json(&task.input), spec, jobs }
    }
}

impl ImportedTurn {
    fn into_foreign(self, mut record: Record, is_follow_up: bool) -> ForeignJob {
        let Self { prompt, mut outcome, charges } = self;
        if is_follow_up {
            record.life = Life::follow_up(None);
        }
        record.life.state = match outcome.status {
            Status::Waiting => JobState::Suspended(Suspension::Waiting),
            Status::Stopped => JobState::Suspended(Suspension::Stopped),
            status => JobState::Finished(status),
        };
        if !outcome.attempts.is_empty() {
            record.life.work = Work::Begun;
        }
        record.life.attempts.clone_from(&outcome.attempts);
        record.changed = outcome.changed.clone().map(FromIterator::from_iter);
        record.uncommitted = outcome.uncommitted;
        record.check.clone_from(&outcome.check);
        if let Some(worktree) = &record.worktree {
            outcome.branch = Some(worktree.branch.clone());
            outcome.base = Some(worktree.base.clone());
        }
        ForeignJob { id: outcome.job.clone(), prompt, record, outcome: Some(outcome), charges }
    }
}

/// The options for a merge's check and repairs. Of the row's own, it keeps only those that can run
/// no command and consent to no bill.
fn spec_of(setup: &Setup, row: &ImportedRow, tree: Option<&Path>, given: &Options) -> Spec {
    let own = &row.task.options;
    let defaults = &setup.defaults;
    let mut options = given.clone();
    options.access = Some(own.access.unwrap_or_default().min(given.access.unwrap_or_default()));
    options.tools.clone_from(&own.tools);
    options.system.clone_from(&own.system);
    options.system_text.clone_from(&own.system_text);
    options.repository.clone_from(&own.repository);
    options.timeout = own.timeout.or(defaults.timeout);
    if let Some(tree) = tree {
        let cwd = own.cwd.as_ref().and_then(|cwd| dunce::canonicalize(cwd).ok());
        options.cwd = Some(cwd.filter(|cwd| cwd.starts_with(tree)).unwrap_or(tree.to_owned()));
    }
    if options.access > Some(Access::Read) && options.repository.is_none() {
        options.workspace = Some(Workspace::Worktree);
        options.setup = options.setup.or(defaults.setup.clone());
        options.check = options.check.or(defaults.check.clone());
        options.copy.clone_from(&defaults.copy);
    } else {
        options.setup = None;
        options.check = None;
    }
    let is_allowed = |account: &&Account| {
        let is_named = |name: &String| *name == account.name || name == account.vendor();
        let limits = [&own.prefer, &defaults.prefer];
        limits.into_iter().flatten().all(|names| names.iter().any(is_named))
    };
    let configured = setup.configured().into_iter().map(|index| &setup.accounts[index]);
    Spec {
        options,
        accounts: configured.filter(is_allowed).map(|account| account.name.clone()).collect(),
        reviewers: Vec::new(),
        named: Vec::new(),
        line_endings: Default::default(),
        tree: tree.map(Path::to_owned),
        pinned: row.commits.as_ref().map(|commits| commits.base.clone()),
        notes: Vec::new(),
        fork: None,
        past_folders: Default::default(),
    }
}
