//! Puts a [`Fleet`] together.

use std::{fmt, path::PathBuf, time::Duration};

use fleet_core::{Hint, Options, adapter::McpServer};
use fleet_process::Host;

use super::{Fleet, Pruned, Request, Tidier, prune};
use crate::{
    Error, Result, config,
    error::refuse,
    setup::{Account, Price, Setup, simulate, values},
};

/// Builds a [`Fleet`] from adapters, from the user's config, or from both.
pub struct Builder {
    pub(crate) setup: Setup,
    history: Option<Duration>,
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("accounts", &self.setup.accounts)
            .field("host", &self.setup.host)
            .finish_non_exhaustive()
    }
}

impl Default for Builder {
    fn default() -> Self {
        let setup = Setup { retries: Request::DEFAULT_RETRIES, ..Setup::default() };
        Self { setup, history: None }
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
    pub fn config(mut self) -> Result<Self> {
        config::apply(&mut self.setup).map_err(Error::in_config)?;
        Ok(self)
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

    /// Lets confined commands change `folder` too.
    pub fn writable(mut self, folder: impl Into<PathBuf>) -> Self {
        self.setup.writable.push(folder.into());
        self
    }

    /// Lets the option `setup` have the variable `name`, such as a private registry's token.
    pub fn setup_env(mut self, name: impl Into<String>) -> Self {
        self.setup.setup_credentials.env.push(name.into());
        self
    }

    /// Lets the option `setup` read a credential file or folder, such as `~/.npmrc`.
    pub fn setup_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.setup.setup_credentials.files.push(path.into());
        self
    }

    /// Sets how a [`Hint`] is worded at the end of a failure's message, for a program whose users
    /// know the options by other names. [`Error::worded`](crate::Error::worded) does so for errors.
    pub fn advice(mut self, words: fn(&Hint) -> String) -> Self {
        self.setup.advice = Some(words);
        self
    }

    /// Has the fleet delete what [`Fleet::prune`] would with this `age`, whichever process ran it.
    /// By default nothing is deleted.
    ///
    /// That is done in the background as work arrives, about once an hour or once in each `age`.
    /// The space is used again, but the store's files do not shrink, and traces may stay in them.
    pub fn keep_history(mut self, age: Duration) -> Self {
        self.history = Some(age);
        self
    }

    /// Sets whether the machine is kept from sleeping while jobs run or wait. By default it is only
    /// if [`config`](Self::config) is called, and the user has not turned that off.
    pub fn keep_awake(mut self, keep: bool) -> Self {
        self.setup.keep_awake = Some(keep);
        self
    }

    /// Swaps every account for a made-up one, and the state for a folder that is thrown away.
    /// Jobs that have a checkout or a check work in a clone there, and not in their own repository.
    pub fn simulate(mut self) -> Result<Self> {
        simulate::apply(&mut self.setup, None)?;
        Ok(self)
    }

    /// As [`simulate`](Self::simulate), but the state is kept in `folder`, for a later fleet to go
    /// on with. That must be new, empty or an earlier simulation's.
    pub fn simulate_in(mut self, folder: impl Into<PathBuf>) -> Result<Self> {
        simulate::apply(&mut self.setup, Some(&folder.into()))?;
        Ok(self)
    }

    /// As [`Fleet::prune`], without opening a fleet, so that it works on a full disk too.
    pub async fn prune(&self, age: Duration) -> Result<Pruned> {
        prune::erase_finished(&self.setup.host, age).await
    }

    /// As [`Fleet::prune_unfinished`], without opening a fleet.
    pub async fn prune_unfinished(&self, age: Duration) -> Result<Pruned> {
        prune::erase_idle(&self.setup.host, age).await
    }

    /// As [`Fleet::prune_with`], without opening a fleet.
    pub async fn prune_with(&self, prune: super::Prune) -> Result<Pruned> {
        prune.carry_out(&self.setup.host).await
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
        Fleet::open(self.setup, self.history.map(Tidier::new))
    }
}
