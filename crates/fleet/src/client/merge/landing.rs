//! Stacks changes on the tip, checks them, and moves the branch over those that pass.

use std::collections::HashSet;

use fleet_core::{
    Check, Failure, FailureKind, Hint,
    merge::{Bisection, Landing, LeftOutCause, Stride, listed},
    text,
};

use super::{
    Stop,
    core_lock::CoreLock,
    rounds::{Merging, Rejection},
    survey::Survey,
};
use crate::{
    step,
    store::{Merged, Setback},
    workspace::merging::{Added, Merger, Stack},
};

/// What came of stacking one node. It holds only if the commits before it land.
enum Stacked {
    Commit,
    Nothing,
    Conflict(Vec<String>),
    /// It comes after this node, which is not in.
    Orphan(usize),
    Uncommitted,
}

impl Merging<'_> {
    /// Lands as many of the nodes in `queue` as it can, in order.
    pub(super) async fn land(
        &mut self,
        survey: &mut Survey<'_>,
        mut queue: &[usize],
    ) -> Result<(), Stop> {
        let mut stride = Stride::new(queue.len());
        while !queue.is_empty() {
            let nodes = stride.of(queue);
            let (stacked, commits) = stack(survey, nodes).await?;
            if let (Some(last), Some(_)) = (commits.last(), &self.summary.check) {
                survey.git.pin(&self.ground.batch.id, Some(last)).await?;
            }
            let culprit = self.find_culprit(&survey.tip, &commits).await?;
            stride.record(nodes.len(), culprit.is_none());
            let good = &commits[..culprit.as_ref().map_or(commits.len(), |(index, _)| *index)];
            if let Some(last) = good.last() {
                if !survey
                    .git
                    .move_branch(&self.request.branch, survey.head.as_deref(), last)
                    .await?
                {
                    return Err(Stop::Moved);
                }
                survey.head = Some(last.clone());
                self.summary.tip = Some(last.clone());
                self.summary.added += good.len();
            }

            let mut good = good.iter();
            let mut settled = 0;
            for (&node, stacked) in nodes.iter().zip(stacked) {
                settled += 1;
                if let Stacked::Commit = stacked {
                    match (good.next(), &culprit) {
                        (Some(commit), _) => survey.tip.clone_from(commit),
                        (None, Some((_, check))) => {
                            self.reject(survey, node, blame(check));
                            break;
                        }
                        (None, None) => unreachable!("with no culprit every commit is good"),
                    }
                }
                self.settle(survey, node, stacked);
            }
            let rows = Vec::from_iter(nodes[..settled].iter().filter_map(|it| survey.rows.get(it)));
            self.save(&rows).await?;
            queue = &queue[settled..];
        }
        Ok(())
    }

    /// The index of a commit that fails the check while the one before it passes, and what the check said.
    async fn find_culprit(
        &mut self,
        tip: &str,
        commits: &[String],
    ) -> Result<Option<(usize, Check)>, Stop> {
        let (Some(command), Some(last)) = (self.summary.check.clone(), commits.last()) else {
            return Ok(None);
        };
        let branch = &self.request.branch;
        let count = text::count(commits.len(), "change");
        let is_tip_good = self.passed.as_deref() == Some(tip);
        self.request.note(format!("checking {count} on {branch}"));
        let mut worst = self.check(&command, last).await?;
        if worst.passed == Some(true) {
            return Ok(None);
        }
        if !is_tip_good {
            let bare = self.check(&command, tip).await?;
            if bare.passed != Some(true) {
                return Err(no_footing(tip, &bare).into());
            }
        }
        let mut search = Bisection::new(commits.len());
        while let Some(index) = search.probe() {
            let check = self.check(&command, &commits[index]).await?;
            search.record(index, check.passed == Some(true));
            if check.passed != Some(true) {
                worst = check;
            }
        }
        Ok(Some((search.culprit(), worst)))
    }

    async fn check(&mut self, command: &str, commit: &str) -> Result<Check, Stop> {
        let on_wait = || self.request.note("waiting for a core, since other checks have them all");
        let _core = CoreLock::take(self.fleet, on_wait).await?;
        let setup = self.fleet.setup();
        let ground = self.ground;
        let check =
            step::check::on_commit(setup, &ground.spec, &ground.origin, commit, command).await?;
        self.summary.checks += 1;
        if check.passed == Some(true) {
            self.passed = Some(commit.to_owned());
        }
        Ok(check)
    }

    /// Records what became of a node, now that the survey's tip has all up to it.
    fn settle(&mut self, survey: &mut Survey<'_>, node: usize, stacked: Stacked) {
        survey.is_in[node] = matches!(stacked, Stacked::Commit | Stacked::Nothing);
        let parent = match stacked {
            Stacked::Orphan(parent) => survey.rows.get(&parent).map(|it| format!("job {}", it.id)),
            _ => None,
        };
        let Some(row) = survey.rows.get_mut(&node) else { return };
        let (Some(change), record) = (&row.change, &mut row.record) else { return };
        let merged = Merged { source: change.to.clone(), commit: survey.tip.clone() };
        self.rejected.remove(&row.seq);
        record.landing = match stacked {
            Stacked::Commit => {
                Landing::Landed { commit: record.merged.insert(merged).commit.clone() }
            }
            Stacked::Nothing => match record.merged.replace(merged) {
                Some(Merged { commit, .. }) => Landing::Landed { commit },
                None => Landing::Unchanged,
            },
            Stacked::Conflict(files) => {
                let setback = Setback { cause: LeftOutCause::Conflict, evidence: listed(&files) };
                return self.reject(survey, node, setback);
            }
            Stacked::Orphan(_) => {
                let parent = parent.unwrap_or_else(|| "a row".to_owned());
                let evidence = format!("it comes after {parent}, which is left out");
                Landing::LeftOut { cause: LeftOutCause::Parent, evidence }
            }
            Stacked::Uncommitted => Landing::LeftOut {
                cause: LeftOutCause::NoBranch,
                evidence: "its work was set aside and not committed, as its notes say".to_owned(),
            },
        };
    }

    fn reject(&mut self, survey: &mut Survey<'_>, node: usize, setback: Setback) {
        let Some(row) = survey.rows.get_mut(&node) else { return };
        let Some(change) = &row.change else { return };
        let source = change.to.clone();
        let tried_on = survey.tip.clone();
        row.record.landing = self.left_out(row, &setback);
        self.rejected.insert(row.seq, Rejection { setback, source, tried_on });
    }
}

/// Makes a commit of each of the `nodes` that applies on those before it.
async fn stack(
    survey: &Survey<'_>,
    nodes: &[usize],
) -> Result<(Vec<Stacked>, Vec<String>), Failure> {
    let mut stack = Stack::on(&survey.git, &survey.tip);
    let mut results = Vec::new();
    let mut stacked = HashSet::new();
    for &node in nodes {
        let is_missing = |parent: &&usize| !survey.is_in[**parent] && !stacked.contains(*parent);
        let missing = survey.graph.parents(node).iter().find(is_missing);
        let row = survey.rows.get(&node);
        let result = match (missing, row.and_then(|row| Some((row, row.change.as_ref()?)))) {
            (Some(&parent), _) => Stacked::Orphan(parent),
            // It stands for a pattern of ids.
            (None, None) => Stacked::Nothing,
            (None, Some((row, _))) if !row.unresolved.is_empty() => {
                Stacked::Conflict(row.unresolved.clone())
            }
            (None, Some((row, change)))
                if row.is_partial || change.is_empty() && row.is_uncommitted() =>
            {
                Stacked::Uncommitted
            }
            (None, Some((row, change))) => {
                match stack.add(change, &Merger::message(&row.subject, &row.id, &change.to)).await?
                {
                    Added::Commit => Stacked::Commit,
                    Added::Nothing => Stacked::Nothing,
                    Added::Conflict(files) => Stacked::Conflict(files),
                }
            }
        };
        if let Stacked::Commit | Stacked::Nothing = result {
            stacked.insert(node);
        }
        results.push(result);
    }
    Ok((results, stack.finish().await?))
}

/// Why a change is left out, given a `check` that passed without it and does not with it.
fn blame(check: &Check) -> Setback {
    let output = check.output.trim();
    let (cause, evidence) = match (check.passed, check.exit) {
        (None, _) => (LeftOutCause::Undecided, format!("with it the check cannot tell: {output}")),
        (_, Some(code)) if output.is_empty() => {
            (LeftOutCause::Check, format!("the check exited with {code}, and printed nothing"))
        }
        _ => (LeftOutCause::Check, output.to_owned()),
    };
    Setback { cause, evidence }
}

/// The failure of a merge whose check does not pass even without any job's work.
fn no_footing(tip: &str, bare: &Check) -> Failure {
    let how = if bare.passed.is_none() { "cannot tell" } else { "fails" };
    let mut cause = format!(
        "the check {how} on {} before any change is added, so no job can be judged by it",
        &tip[..12]
    );
    if !bare.output.trim().is_empty() {
        cause += &format!(":\n{}", bare.output.trim());
    }
    FailureKind::Check.because(cause).hinting(Hint::MendCheck)
}
