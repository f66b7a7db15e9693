//! Signs in to a vendor, and only then adds the account to the config.

use std::{
    fmt,
    fs::{self, File, TryLockError},
    path::Path,
    process::Command,
};

use fleet_core::{Hint, adapter::Login, text};
use fleet_process::Host;
use fleet_vendors::{Profile, VENDOR_NAMES, VENDORS, Vendor};

use super::{
    account,
    file::{ConfigFile, Table},
};
use crate::{Error, Result, error::refuse, setup::Setup};

/// Where separate logins go: not beside the config, which people publish, nor in the state folder,
/// which they delete.
const LOGINS: &str = "~/.local/share/fleet/logins";

/// The account to sign in.
#[derive(Clone, Debug, Default)]
pub struct SignInRequest {
    /// Its vendor.
    pub vendor: String,
    /// Its name. That of an account in the config signs it in again.
    pub name: Option<String>,
    /// For a vendor that takes a key, the variable that holds it.
    pub api_key_env: Option<String>,
    /// For such a vendor, another of its hosts.
    pub api_url: Option<String>,
}

/// A sign-in that is under way. Dropping it leaves the config as it was.
pub struct SignIn {
    config: ConfigFile,
    vendor: &'static Vendor,
    /// The config with the account in it, and the account's place there.
    setup: Setup,
    index: usize,
    /// `None` if the config has the account already.
    table: Option<Table>,
    _lock: Option<File>,
}

/// An account whose login works.
#[derive(Clone, Debug)]
pub struct SignedIn {
    /// Its name.
    pub account: String,
    /// Whether it was added to the config.
    pub is_new: bool,
    /// Who it is, and who pays.
    pub login: Login,
    /// Whether the config has a `prefer` that does not name it or its vendor.
    pub is_left_out: bool,
    /// Whether the vendor's name meant its default login until now, and no longer does.
    pub hides_default_login: bool,
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").field("vendor", &self.vendor.name).finish_non_exhaustive()
    }
}

impl SignIn {
    /// Checks the request, and that the config can take the account.
    pub fn begin(host: &Host, request: SignInRequest) -> Result<Self> {
        let vendor = vendor_named(&request.vendor)?;
        let lock = lock_logins(host)?;
        let config = ConfigFile::read(host)?;
        let name = request.name.clone().unwrap_or_else(|| free_name(&config.setup, vendor.name));
        let is_new = config.setup.index_of(&name).is_none();
        let sets_key = request.api_key_env.is_some() || request.api_url.is_some();
        if sets_key && !(is_new && vendor.key_variable.is_some()) {
            refuse!(
                "a key's variable and host can be given only for a new account that takes a key"
            );
        }
        let table = is_new.then(|| new_table(&config, vendor, &name, request)).transpose()?;
        let setup = match &table {
            Some(table) => config.rehearse(&table.0)?,
            None => ConfigFile::read(host)?.setup,
        };
        let Some(index) = setup.index_of(&name) else {
            refuse!(Busy, "the config has just changed")
        };
        let other = setup.accounts[index].vendor();
        if other != vendor.name {
            refuse!("the account `{name}` is at {other}; choose another name");
        }
        Ok(Self { config, vendor, setup, index, table, _lock: lock })
    }

    /// Where the config is.
    pub fn config_path(&self) -> &Path {
        self.config.path()
    }

    /// What to tell the person before the login starts, if it does not end by itself.
    pub fn note(&self) -> Option<&str> {
        self.vendor.sign_in_note
    }

    /// The vendor's own login, for a person at a terminal. `None` if the account needs only its key.
    pub fn command(&self) -> Result<Option<Command>> {
        let Some(sign_in) = self.vendor.sign_in else { return Ok(None) };
        let profile = self.profile();
        if let Some(variable) = &profile.settings.api_key_env {
            refuse!("`{}` has no login: it uses the key in {variable}", profile.settings.name);
        }
        let launch = sign_in(profile).map_err(Error::Unavailable)?;
        if let Some(home) = &profile.settings.home {
            profile.private_dir(home).map_err(Error::Unavailable)?;
        }
        Ok(Some((profile.host.launcher)(&launch)))
    }

    /// Checks that the login works, and if so adds a new account to the config.
    pub async fn finish(self) -> Result<SignedIn> {
        let account = &self.setup.accounts[self.index];
        let login = self.setup.ask(self.index, account.adapter.login()).await;
        account.adapter.close().await;
        let mut login = login.map_err(Error::Unavailable)?;
        login.billing = account.limits.billing.or(login.billing);
        if let Some(table) = &self.table {
            self.config.append(&table.0)?;
        }
        let vendor = self.vendor.name;
        let before = &self.config.setup;
        let names_it = |name: &String| *name == account.name || name == vendor;
        let is_first = before.accounts.iter().all(|other| other.vendor() != vendor);
        Ok(SignedIn {
            account: account.name.clone(),
            is_new: self.table.is_some(),
            login,
            is_left_out: before
                .defaults
                .prefer
                .as_ref()
                .is_some_and(|names| !names.iter().any(names_it)),
            hides_default_login: is_first && self.vendor.sign_in.is_some(),
        })
    }

    fn profile(&self) -> &Profile {
        self.setup.accounts[self.index].profile.as_ref().expect("the account is from the config")
    }
}

impl Drop for SignIn {
    fn drop(&mut self) {
        if self.table.is_some()
            && let Some(home) = &self.profile().settings.home
        {
            // Only an empty folder goes. One that may hold a login stays for the next try.
            let _ = fs::remove_dir(home);
        }
    }
}

/// Refuses a second sign-in while one is under way, since both could choose the same name and home.
/// Where no lock can be made, a sign-in goes on without one.
fn lock_logins(host: &Host) -> Result<Option<File>> {
    let Ok(file) = host.private_dir("").and_then(|state| File::create(state.join("login.lock")))
    else {
        return Ok(None);
    };
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        refuse!(Busy, "another login is under way; finish it or interrupt it first");
    }
    Ok(Some(file))
}

fn vendor_named(name: &str) -> Result<&'static Vendor> {
    let usable = || VENDORS.iter().filter(|it| it.sign_in.is_some() || it.key_variable.is_some());
    let names = Vec::from_iter(usable().map(|vendor| vendor.name));
    match usable().find(|vendor| vendor.name == name) {
        Some(vendor) => Ok(vendor),
        None if VENDOR_NAMES.contains(&name) => {
            refuse!("`{name}` has no login that fleet can run; write its account in the config")
        }
        None => refuse!("{}", text::unknown("vendor", name, &names)),
    }
}

/// The vendor's name, or else that with the first free number.
fn free_name(setup: &Setup, vendor: &str) -> String {
    let numbered = (2_u64..).map(|number| format!("{vendor}-{number}"));
    let mut names = [vendor.to_owned()].into_iter().chain(numbered);
    names.find(|name| setup.index_of(name).is_none()).expect("there are more names than accounts")
}

fn new_table(
    config: &ConfigFile,
    vendor: &Vendor,
    name: &str,
    request: SignInRequest,
) -> Result<Table> {
    account::check_name(name).map_err(|cause| Error::Input(cause.into()))?;
    if name != vendor.name && VENDOR_NAMES.contains(&name) {
        refuse!("`{name}` is another vendor's name; choose another");
    }
    let mut table = Table::new(name, vendor.name);
    let mut others = config.settings().map(|(_, settings)| settings);
    let Some(usual) = vendor.key_variable else {
        let home = format!("{LOGINS}/{}/{name}", vendor.name);
        // Some file systems take `Work` and `work` for the same folder.
        let folded = |path: &Path| path.to_string_lossy().to_lowercase();
        let own = Some(folded(&config.setup.host.expand(&home)));
        if let Some(other) = others.find(|other| other.home.as_deref().map(folded) == own) {
            refuse!("the account `{}` has its login in {home}; choose another name", other.name);
        }
        return Ok(table.with("home", home));
    };
    let variable = request.api_key_env.as_deref().unwrap_or(usual);
    if let Some(other) = others.find(|other| other.api_key_env.as_deref() == Some(variable)) {
        refuse!(
            Input(Hint::KeyVariable),
            "the account `{}` has the key in {variable} already",
            other.name
        );
    }
    table = table.with("api_key_env", variable);
    Ok(match request.api_url {
        Some(url) => table.with("api_url", url),
        None => table,
    })
}
