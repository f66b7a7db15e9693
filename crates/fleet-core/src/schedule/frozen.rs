//! The slots of processes whose jobs are frozen, as by Ctrl-Z.
//!
//! Those jobs keep their share of the quota, but others may use their slots meanwhile.

use serde::{Deserialize, Serialize};

use super::{Account, Claim};

/// How far a process is from running its jobs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Frozen {
    /// It has lent its slots.
    Asleep,
    /// It waits to have them back.
    Waking,
}

impl Account {
    /// Lends out `owner`'s slots, and gives up its place in line and its probe.
    pub fn freeze(&mut self, owner: u64) {
        if self.running().iter().any(|claim| claim.owner == owner) {
            self.state.frozen.insert(owner, Frozen::Asleep);
        }
        self.leave_line(owner);
        self.abandon_probe(owner);
    }

    /// Has no more jobs start in `owner`'s slots, and says whether those that did have all left.
    pub fn reclaim(&mut self, owner: u64) -> bool {
        let Some(frozen) = self.state.frozen.get_mut(&owner) else { return true };
        *frozen = Frozen::Waking;
        let own = self.running().iter().filter(|claim| claim.owner == owner).count();
        let at_work = self.running().iter().filter(|claim| !self.is_frozen(claim.owner)).count();
        at_work == 0 || at_work + own <= self.limits.slots
    }

    /// `owner`'s jobs are running again.
    pub fn thaw(&mut self, owner: u64) {
        self.state.frozen.remove(&owner);
    }

    /// Whether `owner` has jobs here that are frozen.
    pub fn is_frozen(&self, owner: u64) -> bool {
        self.state.frozen.contains_key(&owner)
    }

    /// The claims that take up a slot.
    pub fn occupying(&self) -> impl Iterator<Item = &Claim> {
        let is_lent = |claim: &Claim| self.state.frozen.get(&claim.owner) == Some(&Frozen::Asleep);
        self.running().iter().filter(move |claim| !is_lent(claim))
    }
}
