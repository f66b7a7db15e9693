//! The state that all fleet processes share, as this one sees it during a tick.

use std::{
    cell::OnceCell,
    collections::BTreeSet,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use fleet_core::{
    Failure, FailureKind, Quota,
    schedule::{self, Claim, Demand, Ending, Obstacle},
};
use fleet_vendors::process::Owner;
use futures_util::future::BoxFuture;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use tokio::{runtime::Handle, task::JoinSet};

use super::{Mailbox, Outlet, Signal, catalogs::Catalogs, outlet::Publisher};
use crate::{
    Result,
    builder::Setup,
    store::{Holder, Holders, Lock, Store},
};

/// How often to check that the other fleets which hold something are still alive.
const ROLL_CALL: Duration = Duration::from_millis(500);

/// When to ask for an account's quota.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probe {
    WhenDue,
    /// A job cannot start without the answer.
    ForJob,
    /// A person has asked for it.
    ForPerson,
}

pub(crate) struct Board {
    pub(crate) setup: Arc<Setup>,
    pub(crate) store: Store,
    pub(crate) holders: Holders,
    pub(crate) accounts: Vec<schedule::Account>,
    pub(crate) catalogs: Catalogs,
    /// The time of this tick.
    pub(crate) now: Timestamp,
    pub(crate) may_have_stops: bool,
    pub(super) mailbox: Mailbox,
    pub(super) publisher: Publisher,
    pub(super) runtime: Option<Handle>,
    holder: Option<Holder>,
    /// Leases wait in line as another fleet would, and so take turns with this one's jobs too.
    lease_holder: Option<Holder>,
    /// Each account's key in the store, and its state as stored there.
    stored: Vec<(String, schedule::State)>,
    locks: Vec<Lock>,
    ancestors: Vec<Owner>,
    /// Found when it is first needed, since that walks the system's whole database of zones.
    zone: OnceCell<TimeZone>,
    claims_made: u64,
    version: Option<i64>,
    roll_called: Instant,
    /// What to start and to tell once this tick is committed.
    to_spawn: Vec<BoxFuture<'static, ()>>,
    to_publish: Vec<(Outlet, Signal)>,
    tasks: JoinSet<()>,
}

impl Board {
    pub(super) fn open(setup: Arc<Setup>, mailbox: Mailbox) -> Result<Self> {
        let (host, accounts) = (&setup.host, setup.accounts.iter());
        let store = Store::open(host)?;
        Ok(Self {
            holders: Holders::open(host)?,
            accounts: accounts
                .clone()
                .map(|account| schedule::Account::new(account.limits_on(host)))
                .collect(),
            catalogs: Catalogs::new(&setup),
            now: host.now(),
            may_have_stops: false,
            mailbox,
            publisher: Publisher::new(store.durability()),
            runtime: None,
            holder: None,
            lease_holder: None,
            stored: accounts.map(|account| (account.key(), schedule::State::default())).collect(),
            locks: Vec::new(),
            ancestors: Owner::ancestors(host),
            zone: OnceCell::new(),
            claims_made: 0,
            version: None,
            roll_called: Instant::now(),
            to_spawn: Vec::new(),
            to_publish: Vec::new(),
            tasks: JoinSet::new(),
            store,
            setup,
        })
    }

    /// This fleet's id among those that share the store.
    pub(crate) fn holder(&self) -> i64 {
        self.holder.as_ref().map_or(0, |holder| holder.id)
    }

    /// The id under which this fleet's leases wait for a slot.
    pub(crate) fn lease_waiter(&mut self) -> Result<u64> {
        let holder = match &mut self.lease_holder {
            Some(holder) => holder,
            none => none.insert(self.holders.join()?),
        };
        Ok(holder.id.cast_unsigned())
    }

    pub(crate) fn local_time(&self) -> ZonedDateTime {
        self.now.to_zoned_datetime(self.zone.get_or_init(|| self.setup.host.zone(None)).clone())
    }

    /// The other fleets that hold a slot, a probe or a lock.
    fn company(&self) -> impl Iterator<Item = i64> {
        let owners = self.accounts.iter().flat_map(schedule::Account::owners).map(u64::cast_signed);
        let holders =
            owners.chain(self.locks.iter().map(|lock| lock.holder)).chain(self.catalogs.fetchers());
        holders.filter(|&holder| holder != self.holder())
    }

    pub(super) fn has_company(&self) -> bool {
        self.company().next().is_some()
    }

    /// Whether another process has changed something, or may have died.
    pub(super) fn is_stale(&self) -> bool {
        self.store.version().ok() != self.version
            || self.has_company() && self.roll_called.elapsed() > ROLL_CALL
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        if self.holder.is_none() {
            self.holder = Some(self.holders.join()?);
        }
        self.store.begin()?;
        self.now = self.setup.host.now();
        let version = Some(self.store.version()?);
        let first = self.version.is_none();
        if std::mem::replace(&mut self.version, version) != version {
            let mut states = self.store.account_states()?;
            for (account, (key, stored)) in self.accounts.iter_mut().zip(&mut self.stored) {
                account.state = states.remove(key).unwrap_or_default();
                stored.clone_from(&account.state);
            }
            self.locks = self.store.locks()?;
            self.may_have_stops = !first;
        }
        if first || self.roll_called.elapsed() > ROLL_CALL {
            self.release_the_dead()?;
        }
        Ok(())
    }

    fn release_the_dead(&mut self) -> Result<()> {
        self.roll_called = Instant::now();
        let mut dead = BTreeSet::from_iter(self.company());
        dead.retain(|&holder| !self.holders.is_alive(holder));
        for holder in dead {
            tracing::info!(holder, "releasing what a dead fleet held");
            self.accounts
                .iter_mut()
                .for_each(|account| account.release(holder.cast_unsigned(), self.now));
            self.locks.retain(|lock| lock.holder != holder);
            self.catalogs.forget(holder);
            self.store.release_holder(holder, self.now)?;
        }
        Ok(())
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        for (account, (key, stored)) in self.accounts.iter().zip(&mut self.stored) {
            if account.state != *stored {
                self.store.save_account(key, &account.state)?;
                stored.clone_from(&account.state);
            }
        }
        self.store.commit()?;
        // Told first, so that a job's own events come after its `started`.
        for (outlet, signal) in self.to_publish.drain(..) {
            self.publisher.send(&outlet, signal);
        }
        while self.tasks.try_join_next().is_some() {}
        if let Some(runtime) = &self.runtime {
            self.to_spawn.drain(..).for_each(|task| drop(self.tasks.spawn_on(task, runtime)));
        }
        Ok(())
    }

    /// Starts afresh after a failed tick, as a new fleet. The old one's claims are then freed just
    /// as a dead process's are.
    pub(super) fn recover(&mut self) {
        self.store.roll_back();
        self.to_publish.clear();
        self.catalogs = Catalogs::new(&self.setup);
        (self.holder, self.version) = (None, None);
    }

    pub(super) fn abort_tasks(&mut self) {
        self.to_spawn.clear();
        self.tasks.abort_all();
    }

    pub(super) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.to_spawn.push(Box::pin(task));
    }

    pub(super) fn publish(&mut self, outlet: &Outlet, signal: Signal) {
        self.to_publish.push((outlet.clone(), signal));
    }

    /// Whether `holder` runs a job that this process is inside of, and so waits for it.
    fn is_ancestor(&self, holder: i64) -> bool {
        self.ancestors.contains(&Holders::owner(holder))
    }

    /// Decides, as the scheduler would for a job of this process, and asks for the readings that
    /// the job is to wait for.
    pub(crate) fn decide(&mut self, demand: &mut Demand) -> schedule::Decision {
        if !self.ancestors.is_empty() {
            demand.inside =
                self.company().filter(|&h| self.is_ancestor(h)).map(i64::cast_unsigned).collect();
        }
        let decision = schedule::decide(&self.accounts, demand, self.now);
        for (offer, verdict) in demand.offers.iter().zip(&decision.verdicts) {
            if matches!(verdict, Err(Obstacle::Unread { asked_at: None })) {
                self.probe(offer.account, Probe::ForJob);
            }
        }
        decision
    }

    /// Takes a slot.
    pub(crate) fn claim(&mut self, offer: &schedule::Offer) -> Claim {
        self.claims_made += 1;
        let owner = self.holder().cast_unsigned();
        let claim =
            Claim { serial: self.claims_made, owner, model: offer.model.clone(), since: self.now };
        self.accounts[offer.account].start(claim.clone());
        claim
    }

    /// Asks for an account's quota. If that is not due yet and can wait, returns when it will be.
    pub(crate) fn probe(&mut self, index: usize, when: Probe) -> Option<Timestamp> {
        let due = self.accounts[index].probe_due(self.now)?;
        if due > self.now && when == Probe::WhenDue {
            return Some(due);
        }
        let owner = self.holder().cast_unsigned();
        self.accounts[index].begin_probe(owner, self.now);
        let (setup, mailbox) = (self.setup.clone(), self.mailbox.clone());
        self.spawn(async move {
            let (account, started) = (&setup.accounts[index], Instant::now());
            let reading = setup.read_quota(index, when == Probe::ForPerson).await;
            crate::telemetry::probed(account, &reading, started.elapsed());
            mailbox.post(move |dispatcher| {
                dispatcher.board.end_probe(index, reading);
                dispatcher.stop_overruns(index);
                Ok(())
            });
        });
        None
    }

    fn end_probe(&mut self, index: usize, reading: Result<Quota, Failure>) {
        let by_vendor = self.setup.accounts[index].quota_command.is_none();
        if let Some(failure) = reading.as_ref().err().filter(|_| by_vendor) {
            self.hold_if_missing(index, failure);
        }
        self.accounts[index].end_probe(reading, self.now);
    }

    /// A missing program is held at once, so that `route` shows it and no job is sent to find out.
    pub(crate) fn hold_if_missing(&mut self, index: usize, failure: &Failure) {
        if failure.kind == FailureKind::NotInstalled {
            let claim = Claim { serial: 0, owner: 0, model: String::new(), since: self.now };
            let ending = Ending { failure: Some(failure), ..Ending::default() };
            self.accounts[index].finish(&claim, ending, self.now);
        }
    }

    /// Whether a job other than `job` holds the lock `name`, or one on a folder above or below it.
    pub(crate) fn is_locked(&self, name: &str, job: i64) -> bool {
        let overlaps =
            |held: &str| Path::new(held).starts_with(name) || Path::new(name).starts_with(held);
        let rival = |lock: &&Lock| {
            (lock.job, lock.holder) != (job, self.holder()) && !self.is_ancestor(lock.holder)
        };
        self.locks.iter().filter(rival).any(|lock| overlaps(&lock.name))
    }

    pub(crate) fn lock(&mut self, name: &str, job: i64) -> Result<()> {
        let lock = Lock { name: name.to_owned(), job, holder: self.holder() };
        if !self.locks.contains(&lock) {
            self.store.insert_lock(&lock)?;
            self.locks.push(lock);
        }
        Ok(())
    }

    pub(crate) fn unlock(&mut self, job: i64) -> Result<()> {
        let holder = self.holder();
        if self.locks.extract_if(.., |lock| (lock.job, lock.holder) == (job, holder)).count() > 0 {
            self.store.delete_locks(job, holder)?;
        }
        Ok(())
    }
}
