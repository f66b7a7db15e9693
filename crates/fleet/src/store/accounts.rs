//! What is known about each account: the scheduler's state, and the catalog.

use std::collections::HashMap;

use fleet_core::{Catalog, schedule::State};
use jiff::Timestamp;
use rusqlite::params;

use super::{Json, Store, json, time};
use crate::{Result, ids::HolderId};

#[derive(Default)]
pub(crate) struct CatalogRow {
    /// The holder that is fetching it now.
    pub(crate) fetcher: Option<HolderId>,
    pub(crate) fetched_at: Option<Timestamp>,
    pub(crate) catalog: Option<Catalog>,
}

impl Store {
    pub(crate) fn account_states(&self) -> Result<HashMap<String, State>> {
        self.rows("SELECT key, state FROM accounts", [], |row| {
            Ok((row.get("key")?, json(row, "state")?.unwrap_or_default()))
        })
    }

    pub(crate) fn save_account(&self, key: &str, state: &State) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?)", params![key, Json(state)])
            .map(drop)
    }

    pub(crate) fn catalog(&self, account: &str) -> Result<CatalogRow> {
        let row = self.row("SELECT * FROM catalogs WHERE account = ?", [account], |row| {
            let fetched_at = time(row, "fetched_at")?;
            let catalog = json(row, "catalog")?;
            Ok(CatalogRow { fetcher: row.get("fetcher")?, fetched_at, catalog })
        });
        Ok(row?.unwrap_or_default())
    }

    pub(crate) fn release_fetches(&self, holder: HolderId) -> Result<()> {
        self.execute("UPDATE catalogs SET fetcher = NULL WHERE fetcher = ?", [holder]).map(drop)
    }

    pub(crate) fn save_catalog(&self, account: &str, row: &CatalogRow) -> Result<()> {
        let fetched_at = row.fetched_at.map(Timestamp::as_millisecond);
        let values = params![account, row.fetcher, fetched_at, row.catalog.as_ref().map(Json)];
        self.execute("INSERT OR REPLACE INTO catalogs VALUES (?, ?, ?, ?)", values).map(drop)
    }
}
