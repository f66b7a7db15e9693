//! Checks a job's work: that it left the protected paths alone, and that its command passes.

mod command;
mod packages;

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use command::{Ending, Invocation, Location};
use fleet_core::{Access, Check, Failure, FailureKind, Hint, Input, Workspace, lifecycle::Verdict};
use packages::Packages;
use tokio::sync::watch;

use super::{checkout, unless, watcher::until_stopped};
use crate::{
    setup::Setup,
    spec::Spec,
    submit::check_command::{self, CheckCommand},
    unless_panic,
    workspace::{Protected, Worktree, listed},
};

/// All that a check needs, so that it runs without the engine.
pub(crate) struct Examination {
    pub(crate) setup: Arc<Setup>,
    pub(crate) spec: Spec,
    pub(crate) input: Input,
    pub(crate) answer: String,
    pub(crate) work: Work,
    pub(crate) time_left: Duration,
}

/// Where the work to be checked is.
pub(crate) enum Work {
    /// No job has run yet, and the check itself is on trial.
    Base,
    OnBranch {
        worktree: Worktree,
        has_branch: bool,
    },
    /// Part of it could not be committed, so its branch would be judged in its place.
    Partial,
    /// In the person's own tree, which was on `first_commit` when the conversation began.
    InTree {
        first_commit: Option<String>,
        changed: BTreeSet<String>,
    },
}

/// What came of a check.
pub(crate) struct Finding {
    pub(crate) verdict: Verdict,
    /// It is `None` if no check was made.
    pub(crate) check: Option<Check>,
    pub(crate) took: Duration,
}

impl Finding {
    pub(crate) fn cut_short(cause: Failure) -> Self {
        Self { verdict: Verdict::Unknown(cause), check: None, took: Duration::ZERO }
    }

    fn passed_unseen() -> Self {
        Self { verdict: Verdict::Passed, check: None, took: Duration::ZERO }
    }

    fn of_protected(mut changed: Vec<String>, setup: &Setup) -> Self {
        fleet_process::Redactor::new(setup.secrets().to_vec()).value(&mut changed);
        let how = format!("the work changes a protected path: {}", listed(&changed));
        let output = format!(
            "These files are protected, and must be put back as they were:\n{}",
            changed[..changed.len().min(100)].join("\n")
        );
        Self {
            verdict: Verdict::Failed(how),
            check: Some(Check::new(Some(false), None, output)),
            took: Duration::ZERO,
        }
    }
}

/// Runs the check, unless it is told to `stop` first.
pub(crate) async fn run(
    examination: Examination,
    stop: watch::Receiver<Option<Failure>>,
) -> Finding {
    let find = async { unless_panic(examination.find()).await.flatten() };
    let found = unless(until_stopped(stop), find).await;
    found.unwrap_or_else(|failure| match failure.kind {
        FailureKind::Stopped => Finding::cut_short(failure),
        _ if failure.is_of_setup() || matches!(examination.work, Work::Base) => {
            Finding::cut_short(failure)
        }
        _ => Finding::cut_short(
            FailureKind::Check.because(format!("the work could not be checked: {failure}")),
        ),
    })
}

/// Runs a `command` that has no values on a `commit` of `origin`, as a job with `spec` would.
pub(crate) async fn on_commit(
    setup: &Setup,
    spec: &Spec,
    origin: &Path,
    commit: &str,
    command: &str,
) -> Result<Check, Failure> {
    let invocation = invocation(setup, spec, command, &Input::new())?;
    let ends = [spec.pinned.as_deref().unwrap_or(commit), commit];
    let commits = Packages::of(setup, spec, origin, ends).await?.commits(ends);
    let checkout = checkout::borrow(setup, spec, origin, None, Some(commits)).await?;
    Ok(invocation.run(Location::Checkout(&checkout), "", spec.timeout()).await?.check)
}

fn invocation<'a>(
    setup: &'a Setup,
    spec: &'a Spec,
    template: &str,
    input: &Input,
) -> Result<Invocation<'a>, Failure> {
    let invalid = |cause: String| FailureKind::Invalid.because(cause);
    let command = CheckCommand::parse(template).map_err(invalid)?;
    Ok(Invocation {
        setup,
        spec,
        variables: command.variables(input).map_err(invalid)?,
        script: command.script,
    })
}

impl Examination {
    async fn find(&self) -> Result<Finding, Failure> {
        let setup = &*self.setup;
        let spec = &self.spec;
        let host = &self.setup.host;
        let protected = |tree: &Path| Protected::new(spec.protected(), tree, spec.cwd());
        match &self.work {
            Work::Base => self.try_on_base().await,
            Work::Partial => {
                Err(FailureKind::Check.because("part of it is set aside, as the notes say"))
            }
            Work::OnBranch { worktree, has_branch } => {
                let origin = &*worktree.origin;
                let base = &*worktree.base;
                let tip = worktree.work(host, *has_branch).await?;
                let changed = protected(origin).changed_between(host, origin, base, &tip).await?;
                if !changed.is_empty() {
                    return Ok(Finding::of_protected(changed, setup));
                }
                if spec.check().is_none() {
                    return self.run_command(Location::Tree).await;
                }
                let ends = [worktree.ground(), &tip];
                let packages = Packages::of(setup, spec, origin, ends).await?;
                let checkout = checkout::borrow(
                    setup,
                    spec,
                    origin,
                    Some(worktree),
                    Some(packages.commits(ends)),
                )
                .await?;
                let mut finding = self.run_command(Location::Checkout(&checkout)).await?;
                if let (Verdict::Failed(how), Packages::Withheld) = (&mut finding.verdict, packages)
                {
                    *how += ", with only the base's packages: this job's access does not let it add one";
                }
                Ok(finding)
            }
            Work::InTree { first_commit, changed } => {
                if let Some(tree) = &spec.tree
                    && spec.access() > Access::Read
                {
                    let changed = protected(tree)
                        .changed_in_tree(host, tree, first_commit.as_deref(), changed)
                        .await?;
                    if !changed.is_empty() {
                        return Ok(Finding::of_protected(changed, setup));
                    }
                }
                self.run_command(Location::Tree).await
            }
        }
    }

    async fn run_command(&self, location: Location<'_>) -> Result<Finding, Failure> {
        let Some(template) = self.spec.check() else {
            let check = self.spec.standards().is_checked.then(|| Check::new(Some(true), None, ""));
            return Ok(Finding { check, ..Finding::passed_unseen() });
        };
        let invocation = invocation(&self.setup, &self.spec, template, &self.input)?;
        let Ending { check, how, took } =
            invocation.run(location, &self.answer, self.time_left).await?;
        let verdict = match check.passed {
            Some(true) => Verdict::Passed,
            Some(false) => Verdict::Failed(format!("the check {how}")),
            None => Verdict::Unknown(FailureKind::Check.because(format!("the check {how}"))),
        };
        Ok(Finding { verdict, check: Some(check), took })
    }

    /// Finds out whether the check can run at all. One that differs from job to job is only parsed.
    async fn try_on_base(&self) -> Result<Finding, Failure> {
        let setup = &*self.setup;
        let spec = &self.spec;
        let Some(template) = spec.check() else { return Ok(Finding::passed_unseen()) };
        let mut checkout = None;
        if let (Workspace::Worktree, Some(origin)) = (spec.workspace(), &spec.tree) {
            checkout = Some(checkout::borrow(setup, spec, origin, None, None).await?);
        }
        let location = checkout.as_ref().map_or(Location::Tree, Location::Checkout);
        let invocation = invocation(setup, spec, template, &self.input)?;
        let mut ending = invocation.parse(location).await?;
        if ending.check.passed == Some(true) {
            if check_command::has_values(template) {
                return Ok(Finding::passed_unseen());
            }
            ending = invocation.run(location, "", self.time_left).await?;
        }
        if ending.check.passed.is_some() {
            return Ok(Finding { check: Some(ending.check), ..Finding::passed_unseen() });
        }
        let mut message = format!("before any job was run, the check {}", ending.how);
        if !ending.check.output.is_empty() {
            message += &format!(":\n{}", fleet_core::text::tail(&ending.check.output, 1000));
        }
        Err(FailureKind::Check.because(message).hinting(Hint::MendCheck))
    }
}
