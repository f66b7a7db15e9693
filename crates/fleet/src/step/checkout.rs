//! An attempt's way into a private checkout, and out of it.

use std::{path::Path, time::Duration};

use fleet_core::{Access, Failure, FailureKind, Workspace, lifecycle::Opening};

use super::{
    Assignment, GIT_GRACE, NO_LIMIT, Report, Update, Watcher, setup_command, tree::Site, unless,
};
use crate::{
    setup::Setup,
    spec::Spec,
    workspace::{
        Worktree,
        pool::{Departure, Leftover, PrivateCheckout, Reservation, Wishes},
    },
};

impl Assignment {
    /// The person's working tree, if the job is to have a private checkout of it.
    pub(super) fn pool_origin(&self) -> Option<&Path> {
        let is_linked = self.record.worktree.as_ref().is_some_and(|it| it.pooled.is_none());
        let is_local = !self.account().capabilities.remote;
        if self.spec.workspace() == Workspace::Worktree && is_local && !is_linked {
            return self.spec.tree.as_deref();
        }
        None
    }

    pub(super) async fn enter_checkout(
        &self,
        origin: &Path,
        watcher: &mut Watcher,
        report: &mut Report,
    ) -> Result<Site, Failure> {
        let setup = &*self.setup;
        let spec = &self.spec;
        let host = &self.setup.host;
        let mut wishes = wishes(setup, spec, origin, &self.job);
        wishes.earlier = self.record.worktree.as_ref().filter(|earlier| earlier.origin == origin);
        wishes.returns = self.opening != Opening::Fresh;
        if self.record.branch.is_none() {
            let merged = self.parents.merged(host, origin, wishes.pinned);
            let merged = unless(watcher.cutoff(spec.timeout(), GIT_GRACE), merged).await?;
            wishes.inherited = merged.or_else(|| spec.fork.as_ref()?.start.clone());
        } else if self.record.life.attempts.is_empty() {
            // It may have been killed before it had a branch, so that `git gc` has taken its base.
            // If it does have one, it no longer needs its parents' branches.
            let merged = self.parents.merged(host, origin, wishes.pinned);
            let merged = async { Ok(merged.await.ok().flatten()) };
            wishes.inherited = unless(watcher.cutoff(spec.timeout(), GIT_GRACE), merged).await?;
        }
        let mut reservation = None;
        if self.record.life.is_in_review() {
            reservation = wishes.earlier.and_then(|earlier| Reservation::last_of(host, earlier));
        }
        if reservation.is_none() {
            reservation = Reservation::soon(host, &wishes).await?;
        }
        let reservation = match reservation {
            Some(reservation) => reservation,
            None => {
                let note = "waited for the checkout that its conversation began in";
                watcher.note(note.to_owned()).await;
                let stop = watcher.cutoff(NO_LIMIT, Duration::ZERO);
                unless(stop, Reservation::when_free(host, &wishes)).await?
            }
        };

        let cutoff = |watcher: &Watcher| watcher.cutoff(spec.timeout(), GIT_GRACE);
        let mut checkout =
            unless(cutoff(watcher), PrivateCheckout::open(host, reservation, &wishes)).await?;
        if unless(cutoff(watcher), checkout.prepare(host)).await? {
            let stop = watcher.cutoff(NO_LIMIT, Duration::ZERO);
            unless(stop, setup_command::run(setup, spec, &checkout)).await?;
            unless(cutoff(watcher), checkout.finish_setup(host)).await?;
        }
        watcher.update(Update::Worktree(checkout.worktree.clone()));
        let message = (spec.access() > Access::Read).then(|| self.commit_message());
        let inherited = unless(cutoff(watcher), checkout.admit(host, message)).await?;
        report.inherited = self.masked(inherited);
        for note in std::mem::take(&mut checkout.notes) {
            watcher.note(note).await;
        }
        Ok(Site::in_checkout(checkout.folder_for(spec.cwd())?, checkout))
    }

    pub(super) async fn leave_checkout(
        &self,
        mut checkout: PrivateCheckout,
        watcher: &mut Watcher,
        report: &mut Report,
    ) -> Result<(), Failure> {
        checkout.was_edited(&report.transcript.edited);
        let Departure { changes, has_branch, note, left } =
            checkout.leave(&self.setup.host).await?;
        self.note_secrets(checkout.root(), &changes.files, watcher).await;
        report.changes = Some(self.masked(changes));
        if self.spec.standards().apply() && !self.record.life.is_in_review() {
            report.claim = checkout.claim(&self.setup.host);
        }
        report.branch_removed = !has_branch;
        report.uncommitted = note.is_some();
        report.is_partial = left != Leftover::Nothing;
        let Some(note) = note else { return Ok(()) };
        watcher.note(note.clone()).await;
        if left == Leftover::All && report.transcript.failure.is_none() {
            return Err(FailureKind::Invalid.because(note));
        }
        Ok(())
    }
}

/// The checkout of a conversation, for a person to go on with it. It is `None` while that is in use.
pub(crate) async fn reopen(
    setup: &Setup,
    spec: &Spec,
    job: &str,
    earlier: &Worktree,
) -> Result<Option<PrivateCheckout>, Failure> {
    let mut wishes = wishes(setup, spec, &earlier.origin, job);
    wishes.earlier = Some(earlier);
    wishes.returns = true;
    let host = &setup.host;
    let Some(reservation) = Reservation::soon(host, &wishes).await? else { return Ok(None) };
    let mut checkout = PrivateCheckout::open(host, reservation, &wishes).await?;
    make_ready(setup, spec, &mut checkout).await?;
    checkout.admit(host, Some(format!("Go on interactively\n\nFleet-Job: {job}\n"))).await?;
    Ok(Some(checkout))
}

/// A checkout for a command that is not a job. `commits` are the one that it is set up on and the
/// one that it is then brought to; without them it stays on the base.
pub(super) async fn borrow(
    setup: &Setup,
    spec: &Spec,
    origin: &Path,
    last: Option<&Worktree>,
    commits: Option<[&str; 2]>,
) -> Result<PrivateCheckout, Failure> {
    let host = &setup.host;
    let mut wishes = wishes(setup, spec, origin, "");
    if let Some([base, _]) = commits {
        wishes.pinned = Some(base);
    }
    let reservation = match last.and_then(|last| Reservation::last_of(host, last)) {
        Some(reservation) => reservation,
        None => Reservation::when_free(host, &wishes).await?,
    };
    let mut checkout = PrivateCheckout::open(host, reservation, &wishes).await?;
    if let Some([_, commit]) = commits {
        checkout.aim_at(commit);
    }
    checkout.discard_altered_folders().await?;
    make_ready(setup, spec, &mut checkout).await?;
    checkout.lend(host).await?;
    Ok(checkout)
}

async fn make_ready(
    setup: &Setup,
    spec: &Spec,
    checkout: &mut PrivateCheckout,
) -> Result<(), Failure> {
    if checkout.prepare(&setup.host).await? {
        setup_command::run(setup, spec, checkout).await?;
        checkout.finish_setup(&setup.host).await?;
    }
    Ok(())
}

fn wishes<'a>(setup: &Setup, spec: &'a Spec, origin: &'a Path, job: &'a str) -> Wishes<'a> {
    Wishes {
        origin,
        job,
        earlier: None,
        returns: false,
        pinned: spec.pinned.as_deref(),
        base: spec.options.base.as_deref(),
        line_endings: spec.line_endings.as_ref(),
        inherited: None,
        copy: spec.options.copy.as_deref().unwrap_or_default(),
        denied: setup.denied_paths(spec.access(), origin),
        setup: spec.setup(),
    }
}
