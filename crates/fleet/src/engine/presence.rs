//! This fleet's place among those that share the store.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use fleet_process::{Host, UntilKilled};
use futures_util::future::BoxFuture;

use crate::{
    Result,
    ids::HolderId,
    store::{Holder, Holders},
};

/// How often to check that the other fleets which hold something are still alive.
const ROLL_CALL: Duration = Duration::from_millis(500);

pub(super) struct Presence {
    pub(super) others: Holders,
    own: Option<Arc<Holder>>,
    /// Leases wait in line as another fleet would, and so take turns with this one's jobs too.
    for_leases: Option<Holder>,
    roll_called_at: Instant,
}

impl Presence {
    pub(super) fn open(host: &Host) -> Result<Self> {
        let others = Holders::open(host)?;
        Ok(Self { others, own: None, for_leases: None, roll_called_at: Instant::now() })
    }

    pub(super) fn join(&mut self) -> Result<()> {
        if self.own.is_none() {
            self.own = Some(Arc::new(self.others.join()?));
        }
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.own = None;
    }

    pub(super) fn id(&self) -> HolderId {
        self.own.as_ref().map(|own| own.id).unwrap_or_default()
    }

    /// The id under which this fleet's leases wait for a slot.
    pub(super) fn id_for_leases(&mut self) -> Result<HolderId> {
        match &self.for_leases {
            Some(holder) => Ok(holder.id),
            None => Ok(self.for_leases.insert(self.others.join()?).id),
        }
    }

    /// `task`, during which this fleet counts as alive. So nobody takes over its slots and locks
    /// until the task has been dropped, and its agent killed.
    pub(super) fn outlast(&self, task: BoxFuture<'static, ()>) -> impl Future<Output = ()> + use<> {
        let own = UntilKilled::new(self.own.clone());
        async move {
            let _own = own;
            task.await;
        }
    }

    pub(super) fn is_roll_call_due(&self) -> bool {
        self.roll_called_at.elapsed() > ROLL_CALL
    }

    /// Those of `holders` that have died.
    pub(super) fn call_roll(&mut self, mut holders: BTreeSet<HolderId>) -> BTreeSet<HolderId> {
        self.roll_called_at = Instant::now();
        holders.retain(|&holder| !self.others.is_alive(holder));
        holders
    }
}
