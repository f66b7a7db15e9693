//! Accounts' model catalogs: kept in the store for a while, and fetched by one process at a time.

use std::{sync::Arc, time::Duration};

use fleet_core::{Catalog, Failure, time::after};
use jiff::Timestamp;

use super::Board;
use crate::{
    Result,
    builder::Setup,
    offers::{Needs, Offers},
    store::CatalogRow,
};

const LIFE: Duration = Duration::from_hours(6);
/// A guess is kept only so that a CLI that cannot list its models is not asked for every job.
const FALLBACK_LIFE: Duration = Duration::from_mins(1);

pub(crate) struct Catalogs {
    /// Each account's catalog, once it has been needed.
    pub(crate) known: Vec<Option<Arc<Catalog>>>,
    /// For each account: until when `known` is good, and which fleet is fetching a new one.
    freshness: Vec<(Timestamp, Option<i64>)>,
}

impl Catalogs {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            known: setup.listed_catalogs(),
            freshness: vec![(Timestamp::MIN, None); setup.accounts.len()],
        }
    }

    pub(super) fn fetchers(&self) -> impl Iterator<Item = i64> {
        self.freshness.iter().filter_map(|(_, fetcher)| *fetcher)
    }

    pub(super) fn forget(&mut self, holder: i64) {
        let fetching = self.freshness.iter_mut().filter(|(_, fetcher)| *fetcher == Some(holder));
        fetching.for_each(|freshness| *freshness = (Timestamp::MIN, None));
    }

    pub(crate) fn is_guess(&self, index: usize) -> bool {
        self.known[index].as_ref().is_some_and(|catalog| catalog.fallback.is_some())
    }

    pub(crate) fn is_fetching(&self, index: usize) -> bool {
        self.freshness[index].1.is_some()
    }
}

impl Board {
    /// Loads an account's catalog, and has it fetched if it is missing or old, or if `forced`.
    pub(crate) fn want_catalog(&mut self, index: usize, forced: bool) -> Result<()> {
        let account = &self.setup.accounts[index];
        let (good_until, fetcher) = self.catalogs.freshness[index];
        if account.catalog.is_some() || good_until > self.now && fetcher.is_none() && !forced {
            return Ok(());
        }
        let key = account.key();
        let mut row = self.store.catalog(&key)?;
        let is_guess = row.catalog.as_ref().is_some_and(|catalog| catalog.fallback.is_some());
        let fetched_at = row.fetched_at.filter(|at| *at <= self.now);
        let good_until = fetched_at
            .map_or(Timestamp::MIN, |at| after(at, if is_guess { FALLBACK_LIFE } else { LIFE }));
        if !row.fetcher.is_some_and(|holder| self.holders.is_alive(holder)) {
            row.fetcher = (forced || good_until <= self.now).then(|| self.holder());
            if row.fetcher.is_some() {
                self.store.save_catalog(&key, &row)?;
                self.fetch_catalog(index);
            }
        }
        self.catalogs.freshness[index] = (good_until, row.fetcher);
        // An old list serves while a new one is fetched, but an old guess does not.
        self.catalogs.known[index] =
            row.catalog.filter(|_| !is_guess || row.fetcher.is_none()).map(Arc::new);
        Ok(())
    }

    fn fetch_catalog(&mut self, index: usize) {
        let (setup, mailbox) = (self.setup.clone(), self.mailbox.clone());
        self.spawn(async move {
            let account = &setup.accounts[index];
            let unread =
                |failure: Failure| Catalog { models: Vec::new(), fallback: Some(failure.message) };
            let fetched = setup.ask(index, account.adapter.models()).await.unwrap_or_else(unread);
            mailbox.post(move |dispatcher| dispatcher.board.keep_catalog(index, fetched));
        });
    }

    fn keep_catalog(&mut self, index: usize, fetched: Catalog) -> Result<()> {
        let key = self.setup.accounts[index].key();
        let real = self.store.catalog(&key)?.catalog.filter(|old| old.fallback.is_none());
        let (fetched_at, catalog) = match real.filter(|_| fetched.fallback.is_some()) {
            // The real list stays, dated so that it is asked for again as soon as a guess would be.
            Some(real) => (self.now.checked_sub(LIFE - FALLBACK_LIFE).ok(), real),
            None => (Some(self.now), fetched),
        };
        self.store.save_catalog(
            &key,
            &CatalogRow { fetcher: None, fetched_at, catalog: Some(catalog) },
        )?;
        self.want_catalog(index, false)
    }

    fn wanted_catalogs(&self, needs: &Needs) -> impl Iterator<Item = usize> {
        let indices = needs.accounts.iter().map(|(index, _)| *index);
        indices.filter(|&index| {
            needs.wants_catalog(&self.setup.accounts[index], &self.accounts[index], self.now)
        })
    }

    pub(super) fn lacks_catalog(&self, needs: &Needs) -> bool {
        self.wanted_catalogs(needs).any(|index| self.catalogs.known[index].is_none())
    }

    /// The accounts that can serve `needs`, once the catalogs which decide that are known.
    pub(crate) fn offers(&mut self, needs: &Needs) -> Result<Option<Offers>> {
        for index in Vec::from_iter(self.wanted_catalogs(needs)) {
            self.want_catalog(index, false)?;
        }
        Ok((!self.lacks_catalog(needs)).then(|| needs.offers(&self.setup, &self.catalogs.known)))
    }
}
