//! Removing one conversation's branch on request, or only telling whether it would go.

use std::{fs, path::Path};

use fleet_core::Failure;
use fleet_process::{Host, paths::delete};

use super::{
    aside::Aside,
    retire,
    slot::{self, Slot},
};
use crate::workspace::{
    git::{Git, Layout},
    worktree::{Worktree, cannot_write},
};

/// Whether the conversation has a branch. One that changed nothing has none.
pub(crate) async fn has_branch(host: &Host, worktree: &Worktree) -> bool {
    match Git::for_refs(host, &worktree.origin) {
        Ok(git) if Layout::of(&worktree.origin).is_some() => worktree.tip(&git).await.is_some(),
        _ => false,
    }
}

/// The checkout that still holds the conversation's work.
fn occupied(host: &Host, worktree: &Worktree) -> Option<u32> {
    let number = worktree.pooled.as_ref()?.checkout;
    (slot::peek(host, number)?.tenant?.branch == worktree.branch).then_some(number)
}

/// Saves what a dead fleet left in the conversation's checkout, and leaves the other checkouts warm.
pub(crate) async fn save_work(host: &Host, worktree: &Worktree) -> Result<(), Failure> {
    let Some(number) = occupied(host, worktree) else { return Ok(()) };
    if let Some(mut slot) = Slot::if_free(host, number).map_err(cannot_write)? {
        retire::recover(host, &mut slot).await?;
    }
    Ok(())
}

/// Removes a conversation's branch and files, whatever they hold, unless they are in use.
pub(crate) async fn discard_branch(host: &Host, worktree: &Worktree) -> Result<bool, Failure> {
    if occupied(host, worktree).is_some() || is_checked_out(host, worktree).await? {
        return Ok(false);
    }
    let files = match worktree.pooled {
        Some(_) => Aside::of(host, &worktree.branch).folder,
        None => worktree.path.clone(),
    };
    delete(&files).map_err(cannot_write)?;
    let mut emptied = worktree.clone();
    if Layout::of(&worktree.origin).is_some()
        && let Some(tip) = worktree.tip(&Git::for_refs(host, &worktree.origin)?).await
    {
        emptied.base = tip;
    }
    retire::remove_branch(host, &emptied).await
}

/// What [`retire::remove_branch`], or with `discard` [`discard_branch`], would answer.
pub(crate) async fn would_remove_branch(
    host: &Host,
    worktree: &Worktree,
    discard: bool,
) -> Result<bool, Failure> {
    if is_checked_out(host, worktree).await? {
        return Ok(false);
    }
    if discard {
        return Ok(true);
    }
    if occupied(host, worktree).is_some() || has_files(&Aside::of(host, &worktree.branch).folder) {
        return Ok(false);
    }
    let is_linked = worktree.pooled.is_none() && worktree.path.exists();
    if Layout::of(&worktree.origin).is_none() {
        return Ok(!is_linked);
    }
    let git = Git::for_refs(host, &worktree.origin)?;
    let tip = worktree.tip(&git).await;
    if let Some(tip) = &tip
        && worktree.is_unmerged(&git, tip).await?
    {
        return Ok(false);
    }
    Ok(!is_linked || worktree.holds_only(host, tip.as_deref()).await?)
}

/// Whether the person has the branch checked out. A linked worktree of its own does not count.
async fn is_checked_out(host: &Host, worktree: &Worktree) -> Result<bool, Failure> {
    if Layout::of(&worktree.origin).is_none() {
        return Ok(false);
    }
    let git = Git::for_refs(host, &worktree.origin)?;
    let name = format!("refs/heads/{}", worktree.branch);
    let tree = git.id(&[&"for-each-ref", &"--format=%(worktreepath)", &name]).await?;
    let own = dunce::canonicalize(&worktree.path).unwrap_or_else(|_| worktree.path.clone());
    Ok(!tree.is_empty() && Path::new(&tree) != own)
}

fn has_files(folder: &Path) -> bool {
    let mut inside = fs::read_dir(folder).into_iter().flatten().flatten();
    inside.any(|it| !it.file_type().is_ok_and(|kind| kind.is_dir()) || has_files(&it.path()))
}
