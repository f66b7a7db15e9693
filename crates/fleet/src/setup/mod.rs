//! A fleet's accounts and settings, which stay the same while it runs.

mod account;
mod caches;
mod codexbar;
mod confinement;
mod credentials;
mod no_vendor;
mod price;
mod probe;
pub(crate) mod simulate;
pub(crate) mod values;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use account::Account;
pub(crate) use confinement::{Confinement, Place, remove_unused, share_downloads};
pub(crate) use credentials::SetupCredentials;
use fleet_core::{Catalog, Failure, FailureKind, Hint, Options, adapter::McpServer, text};
use fleet_process::{
    Host, Platform,
    awake::{Awake, Keeper},
};
pub use price::Price;
pub(crate) use price::Spent;

/// The store's folder, under the state folder.
pub(crate) const STORE_FOLDER: &str = "store";

/// What goes before a name to mean that account alone, and not a vendor of the same name.
pub(crate) const ONE_ACCOUNT: &str = "account:";

/// The name that means `account` and no other, wherever accounts or vendors are named.
pub fn exact_name(account: &str) -> String {
    let prefix = if fleet_vendors::VENDOR_NAMES.contains(&account) { ONE_ACCOUNT } else { "" };
    format!("{prefix}{account}")
}

/// Where the config is: `$FLEET_CONFIG`, else `fleet/config.toml` in the user's config folder.
pub fn config_path(host: &Host) -> PathBuf {
    let folder = match host.platform {
        Platform::Windows => host.var("APPDATA"),
        _ => host.var("XDG_CONFIG_HOME"),
    };
    let folder = folder.map_or_else(|| host.home.join(".config"), PathBuf::from);
    host.var("FLEET_CONFIG")
        .map_or_else(|| folder.join("fleet/config.toml"), |path| host.expand(path))
}

/// Everything about a fleet that stays the same while it runs.
#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) host: Host,
    pub(crate) accounts: Vec<Account>,
    pub(crate) defaults: Options,
    pub(crate) wait: Option<Duration>,
    pub(crate) retries: u32,
    pub(crate) by: Option<fleet_core::batch::By>,
    /// For each alias, the model that it means for an account or a vendor.
    pub(crate) aliases: BTreeMap<String, BTreeMap<String, String>>,
    pub(crate) prices: BTreeMap<String, Price>,
    pub(crate) mcp: BTreeMap<String, McpServer>,
    pub(crate) patterns: BTreeMap<FailureKind, Vec<String>>,
    /// The variables that hold accounts' keys.
    pub(crate) withheld: Vec<String>,
    /// The folders that confined commands may change, besides their own.
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) setup_credentials: SetupCredentials,
    /// Whether work keeps the machine awake, if the program or the user has said.
    pub(crate) keep_awake: Option<bool>,
    pub(crate) keeper: Keeper,
    /// The front end's words for a hint.
    pub(crate) advice: Option<fn(&Hint) -> String>,
    pub(crate) simulation: Option<simulate::Simulation>,
    /// Found when they are first needed.
    pub(crate) secrets: OnceLock<Vec<String>>,
    pub(crate) credential_paths: OnceLock<Vec<PathBuf>>,
}

impl Setup {
    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.accounts.iter().position(|account| account.name == name)
    }

    /// Whether this is a simulation, and `path` is in its folder.
    pub(crate) fn is_in_simulation(&self, path: &std::path::Path) -> bool {
        self.simulation.as_ref().is_some_and(|simulation| path.starts_with(&simulation.folder))
    }

    /// Keeps the machine awake while the result lives, unless that is turned off.
    pub(crate) fn stay_awake(&self) -> Option<Awake> {
        let is_wanted = self.keep_awake == Some(true) && self.simulation.is_none();
        is_wanted.then(|| self.keeper.claim(&self.host))
    }

    /// `message`, followed by `hint` in the caller's words.
    pub(crate) fn advised(&self, message: &str, hint: &Hint) -> String {
        text::sentences(message, &self.advice.unwrap_or(Hint::to_string)(hint))
    }

    /// Words a failure's hint as it leaves for the caller. The store keeps the hint alone, since
    /// another front end may read it.
    pub(crate) fn advise(&self, failure: Option<&mut Failure>) {
        if let Some(Failure { message, hint: Some(hint), .. }) = failure {
            *message = self.advised(message, hint);
        }
    }

    /// The accounts that the user set up, as opposed to vendors' default logins.
    pub(crate) fn configured(&self) -> Vec<usize> {
        (0..self.accounts.len()).filter(|&index| !self.accounts[index].limits.implicit).collect()
    }

    /// Each account's catalog, where the config lists its models.
    pub(crate) fn listed_catalogs(&self) -> Vec<Option<Arc<Catalog>>> {
        self.accounts.iter().map(|account| account.catalog.clone().map(Arc::new)).collect()
    }

    /// The model that `name` means on `account`, through any alias.
    pub(crate) fn model_on<'a>(
        &'a self,
        account: &Account,
        name: &'a str,
    ) -> Result<&'a str, String> {
        let Some(alias) = self.aliases.get(name) else { return Ok(name) };
        let target = alias.get(&account.name).or_else(|| alias.get(account.vendor()));
        target.map(String::as_str).ok_or_else(|| format!("[models.{name}] has no entry for it"))
    }

    /// The price of `model` on `account`. A name that stands for a choice of models has none.
    pub(crate) fn price(&self, account: &Account, model: &str) -> Option<&Price> {
        if account.capabilities.routing_models.contains(&model) {
            return None;
        }
        self.prices.get(model)
    }
}
