//! Puts a [`Fleet`] together.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use fleet_core::{Catalog, FailureKind, Options, adapter::McpServer};
use fleet_vendors::Host;

use crate::{Account, Fleet, Price, Request, Result, config, error::refuse, spec::values};

/// Everything about a fleet that stays the same while it runs.
#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) host: Host,
    pub(crate) accounts: Vec<Account>,
    pub(crate) defaults: Options,
    pub(crate) wait: Option<Duration>,
    pub(crate) retries: u32,
    /// For each alias, the model that it means for an account or a vendor.
    pub(crate) aliases: BTreeMap<String, BTreeMap<String, String>>,
    pub(crate) prices: BTreeMap<String, Price>,
    pub(crate) mcp: BTreeMap<String, McpServer>,
    pub(crate) patterns: BTreeMap<FailureKind, Vec<String>>,
    /// The variables that hold accounts' keys.
    pub(crate) withheld: Vec<String>,
    /// The throw-away state of a simulation.
    pub(crate) simulation: Option<tempfile::TempDir>,
    /// Found when they are first needed.
    pub(crate) secrets: OnceLock<Vec<String>>,
    pub(crate) credential_paths: OnceLock<Vec<PathBuf>>,
}

impl Setup {
    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.accounts.iter().position(|account| account.name == name)
    }

    /// The accounts that the user set up, as opposed to vendors' default logins.
    pub(crate) fn configured(&self) -> Vec<usize> {
        (0..self.accounts.len()).filter(|&index| !self.accounts[index].limits.implicit).collect()
    }

    /// Each account's catalog, where the config lists its models.
    pub(crate) fn listed_catalogs(&self) -> Vec<Option<Arc<Catalog>>> {
        self.accounts.iter().map(|account| account.catalog.clone().map(Arc::new)).collect()
    }

    /// The price of `model` on `account`. A name that stands for a choice of models has none.
    pub(crate) fn price(&self, account: &Account, model: &str) -> Option<&Price> {
        self.prices.get(model).filter(|_| !account.capabilities.routing_models.contains(&model))
    }
}

/// Builds a [`Fleet`] from adapters, from the user's config, or from both.
pub struct Builder {
    pub(crate) setup: Setup,
}

impl Default for Builder {
    fn default() -> Self {
        Self { setup: Setup { retries: Request::DEFAULT_RETRIES, ..Setup::default() } }
    }
}

impl Builder {
    /// Replaces the environment, clock and state folder. Call it before [`config`](Self::config).
    pub fn host(mut self, host: Host) -> Self {
        self.setup.host = host;
        self
    }

    /// Keeps jobs and readings in `folder`, apart from the user's other fleet processes. Call it
    /// before [`config`](Self::config).
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.setup.host.state_dir = folder.into();
        self
    }

    /// Adds what the user's config file says. With none, a job can still name a vendor.
    pub fn config(self) -> Result<Self> {
        config::apply(self)
    }

    /// Adds an account. Earlier ones win ties.
    pub fn account(mut self, name: impl Into<String>, account: impl Into<Account>) -> Self {
        let account = Account { name: name.into(), ..account.into() };
        self.setup.accounts.retain(|other| !(other.limits.implicit && other.name == account.name));
        self.setup.accounts.push(account);
        self
    }

    /// Sets the options of jobs that do not set them.
    pub fn defaults(mut self, options: Options) -> Self {
        self.setup.defaults = options.or(&self.setup.defaults);
        self
    }

    /// Gives a model a price, for estimates and dollar budgets.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.setup.prices.insert(model.into(), price);
        self
    }

    /// Defines an MCP server that jobs can ask for by name.
    pub fn mcp_server(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.setup.mcp.insert(name.into(), server);
        self
    }

    /// Swaps every account for a made-up one, and the state for a folder that is thrown away.
    pub fn simulate(self) -> Result<Self> {
        crate::simulate::apply(self)
    }

    /// Opens the store.
    pub fn build(self) -> Result<Fleet> {
        for (index, account) in self.setup.accounts.iter().enumerate() {
            if self.setup.index_of(&account.name) != Some(index) {
                refuse!("two accounts are named `{}`", account.name);
            }
            values::check_ceiling(Some(account.limits.ceiling))?;
            values::check_word("model", account.model.as_deref())?;
        }
        Fleet::open(self.setup)
    }
}
