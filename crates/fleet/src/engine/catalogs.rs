//! Accounts' model catalogs: kept in the store for a while, and fetched by one process at a time.

use std::{sync::Arc, time::Duration};

use fleet_core::{Catalog, time::after};
use jiff::Timestamp;

use super::{Command, Engine, Refetch};
use crate::{
    Result,
    ids::HolderId,
    setup::Setup,
    store::CatalogRow,
    submit::offers::{Needs, Offers},
};

const LIFE: Duration = Duration::from_hours(6);
/// A guess is kept only so that a CLI that cannot list its models is not asked for every job.
const GUESS_LIFE: Duration = Duration::from_mins(1);

pub(super) struct Catalogs {
    /// Each account's catalog, once it has been needed.
    pub(super) known: Vec<Option<Arc<Catalog>>>,
    freshness: Vec<Freshness>,
}

#[derive(Clone, Copy, Default)]
struct Freshness {
    good_until: Option<Timestamp>,
    /// The fleet that is fetching a new one.
    fetcher: Option<HolderId>,
}

impl Catalogs {
    pub(super) fn new(setup: &Setup) -> Self {
        let freshness = vec![Freshness::default(); setup.accounts.len()];
        Self { known: setup.listed_catalogs(), freshness }
    }

    pub(super) fn fetchers(&self) -> impl Iterator<Item = HolderId> {
        self.freshness.iter().filter_map(|freshness| freshness.fetcher)
    }

    pub(super) fn forget(&mut self, holder: HolderId) {
        for freshness in self.freshness.iter_mut().filter(|it| it.fetcher == Some(holder)) {
            *freshness = Freshness::default();
        }
    }
}

impl Engine {
    pub(super) fn fetch_catalogs(
        &mut self,
        mut accounts: Vec<usize>,
        when: Refetch,
    ) -> Result<Vec<usize>> {
        for &account in &accounts {
            self.load_catalog(account, when)?;
        }
        accounts.retain(|&account| self.catalogs.freshness[account].fetcher.is_some());
        Ok(accounts)
    }

    /// The accounts that can serve `needs`, once the catalogs which decide that are known.
    pub(super) fn offers(&mut self, needs: &Needs) -> Result<Option<Offers>> {
        for account in Vec::from_iter(self.wanted_catalogs(needs)) {
            self.load_catalog(account, Refetch::WhenOld)?;
        }
        Ok((!self.lacks_catalog(needs)).then(|| needs.offers(&self.setup, &self.catalogs.known)))
    }

    pub(super) fn lacks_catalog(&self, needs: &Needs) -> bool {
        self.wanted_catalogs(needs).any(|account| self.catalogs.known[account].is_none())
    }

    fn wanted_catalogs(&self, needs: &Needs) -> impl Iterator<Item = usize> {
        needs.accounts.iter().map(|(account, _)| *account).filter(|&account| {
            needs.wants_catalog(&self.setup.accounts[account], &self.accounts[account], self.now)
        })
    }

    /// Loads an account's catalog from the store, and has it fetched if need be.
    fn load_catalog(&mut self, account: usize, when: Refetch) -> Result<()> {
        let Freshness { good_until, fetcher } = self.catalogs.freshness[account];
        let is_fresh = good_until > Some(self.now) && fetcher.is_none();
        let is_configured = self.setup.accounts[account].catalog.is_some();
        if is_configured || is_fresh && when == Refetch::WhenOld {
            return Ok(());
        }
        let key = self.setup.accounts[account].key();
        let mut row = self.store.catalog(&key)?;
        let is_guess = row.catalog.as_ref().is_some_and(|catalog| catalog.fallback.is_some());
        let life = if is_guess { GUESS_LIFE } else { LIFE };
        let good_until = row.fetched_at.filter(|at| *at <= self.now).map(|at| after(at, life));
        let is_forced = when == Refetch::Now || when == Refetch::WhenOldOrGuessed && is_guess;

        row.fetcher = row.fetcher.filter(|&holder| self.presence.others.is_alive(holder));
        if row.fetcher.is_none() && (is_forced || good_until <= Some(self.now)) {
            row.fetcher = Some(self.presence.id());
            self.store.save_catalog(&key, &row)?;
            self.fetch_catalog(account);
        }
        self.catalogs.freshness[account] = Freshness { good_until, fetcher: row.fetcher };
        // An old list serves while a new one is fetched, but an old guess does not.
        let is_usable = !is_guess || row.fetcher.is_none();
        self.catalogs.known[account] = if is_usable { row.catalog.map(Arc::new) } else { None };
        Ok(())
    }

    /// Lets other fleets fetch the catalogs that this one is fetching.
    pub(super) fn leave_fetches(&mut self) -> Result<()> {
        self.catalogs.forget(self.presence.id());
        self.store.release_fetches(self.presence.id())
    }

    fn fetch_catalog(&mut self, account: usize) {
        let setup = self.setup.clone();
        let mailbox = self.mailbox.clone();
        self.outbox.spawn(async move {
            let catalog = match setup.ask(account, setup.accounts[account].adapter.models()).await {
                Ok(catalog) => catalog,
                Err(failure) => Catalog { models: Vec::new(), fallback: Some(failure.message) },
            };
            mailbox.send(Command::CatalogFetched { account, catalog });
        });
    }

    pub(super) fn keep_catalog(&mut self, account: usize, fetched: Catalog) -> Result<()> {
        let key = self.setup.accounts[account].key();
        let (fetched_at, catalog) = match self.store.catalog(&key)?.catalog {
            // A real list stays, dated so that it is asked for again as soon as a guess would be.
            Some(old) if old.fallback.is_none() && fetched.fallback.is_some() => {
                (self.now.checked_sub(LIFE - GUESS_LIFE).ok(), old)
            }
            _ => (Some(self.now), fetched),
        };
        let row = CatalogRow { fetcher: None, fetched_at, catalog: Some(catalog) };
        self.store.save_catalog(&key, &row)?;
        self.load_catalog(account, Refetch::WhenOld)
    }
}
