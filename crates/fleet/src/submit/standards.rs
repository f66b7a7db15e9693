//! Refuses a check, a review or an escalation that could not work, before any quota is spent on it.

use fleet_core::{Access, Budget, Hint, Input, Workspace};

use super::{check_command::CheckCommand, offers::Needs};
use crate::{
    Error, Result,
    error::{left_out, refuse},
    setup::Setup,
    spec::Spec,
};

/// Checks that a job's options for judging its work fit the rest of them.
pub(super) fn check_options(setup: &Setup, spec: &Spec, in_batch: bool) -> Result<()> {
    let options = &spec.options;
    let standards = spec.standards();
    if !standards.apply() {
        let defaults = &setup.defaults;
        let is_asked = options.escalate != defaults.escalate
            || options.escalate_effort != defaults.escalate_effort;
        if standards.can_escalate && is_asked && options.check.is_none() {
            refuse!(
                "a job is escalated only when it fails a `check` or a `review`, and this has neither"
            );
        }
        return Ok(());
    }
    if options.repository.is_some() {
        refuse!(
            "a job on a hosted `repository` has no files here to `check`, `protect` or `review`"
        );
    }
    if standards.is_reviewed && !cfg!(feature = "schema") {
        refuse!("{}", left_out("a review", "schema"));
    }
    let writes = spec.access() > Access::Read;
    if writes && spec.tree.is_none() && !spec.protected().is_empty() {
        refuse!("`protect` needs a git repository, and {} is not in one", spec.cwd().display());
    }
    if writes && in_batch && standards.is_checked && spec.workspace() != Workspace::Worktree {
        refuse!(
            Input(Hint::Workspace(Workspace::Worktree)),
            "a writing batch with a check needs worktrees, or one bad edit would fail every later job"
        );
    }
    parse(spec).map(drop)
}

/// Checks that some account could take each later step of a job.
pub(crate) fn check_accounts(
    setup: &Setup,
    spec: &Spec,
    batch_budget: Option<Budget>,
) -> Result<()> {
    let standards = spec.standards();
    let check = |spec: Spec, option| {
        Needs::of(setup, &spec, batch_budget).check(setup).map_err(|error| error.at(option))
    };
    if standards.apply() && standards.can_escalate {
        check(spec.escalated(), "`escalate`")?;
    }
    if standards.is_reviewed {
        check(spec.for_review(), "`review`")?;
    }
    Ok(())
}

pub(crate) fn parse(spec: &Spec) -> Result<Option<CheckCommand>> {
    spec.check().map(CheckCommand::parse).transpose().map_err(|cause| Error::Input(cause.into()))
}

/// Checks that a job has each value that its check names.
pub(crate) fn check_input(command: &CheckCommand, input: &Input) -> Result<()> {
    command.variables(input).map(drop).map_err(|cause| Error::Input(cause.into()))
}
