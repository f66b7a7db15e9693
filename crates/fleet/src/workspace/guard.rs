//! The rules that fleet checks by itself, where a vendor cannot be relied on to keep them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use fleet_core::{
    Access, Failure, FailureKind, Grant,
    adapter::{Capabilities, Support},
};
use fleet_vendors::Host;

use super::Changes;
use crate::spec::Spec;

/// What has to be checked after one job on one account.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    access: Access,
    /// Whether the vendor keeps the agent from running unconfined commands.
    confined: bool,
    grant: Option<Grant>,
}

/// What a guard found.
#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) failure: Option<Failure>,
    /// The files that this job changed, as opposed to others in the same tree.
    pub(crate) files: BTreeSet<String>,
    pub(crate) note: Option<String>,
}

impl Guard {
    pub(crate) fn new(spec: &Spec, can: &Capabilities) -> Self {
        let access = spec.access();
        let confined = access < Access::Full && can.support(access) == Support::Enforced;
        Self { access, confined, grant: spec.options.grant }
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

    /// Judges `changes`. `edited` are the paths that the agent's editing tools named, and `others`
    /// what other jobs changed in the tree meanwhile, with `None` for one that is still at it.
    pub(crate) fn judge(
        &self,
        changes: Changes,
        edited: &BTreeSet<String>,
        others: &[Option<BTreeSet<String>>],
    ) -> Verdict {
        let Changes { mut files, head_moved, machinery, pushed } = changes;
        let reads = self.access == Access::Read;
        let own = |file: &String| edited.iter().any(|path| Path::new(path).ends_with(file));
        files.retain(|file| {
            own(file) || !others.iter().flatten().any(|theirs| theirs.contains(file))
        });
        let mut note = None;
        if reads && others.contains(&None) && !files.iter().all(own) {
            files.retain(own);
            note = Some(
                "another job was writing in the same tree, so only this one's edits were checked"
                    .into(),
            );
        }
        // A writer beside it may have been granted what this job was not.
        let answerable = !self.confined && (!reads || others.is_empty());

        let breach = if !machinery.is_empty() {
            Some(format!(
                "the job changed git's {}. Check that before you run git here",
                listed(&machinery)
            ))
        } else if answerable && !pushed.is_empty() && self.grant < Some(Grant::Push) {
            Some(format!("the job pushed to {}. Allow that with `--grant push`", listed(&pushed)))
        } else if answerable && head_moved && (reads || self.grant.is_none()) {
            Some(
                "the job made a commit, reset or checkout. Allow that with `--grant commit`".into(),
            )
        } else if reads && !files.is_empty() {
            Some(format!("a `read` job changed {}. The files are left as they are", listed(&files)))
        } else {
            None
        };
        Verdict { failure: breach.map(|breach| FailureKind::Guard.because(breach)), files, note }
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 20;
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// The variables that make `git push` fail, by sending it to a transport that does not exist.
pub(crate) fn push_block(host: &Host, push_urls: &[String]) -> BTreeMap<String, String> {
    const NOWHERE: &str = "url.push-was-not-granted-to-this-job://";
    // git does not apply `pushInsteadOf` to a remote that has a push URL of its own. One with a
    // password in it is left out, since an adapter may have to pass these in a file.
    let plain = push_urls.iter().filter(|url| !(url.starts_with("http") && url.contains('@')));
    let rules =
        [("pushInsteadOf", "")].into_iter().chain(plain.map(|url| ("insteadOf", url.as_str())));
    let first: usize =
        host.var("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    let mut variables = BTreeMap::new();
    for (index, (key, prefix)) in (first..).zip(rules) {
        variables.insert(format!("GIT_CONFIG_KEY_{index}"), format!("{NOWHERE}.{key}"));
        variables.insert(format!("GIT_CONFIG_VALUE_{index}"), prefix.to_owned());
        variables.insert("GIT_CONFIG_COUNT".to_owned(), (index + 1).to_string());
    }
    variables
}
