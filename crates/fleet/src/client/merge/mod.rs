//! Gathering a batch's work on one branch.
//!
//! A merge goes in rounds. Each surveys the store and the repository afresh, lands what it can, and
//! sends some of the rest back to be repaired. The branch's own commits say what has landed, so a
//! merge that is killed, or whose branch a person moves, only has to begin another round.

mod core_lock;
mod ground;
mod landing;
mod lock_file;
mod repair;
mod request;
mod rounds;
mod survey;
mod turn;

use std::collections::HashSet;

use fleet_core::{Failure, FailureKind};
use fleet_process::{Owner, suspension::is_suspended};
use ground::Ground;
pub use request::MergeRequest;
use rounds::Merging;
pub(super) use turn::Intent;
use turn::{StopSign, Turn};

use super::{Fleet, Pause};
use crate::{
    Batch, Error, Merge, Result,
    ids::BatchId,
    store::{Holders, Store},
};

/// When a merge begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ready {
    BatchHasEnded,
    /// A batch's own merge waits for these too, since nothing would merge their rows later.
    FollowUpsHaveEnded,
}

/// Why a round did not get to its end.
enum Stop {
    /// Someone else has moved the branch.
    Moved,
    /// git or the check cannot go on.
    Failed(Failure),
    Error(Error),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Fleet {
    /// Gathers the work of a batch's `ok` jobs on one branch, a commit for each, once no process is
    /// running the batch. The branch only ever moves to a commit that passes the check. Work that
    /// conflicts, or that fails the check, goes back to its job to be repaired, which spends quota.
    ///
    /// Dropping the future stops it, as does [`stop_batch`](Self::stop_batch).
    /// Run again, it adds only what is new, and repeats no repair.
    ///
    /// ```no_run
    /// # async fn example(fleet: fleet::Fleet) -> fleet::Result<()> {
    /// let merge = fleet.merge("logging", "migrate/logging").await?;
    /// for row in merge.left_out() {
    ///     println!("{}: {:?}", row.job, row.landing);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn merge(&self, batch: &str, request: impl Into<MergeRequest>) -> Result<Merge> {
        self.merge_when(Ready::BatchHasEnded, batch, request.into()).await
    }

    pub(super) async fn merge_when(
        &self,
        ready: Ready,
        batch: &str,
        request: MergeRequest,
    ) -> Result<Merge> {
        let host = &self.setup().host;
        let name = batch.to_owned();
        let branch = request.branch.clone();
        let read = move |store: &Store, _: &Holders| {
            Ground::read(store, store.find_batch(&name)?, &branch)
        };
        let ground = self.read(read).await?;
        let check = ground.check(&request)?;
        ground::check_target(host, &ground.origin, &request.branch).await?;

        let id = &ground.batch.id;
        let _intent = Intent::declare(host, id)?;
        let _awake = self.setup().stay_awake();
        tokio::select! {
            merge = self.merge_in_turn(ready, &request, &ground, check) => merge,
            () = StopSign::seen(host, id) => {
                Err(Error::Unavailable(FailureKind::Stopped.because("the merge was stopped")))
            }
        }
    }

    async fn merge_in_turn(
        &self,
        ready: Ready,
        request: &MergeRequest,
        ground: &Ground,
        check: Option<String>,
    ) -> Result<Merge> {
        let host = &self.setup().host;
        let id = &ground.batch.id;
        if self.is_running(ground.batch.seq).await? {
            request.note(format!("waiting for batch {id} to end"));
            let mut pause = Pause::default();
            while self.is_running(ground.batch.seq).await? {
                pause.wait().await;
            }
        }
        // Before the turn is taken, so that none of these is a repair that waits for this merge.
        if ready == Ready::FollowUpsHaveEnded {
            let mut pause = Pause::default();
            let mut told = None;
            while let Some(job) = self.follow_up_under_way(ground.batch.seq).await? {
                if told.as_ref() != Some(&job) {
                    request.note(format!("waiting for job {job} to end before merging"));
                }
                told = Some(job);
                pause.wait().await;
            }
        }
        let on_wait =
            || request.note("waiting for another merge of this batch, or into this branch");
        let _turn = Turn::take(host, id, &ground.origin, &request.branch, on_wait).await?;
        Merging::new(self, request, ground, check).run().await
    }

    /// Refuses, without running it, a batch that could not be merged into `branch` afterwards.
    pub async fn check_merge(&self, batch: &Batch, branch: &str) -> Result<()> {
        let checked = self.check(batch.clone()).await?;
        let specs = Vec::from_iter(checked.prepared.variants.iter().map(|variant| &*variant.spec));
        let origin = ground::repository_of(specs.into_iter())?;
        ground::check_target(&self.setup().host, origin, branch).await
    }

    /// What the latest merge of a batch did, if it has been merged.
    pub async fn last_merge(&self, batch: &str) -> Result<Option<Merge>> {
        let batch = batch.to_owned();
        self.read(move |store, _| store.last_merge(store.find_batch(&batch)?)).await
    }

    /// A row's follow-up does not count, since the other rows need not wait for it.
    async fn is_running(&self, batch: BatchId) -> Result<bool> {
        self.read(move |store, holders| Ok(store.batch(batch)?.is_being_run(holders))).await
    }

    /// A running follow-up to a batch's row that is worth waiting for. One is not if a process that has
    /// part of its conversation is suspended, or may itself be waiting for this process.
    async fn follow_up_under_way(&self, batch: BatchId) -> Result<Option<String>> {
        let ancestors = Owner::ancestors(&self.setup().host);
        self.read(move |store, holders| {
            let active = store.active_in_batch(batch, holders)?;
            let is_stuck = |holder| {
                ancestors.contains(&Holders::owner(holder))
                    || holders.pid(holder).is_some_and(is_suspended)
            };
            let stuck: HashSet<_> =
                active.iter().filter(|job| is_stuck(job.holder)).map(|job| job.root).collect();
            Ok(active.into_iter().find(|job| !stuck.contains(&job.root)).map(|job| job.id))
        })
        .await
    }

    /// Stops whichever processes are merging a batch, and says whether any was.
    pub(super) async fn stop_merges(&self, batch: BatchId) -> Result<bool> {
        let id = self.read(move |store, _| Ok(store.batch(batch)?.id)).await?;
        let host = &self.setup().host;
        let mut pause = Pause::default();
        let mut sign = None;
        let mut was_merging = false;
        while Intent::exists(host, &id) {
            was_merging = true;
            if sign.is_none() {
                sign = StopSign::raise(host, &id)?;
            }
            pause.wait().await;
        }
        Ok(was_merging)
    }

    /// Waits until no process is merging a batch, or is about to.
    pub(super) async fn merges_at_rest(&self, batch: BatchId) -> Result<()> {
        let id = self.read(move |store, _| Ok(store.batch(batch)?.id)).await?;
        let mut pause = Pause::default();
        while Intent::exists(&self.setup().host, &id) {
            pause.wait().await;
        }
        Ok(())
    }
}
