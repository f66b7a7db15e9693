//! What the scheduler knows of each account, which all fleet processes share, and probes of it.

use std::{
    ops::{Deref, DerefMut},
    time::Instant,
};

use fleet_core::{
    Failure, FailureKind, Quota,
    schedule::{Account, Claim, Ending, Offer, State},
};
use jiff::Timestamp;

use super::{Command, Engine, Probe, View, history::History, telemetry};
use crate::{Result, ids::HolderId, setup::Setup, store::Store};

/// A slot that this fleet holds.
pub(super) struct Slot {
    pub(super) account: usize,
    pub(super) claim: Claim,
}

/// The accounts, in the order of the setup's.
pub(super) struct Accounts {
    current: Vec<Account>,
    /// Each one's key in the store, and its state as stored there.
    stored: Vec<(String, State)>,
    histories: Vec<History>,
    claims_made: u64,
}

impl Deref for Accounts {
    type Target = [Account];

    fn deref(&self) -> &[Account] {
        &self.current
    }
}

impl DerefMut for Accounts {
    fn deref_mut(&mut self) -> &mut [Account] {
        &mut self.current
    }
}

impl Accounts {
    pub(super) fn new(setup: &Setup) -> Self {
        let accounts = || setup.accounts.iter();
        Self {
            current: accounts().map(|it| Account::new(it.limits_on(&setup.host))).collect(),
            stored: accounts().map(|it| (it.key(), State::default())).collect(),
            histories: accounts().map(|it| History::new(&it.name)).collect(),
            claims_made: 0,
        }
    }

    pub(super) fn load(&mut self, store: &Store) -> Result<()> {
        let mut states = store.account_states()?;
        for (account, (key, stored)) in self.current.iter_mut().zip(&mut self.stored) {
            account.state = states.remove(key).unwrap_or_default();
            stored.clone_from(&account.state);
        }
        Ok(())
    }

    pub(super) fn save(&mut self, store: &Store, now: Timestamp) -> Result<()> {
        for (index, account) in self.current.iter().enumerate() {
            let (key, stored) = &mut self.stored[index];
            if account.state != *stored {
                store.save_account(key, &account.state)?;
                self.histories[index].update(store, account, now)?;
                stored.clone_from(&account.state);
            }
        }
        Ok(())
    }

    /// The fleets that hold a slot, a place in line or a probe.
    pub(super) fn holders(&self) -> impl Iterator<Item = HolderId> {
        self.iter().flat_map(Account::owners).map(HolderId::of_owner)
    }

    pub(super) fn release(&mut self, holder: HolderId, now: Timestamp) {
        self.iter_mut().for_each(|account| account.release(holder.as_owner(), now));
    }

    pub(super) fn take_slot(&mut self, offer: &Offer, holder: HolderId, now: Timestamp) -> Slot {
        self.claims_made += 1;
        let serial = self.claims_made;
        let model = offer.model.clone();
        let claim = Claim { serial, owner: holder.as_owner(), model, since: now };
        self[offer.account].start(claim.clone());
        Slot { account: offer.account, claim }
    }

    /// A missing program is held at once, so that `route` shows it and no job is sent to find out.
    pub(super) fn login_checked(
        &mut self,
        index: usize,
        failure: Option<&Failure>,
        now: Timestamp,
    ) {
        match failure {
            None => self[index].mended(),
            Some(missing) if missing.kind == FailureKind::NotInstalled => {
                let claim = Claim { serial: 0, owner: 0, model: String::new(), since: now };
                self[index].finish(&claim, Ending { failure, ..Ending::default() }, now);
            }
            Some(_) => {}
        }
    }
}

impl Engine {
    pub(super) fn view(&self) -> View {
        View { accounts: self.accounts.to_vec(), now: self.now }
    }

    pub(super) fn probe_each(&mut self, accounts: &[usize], when: Probe) -> View {
        for &account in accounts {
            self.probe(account, when);
        }
        self.view()
    }

    /// Asks for an account's quota. If that is not due yet and can wait, returns when it will be.
    pub(super) fn probe(&mut self, account: usize, when: Probe) -> Option<Timestamp> {
        let due = self.accounts[account].probe_due(self.now)?;
        if due > self.now && when == Probe::WhenDue {
            return Some(due);
        }
        self.accounts[account].begin_probe(self.presence.id().as_owner(), self.now);
        let setup = self.setup.clone();
        let mailbox = self.mailbox.clone();
        let asked_at = self.now;
        self.outbox.spawn(async move {
            let started = Instant::now();
            let reading = setup.read_quota(account, when == Probe::ForPerson).await;
            telemetry::probed(&setup.accounts[account], &reading, started.elapsed());
            mailbox.send(Command::Probed { account, asked_at, reading: Box::new(reading) });
        });
        None
    }

    pub(super) fn end_probe(&mut self, account: usize, reading: Result<Quota, Failure>) {
        let asked_vendor = self.setup.accounts[account].quota_command.is_none();
        if asked_vendor && let Err(failure) = &reading {
            self.accounts.login_checked(account, Some(failure), self.now);
        }
        self.accounts[account].end_probe(reading, self.now);
        self.stop_overruns(account);
    }

    /// Takes a reading that running work has produced.
    pub(super) fn take_reading(&mut self, account: usize, quota: Quota) {
        telemetry::read(&self.setup.accounts[account].name, &quota);
        self.accounts[account].read(quota, self.now);
        self.stop_overruns(account);
    }

    /// Stops the jobs on an account that have begun to cost money, so that they move.
    fn stop_overruns(&mut self, account: usize) {
        for attempt in self.attempts.values_mut().filter(|it| it.slot.account == account) {
            if let Some(failure) = self.accounts[account].overrun(&attempt.slot.claim, self.now) {
                attempt.interrupt(failure, self.now);
            }
        }
    }
}
