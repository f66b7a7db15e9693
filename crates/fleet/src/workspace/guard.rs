//! The rules that fleet checks by itself, where a vendor cannot be relied on to keep them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use fleet_core::{
    Access, Failure, FailureKind, Grant, Hint, Workspace,
    adapter::{Capabilities, Support},
    confinement::Commands,
};
use fleet_process::{Host, Owner};
use serde::{Deserialize, Serialize};

use super::{
    Changes, Evidence,
    git::{SETTING_COUNT, setting_variables},
};
use crate::spec::Spec;

/// What has to be checked after one job on one account.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    access: Access,
    /// Whether the vendor keeps the agent from running unconfined commands.
    confined: bool,
    /// Whether the tree is the job's alone, so that its changes do not stay where they are.
    private: bool,
    grant: Option<Grant>,
}

/// A job that writes in a tree, as the guards of other jobs see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Writer {
    tree: PathBuf,
    /// The processes whose jobs it runs inside of. Its changes are those jobs' own.
    inside: Vec<u64>,
    /// Whether its tools named the changes. Otherwise they only came about while it ran.
    pub(crate) certain: bool,
}

impl Writer {
    pub(crate) fn new(host: &Host, tree: &Path) -> Self {
        let inside = Owner::ancestors(host).iter().map(|owner| owner.0).collect();
        Self { tree: tree.to_owned(), inside, certain: false }
    }

    /// Whether it works in or around `tree`.
    pub(crate) fn touches(&self, tree: &Path) -> bool {
        self.tree.starts_with(tree) || tree.starts_with(&self.tree)
    }

    /// Whether it runs inside a job of this process.
    pub(crate) fn is_nested(&self) -> bool {
        self.inside.contains(&Owner::current().0)
    }

    /// The files that it `did` change.
    pub(crate) fn paths(&self, did: &Option<Changes>) -> impl Iterator<Item = PathBuf> {
        did.iter().flat_map(|did| &did.files).map(|file| self.tree.join(file))
    }
}

/// Another job, and what it changed. That is unknown while it runs, and if its fleet was killed.
type Neighbour = (Writer, Option<Changes>);

/// What a guard found.
#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) failure: Option<Failure>,
    /// What this job did, as opposed to others in the same tree.
    pub(crate) changes: Changes,
    pub(crate) note: Option<String>,
}

impl Guard {
    pub(crate) fn new(spec: &Spec, can: &Capabilities) -> Self {
        let access = spec.access();
        // A confined command can still commit in a tree of the job's own, and push over the network.
        let reaches_git = access == Access::Edit
            && can.commands != Commands::None
            && (spec.workspace() == Workspace::Worktree || spec.has_network());
        let confined =
            access < Access::Full && can.support(access) == Support::Enforced && !reaches_git;
        let private = spec.workspace() == Workspace::Worktree;
        let grant = if access > Access::Read { spec.options.grant } else { None };
        Self { access, confined, private, grant }
    }

    /// Whether the tree has to be looked at, to guard it or to list what changed.
    pub(crate) fn looks(&self) -> bool {
        self.access > Access::Read || !self.confined
    }

    /// Whether running without looking would leave a rule unkept.
    pub(crate) fn is_needed(&self) -> bool {
        !self.confined
    }

    pub(crate) fn blocks_push(&self) -> bool {
        !self.confined && self.grant < Some(Grant::Push)
    }

    /// Judges the `changes` in `tree`, where `others` were writing too.
    pub(crate) fn judge(
        &self,
        tree: &Path,
        mut changes: Changes,
        evidence: &Evidence,
        others: &[Neighbour],
    ) -> Verdict {
        if let Evidence::Traces { edited, .. } = evidence {
            let named_by_others = others.iter().filter(|(other, _)| other.certain);
            let theirs: BTreeSet<PathBuf> =
                named_by_others.flat_map(|(other, did)| other.paths(did)).collect();
            changes
                .files
                .retain(|file| edited.contains(file) || !theirs.contains(&tree.join(file)));
        }
        let untraced = evidence.take_untraced(&mut changes, self.access > Access::Read);
        Verdict { failure: self.breach(&changes), changes, note: untraced.untraced_note() }
    }

    fn breach(&self, changes: &Changes) -> Option<Failure> {
        let Changes { files, head_moved, staged, stash_changed, machinery, pushed } = changes;
        let breach = |what: &str| FailureKind::Guard.because(what);
        let reads = self.access == Access::Read;
        let lacks = |grant| !self.confined && self.grant < Some(grant);
        let ungranted = |what: &str, grant| {
            if reads {
                breach(what).advise("A `read` job may not")
            } else {
                breach(what).hinting(Hint::Grant(grant))
            }
        };

        Some(if !machinery.is_empty() {
            breach(&format!("the job changed git's {}", listed(machinery)))
                .advise("Check that before you run git here")
        } else if !pushed.is_empty() && lacks(Grant::Push) {
            ungranted(&format!("the job pushed to {}", listed(pushed)), Grant::Push)
        } else if *head_moved && lacks(Grant::Commit) {
            ungranted("the job made a commit, reset or checkout", Grant::Commit)
        } else if reads && *stash_changed {
            breach("a `read` job changed git's stash. `git fsck` finds dropped entries")
        } else if reads && files.is_empty() && !staged.is_empty() {
            breach(&format!(
                "git's index changed for {}, by a `read` job. It is left as it is",
                listed(staged)
            ))
        } else if !reads || files.is_empty() {
            return None;
        } else if self.private {
            breach(&format!("a `read` job changed {}", listed(files)))
        } else {
            breach(&format!(
                "a `read` job changed {}. The files are left as they are",
                listed(files)
            ))
        })
    }
}

impl Changes {
    /// Tells of changes that nothing traces to the job.
    fn untraced_note(&self) -> Option<String> {
        let mut names = Vec::from_iter(self.machinery.iter().map(|name| format!("git's {name}")));
        names.extend(self.head_moved.then(|| "HEAD".to_owned()));
        names.extend(self.stash_changed.then(|| "the stash".to_owned()));
        names.extend(self.pushed.iter().chain(&self.files).cloned());
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "{} changed while the job ran, and nothing shows that the job did that",
            listed(&names)
        ))
    }

    /// What a person should know about changes that may as well be their own.
    pub(crate) fn unwatched_note(&self) -> Option<String> {
        let moved = self.head_moved.then(|| "HEAD".to_owned());
        let names: Vec<&String> = self.machinery.iter().chain(&moved).chain(&self.pushed).collect();
        (!names.is_empty()).then(|| {
            format!("git's {} changed in or after an attempt that was cut off", listed(names))
        })
    }
}

/// Names for a message: the first few, with any control character escaped.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 20;
    let shown = |name: &String| {
        if name.contains(char::is_control) { format!("{name:?}") } else { name.clone() }
    };
    let names: Vec<String> = names.into_iter().map(shown).collect();
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// The variables that make `git push` fail.
///
/// They give invalid values to settings that only `push` and `send-pack` read. Unlike a rewritten
/// URL, that holds for any remote and leaves fetching alone. git quotes the value to the agent.
pub(crate) fn push_block(host: &Host) -> BTreeMap<String, String> {
    const REFUSAL: &str = "this job was not granted push";
    let settings = ["push.recurseSubmodules", "push.gpgSign"].map(|key| (key, REFUSAL));
    let variables = setting_variables(host.var(SETTING_COUNT), settings).into_iter();
    variables.map(|(name, value)| (name, value.display().to_string())).collect()
}
