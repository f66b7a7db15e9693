//! What a job has left in this fleet, for the fleet elsewhere that asked for it.

use serde::{Deserialize, Serialize};

use super::Fleet;
use crate::{
    Error, Result,
    error::refuse,
    store::Charge,
    workspace::{
        Worktree,
        merging::{Merger, is_object_id},
        parcel::{self, Commits},
    },
};

/// What an outcome does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// What each attempt used.
    pub charges: Vec<Charge>,
    /// What is on its conversation's branch, if it has one.
    pub commits: Option<Commits>,
}

/// The trace of a job that has ended.
pub async fn trace(fleet: &Fleet, job: &str) -> Result<Trace> {
    let seq = fleet.find(job).await?;
    let (ledger, row) =
        fleet.read(move |store, _| Ok((store.job_ledger(seq)?, store.job(seq)?))).await?;
    let mut commits = None;
    if let Some(Worktree { origin, branch, base, .. }) = row.record.worktree {
        let git =
            Merger::open(&fleet.setup().host, &origin).await.map_err(Error::refused_by_git)?;
        commits = git.tip(&branch).await.map(|tip| Commits { base, tip });
    }
    Ok(Trace { charges: ledger.into_iter().map(Charge::from).collect(), commits })
}

/// A git pack of the work of some jobs, each up to a commit on its own branch.
///
/// It leaves out a job whose branch does not have that commit. A pack is of one repository, so it
/// also leaves out those that are not in the same as the first.
pub async fn pack(fleet: &Fleet, wanted: &[(String, String)]) -> Result<Vec<u8>> {
    let host = &fleet.setup().host;
    let mut all = Vec::new();
    let mut repository = None;
    for (job, tip) in wanted.iter().filter(|(_, tip)| is_object_id(tip)) {
        let seq = fleet.find(job).await?;
        let worktree = fleet.read(move |store, _| Ok(store.job(seq)?.record.worktree)).await?;
        let Some(Worktree { origin, branch, base, .. }) = worktree else { continue };
        let (git, branches) = match &repository {
            Some((first, git, branches)) if *first == origin => (git, branches),
            Some(_) if !all.is_empty() => continue,
            _ => {
                let git = Merger::open(host, &origin).await.map_err(Error::refused_by_git)?;
                let branches = git.branches().await.map_err(Error::refused_by_git)?;
                let (_, git, branches) = &*repository.insert((origin, git, branches));
                (git, branches)
            }
        };
        let Some(head) = branches.get(&branch) else { continue };
        if head == tip || git.is_ancestor(tip, head).await {
            all.push(Commits { base, tip: tip.clone() });
        }
    }
    match repository {
        Some((origin, ..)) if !all.is_empty() => {
            parcel::pack(host, &origin, &all).await.map_err(Error::refused_by_git)
        }
        _ => refuse!(NotFound, "the jobs' branches are no longer there"),
    }
}
