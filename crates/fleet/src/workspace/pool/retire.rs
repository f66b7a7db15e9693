//! Tidies up after others: checkouts that a dead fleet left or that nobody uses, and merged branches.

use std::time::Duration;

use fleet_core::{Failure, time::between};
use fleet_process::{Host, paths::delete};

use super::{
    aside::Aside,
    leave,
    origin::Origin,
    slot::{self, Slot, State},
};
use crate::{
    blocking,
    workspace::{
        git::{Git, Layout},
        worktree::{PINS, Worktree, cannot_write},
    },
};

/// How long a checkout is kept without a job.
pub(crate) const IDLE_LIMIT: Duration = Duration::from_hours(72);
/// A checkout that goes straight from one job to the next is as the first left it.
const MOMENT: Duration = Duration::from_secs(1);

/// Saves whatever work is in a slot that was just taken. It gives the branch that the work was for,
/// if any, and says where the part went that is not on it.
pub(super) async fn recover(
    host: &Host,
    slot: &mut Slot,
) -> Result<Option<(Option<String>, String)>, Failure> {
    let strays = Aside::of(host, &format!("checkout-{}", slot.number));
    let Some(tree) = slot.state.origin.clone() else {
        // A power cut has taken the record of what this is.
        if slot.tree().exists() {
            strays.keep_whole(&slot.tree()).map_err(cannot_write)?;
        }
        return Ok(None);
    };
    if let Some(branch) = slot.state.tenant.as_ref().map(|tenant| tenant.branch.clone()) {
        if !slot.tree().exists() {
            slot.state.tenant = None;
            return Ok(None);
        }
        let origin = Origin::read(host, &tree).await;
        let left = leave::vacate(host, slot, origin.as_ref().map_err(Clone::clone), true).await?;
        return Ok(left.note.map(|note| (Some(branch), note)));
    }
    // Otherwise a reset or `setup` was cut short, and what it left is litter.
    let Some(left_by) = slot.state.left_by else { return Ok(None) };
    let is_fresh = left_by == std::process::id()
        && idle_for(host, &slot.state).is_some_and(|idle| idle < MOMENT);
    if is_fresh || !slot.tree().exists() {
        return Ok(None);
    }
    let Ok(origin) = Origin::read(host, &tree).await else { return Ok(None) };
    let note = leave::clear_strays(host, slot, &origin).await.unwrap_or_else(|failure| {
        tracing::warn!("cannot look at checkout {}: {failure}", slot.number);
        None
    });
    // The person's repository may have changed in any way since, such as in what is sparse.
    slot.state.commit = None;
    Ok(note.map(|note| (None, note)))
}

/// Deletes the checkout in a slot that holds no work.
pub(super) async fn empty(host: &Host, slot: &mut Slot) -> Result<(), Failure> {
    let state = std::mem::take(&mut slot.state);
    if let (Some(origin), Some(_)) = (&state.origin, &state.pinned)
        && Layout::of(origin).is_some()
    {
        Git::for_refs(host, origin)?.change_refs(&["update-ref", "-d", &pin(slot)]).await?;
    }
    if slot.folder.exists() {
        // So that a half-deleted tree is not taken for somebody's work.
        slot.state.origin = state.origin;
        slot.save().map_err(cannot_write)?;
        slot.state.origin = None;
        let tree = slot.tree();
        let folder = slot.folder.clone();
        blocking(move || delete(&tree).and_then(|()| delete(&folder)))
            .await
            .map_err(cannot_write)?;
    }
    Ok(())
}

/// The ref that keeps a checkout's base alive. Several state folders may share a repository.
pub(super) fn pin(slot: &Slot) -> String {
    let digest = blake3::hash(slot.folder.as_os_str().as_encoded_bytes());
    format!("{PINS}{}", &digest.to_hex()[..12])
}

/// Removes the checkouts that no job has used for `age`, after saving any work in them.
pub(crate) async fn remove_idle(host: &Host, age: Duration) {
    let is_idle =
        |state: &State| age.is_zero() || idle_for(host, state).is_none_or(|idle| idle >= age);
    for number in slot::numbers(host) {
        if !slot::peek(host, number).is_none_or(|state| is_idle(&state)) {
            continue;
        }
        let Ok(Some(mut slot)) = Slot::if_unwanted(host, number) else { continue };
        if !is_idle(&slot.state) {
            continue;
        }
        let removed = async {
            if let Some((_, note)) = recover(host, &mut slot).await? {
                tracing::warn!("{note}");
            }
            empty(host, &mut slot).await
        };
        if let Err(failure) = removed.await {
            tracing::warn!("cannot remove checkout {number}: {failure}");
        }
    }
}

fn idle_for(host: &Host, state: &State) -> Option<Duration> {
    state.left_at.map(|left_at| between(left_at, host.now()))
}

/// Removes a conversation's branch, unless it has work that is nowhere else.
pub(crate) async fn remove_branch(host: &Host, worktree: &Worktree) -> Result<bool, Failure> {
    let Some(pooled) = &worktree.pooled else { return worktree.remove_linked(host).await };
    let tenant = slot::peek(host, pooled.checkout).and_then(|state| state.tenant);
    if tenant.is_some_and(|tenant| tenant.branch == worktree.branch)
        || !Aside::of(host, &worktree.branch).remove_if_empty()
    {
        return Ok(false);
    }
    if Layout::of(&worktree.origin).is_none() {
        return Ok(true);
    }
    let git = Git::for_refs(host, &worktree.origin)?;
    let Some(tip) = worktree.tip(&git).await else { return Ok(true) };
    if worktree.is_unmerged(&git, &tip).await? {
        return Ok(false);
    }
    // This refuses a branch that a person has checked out.
    git.change_refs(&["branch", "--delete", "--force", &worktree.branch]).await.map(|()| true)
}
