//! Chooses a checkout for a job, and takes it.

use std::path::{Path, PathBuf};

use fleet_core::Failure;
use fleet_process::Host;

use super::slot::{self, SetupState, Slot};
use crate::{
    spec::LineEndings,
    workspace::worktree::{Worktree, cannot_write},
};

/// What a job asks of its checkout.
pub(crate) struct Wishes<'a> {
    /// The person's working tree.
    pub(crate) origin: &'a Path,
    pub(crate) job: &'a str,
    /// Where its conversation has worked so far.
    pub(crate) earlier: Option<&'a Worktree>,
    /// Whether a vendor has that conversation, which it files by folder.
    pub(crate) returns: bool,
    /// The commit that its batch is pinned to.
    pub(crate) pinned: Option<&'a str>,
    pub(crate) base: Option<&'a str>,
    /// Those that the person had set when its batch began.
    pub(crate) line_endings: Option<&'a LineEndings>,
    /// The commit with its parents' work on top of `pinned`.
    pub(crate) inherited: Option<String>,
    pub(crate) copy: &'a [String],
    /// The files that no copy may be made of.
    pub(crate) denied: Vec<PathBuf>,
    pub(crate) setup: Option<&'a str>,
}

impl Wishes<'_> {
    pub(super) fn setup_state(&self, base: &str) -> SetupState {
        let Some(command) = self.setup else { return SetupState::NotRun };
        SetupState::Done(blake3::hash(format!("{base} {command}").as_bytes()).to_string())
    }

    /// The set-up that a checkout had best have already.
    fn preferred_setup(&self) -> SetupState {
        self.setup_state(self.pinned.unwrap_or_default())
    }

    /// The checkout that the job must have: its conversation's, or one that still holds its work.
    fn own_checkout(&self, host: &Host) -> Option<u32> {
        let earlier = self.earlier?;
        let number = earlier.pooled.as_ref()?.checkout;
        let tenant = slot::peek(host, number).and_then(|state| state.tenant);
        (self.returns || tenant.is_some_and(|it| it.branch == earlier.branch)).then_some(number)
    }
}

/// A checkout that a job has to itself, as the last job left it.
pub(crate) struct Reservation(pub(super) Slot);

impl Reservation {
    /// It is `None` if the job must have one checkout, and that is in use.
    pub(crate) async fn soon(host: &Host, wishes: &Wishes<'_>) -> Result<Option<Self>, Failure> {
        let slot = match wishes.own_checkout(host) {
            Some(number) => Slot::if_free(host, number),
            None => Slot::any_soon(host, wishes.origin, &wishes.preferred_setup()).await.map(Some),
        };
        Ok(slot.map_err(cannot_write)?.map(Self))
    }

    /// The checkout that `worktree` was last in, if that is free. It has the job's files already.
    pub(crate) fn last_of(host: &Host, worktree: &Worktree) -> Option<Self> {
        let slot = Slot::if_free(host, worktree.pooled.as_ref()?.checkout).ok()??;
        (slot.state.origin.as_ref() == Some(&worktree.origin)).then_some(Self(slot))
    }

    pub(crate) async fn when_free(host: &Host, wishes: &Wishes<'_>) -> Result<Self, Failure> {
        let slot = match wishes.own_checkout(host) {
            Some(number) => Slot::when_free(host, number).await,
            None => Slot::any(host, wishes.origin, &wishes.preferred_setup()),
        };
        slot.map(Self).map_err(cannot_write)
    }
}
