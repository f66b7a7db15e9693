//! A job's options, complete and checked.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fleet_core::{
    Access, Options, Workspace,
    lifecycle::{Phase, Rework, Standards, Thread},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);

/// A job's options with every layer applied. Many jobs share one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec {
    /// `cwd` is absolute, and `system` and `schema` hold their content and no file's name.
    pub(crate) options: Options,
    /// The accounts that may see the job, in order of preference.
    pub(crate) accounts: Vec<String>,
    /// The accounts that may review its work, if those are not the same. A follow-up is kept to its
    /// conversation's account, and its review need not be.
    pub(crate) reviewers: Vec<String>,
    /// The accounts that the user named, which consents to their bills.
    pub(crate) named: Vec<String>,
    /// The top of the git working tree that holds `cwd`.
    pub(crate) tree: Option<PathBuf>,
    /// The commit that its batch's worktrees start from.
    pub(crate) pinned: Option<String>,
    /// Those that its batch's worktrees have.
    pub(crate) line_endings: Option<LineEndings>,
    pub(crate) notes: Vec<String>,
    pub(crate) fork: Option<Arc<Fork>>,
    /// The other folders that its conversation has worked in, whose project files bind it too.
    pub(crate) past_folders: BTreeSet<PathBuf>,
}

/// The conversation that a job starts from a copy of. It is stored whole with the spec, so that the
/// job it came from can be pruned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fork {
    /// The id of the job whose conversation it is: the parent.
    pub(crate) job: String,
    /// The conversation, if its vendor can fork it.
    pub(crate) thread: Option<Thread>,
    /// What was asked, said and done in it, for a job that cannot have a copy.
    pub(crate) record: String,
    /// Every folder that it was given, whose project files say which accounts may see it.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// The folder that it last worked in, which is a checkout if it had one.
    pub(crate) worked_in: PathBuf,
    pub(crate) has_changed_files: bool,
    /// The branch that has those changes.
    pub(crate) branch: Option<String>,
    /// The commit with those changes, if the fork is to start from it.
    pub(crate) start: Option<String>,
    pub(crate) instructions: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<String>,
}

/// The settings by which git chooses how the lines of a file end.
///
/// A batch keeps those that it began with. Otherwise a person who changed them would give its later
/// jobs other bytes for the same commit, and a check might fail on those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LineEndings {
    pub(crate) autocrlf: String,
    pub(crate) eol: String,
}

impl LineEndings {
    pub(crate) fn settings(&self) -> [(&'static str, &str); 2] {
        [("core.autocrlf", &self.autocrlf), ("core.eol", &self.eol)]
    }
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

    /// Whether its confined commands have the network.
    pub(crate) fn has_network(&self) -> bool {
        self.options.network == Some(true)
    }

    /// The command that makes its checkout ready.
    pub(crate) fn setup(&self) -> Option<&str> {
        self.options.setup.as_deref().filter(|command| !command.trim().is_empty())
    }

    /// The command that its work must pass.
    pub(crate) fn check(&self) -> Option<&str> {
        self.options.check.as_deref().filter(|command| !command.trim().is_empty())
    }

    pub(crate) fn protected(&self) -> &[String] {
        self.options.protect.as_deref().unwrap_or_default()
    }

    pub(crate) fn standards(&self) -> Standards {
        Standards::from(&self.options)
    }

    /// A fingerprint of its check, which tells whether earlier work has passed this one.
    pub(crate) fn check_digest(&self) -> u64 {
        crate::short_hash(&blake3::hash(
            json!([self.check(), self.protected()]).to_string().as_bytes(),
        ))
    }

    /// The spec of the next attempt, for a job that has got as far as `rework`.
    pub(crate) fn at(&self, rework: &Rework) -> Cow<'_, Self> {
        if rework.phase == Phase::Review {
            Cow::Owned(self.for_review())
        } else if rework.has_escalated {
            Cow::Owned(self.escalated())
        } else {
            Cow::Borrowed(self)
        }
    }

    pub(crate) fn escalated(&self) -> Self {
        let mut spec = self.clone();
        let options = &mut spec.options;
        options.model = options.escalate.take().or(options.model.take());
        options.effort = options.escalate_effort.take().or(options.effort.take());
        spec
    }

    /// The accounts that its review may go to.
    pub(crate) fn may_review(&self) -> &[String] {
        if self.reviewers.is_empty() { &self.accounts } else { &self.reviewers }
    }

    /// A reviewer only reads, with its account's own model, and answers with a list of objections.
    pub(crate) fn for_review(&self) -> Self {
        let mut spec = self.clone();
        spec.fork = None;
        spec.accounts = self.may_review().to_vec();
        let options = &mut spec.options;
        options.access = Some(Access::Read);
        options.grant = None;
        options.model = None;
        options.effort = None;
        options.system = None;
        options.system_text = None;
        options.schema = Some(json!({
            "type": "object",
            "properties": {"objections": {"type": "array", "items": {"type": "string"}}},
            "required": ["objections"],
            "additionalProperties": false,
        }));
        spec
    }

    /// All its standing instructions. A fork that has none keeps its parent's.
    pub(crate) fn instructions(&self) -> Option<String> {
        let parts = [&self.options.system, &self.options.system_text].into_iter().flatten();
        let own = parts.cloned().reduce(|first, second| format!("{first}\n\n{second}"));
        own.or_else(|| self.fork.as_ref()?.instructions.clone())
    }

    /// Every folder that its conversation has worked in, with its own.
    pub(crate) fn folders(&self) -> BTreeSet<PathBuf> {
        self.past_folders.iter().cloned().chain([self.cwd().to_owned()]).collect()
    }

    /// The conversation that its account could copy for it.
    pub(crate) fn forked_thread(&self) -> Option<&Thread> {
        self.fork.as_ref()?.thread.as_ref()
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
        if self.workspace() == Workspace::Exclusive { self.written_tree() } else { None }
    }
}
