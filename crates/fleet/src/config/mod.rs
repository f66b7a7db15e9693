//! The user's config file.

mod account;
mod allowance;
mod discovery;
mod document;
mod file;
mod machine;
pub(crate) mod project;
mod reserve;
mod sign_in;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use account::AccountConfig;
pub use discovery::Found;
use document::Document;
#[cfg(feature = "job-files")]
pub(crate) use document::decode;
pub(crate) use document::read_text;
pub use file::ConfigFile;
use fleet_core::{FailureKind, Hint, Options, adapter::McpServer, text};
use fleet_vendors::{VENDOR_NAMES, VENDORS};
use serde::Deserialize;
pub use sign_in::{SignIn, SignInRequest, SignedIn};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{
    Result,
    error::refuse,
    setup::{Account, ONE_ACCOUNT, Price, Setup, SetupCredentials, config_path, values},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    defaults: Options,
    accounts: BTreeMap<Spanned<String>, AccountConfig>,
    models: BTreeMap<String, BTreeMap<String, String>>,
    prices: BTreeMap<String, Price>,
    mcp: BTreeMap<String, McpServer>,
    patterns: BTreeMap<FailureKind, Vec<String>>,
    setup: SetupCredentials,
    confine: Confine,
    machine: machine::Machine,
}

/// What confined commands get besides the usual.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Confine {
    writable: Vec<PathBuf>,
}

/// The keys of `[defaults]` that belong to a run and not to a job.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RunDefaults {
    #[serde(with = "fleet_core::time::written")]
    wait: Option<Duration>,
    retries: Option<u32>,
    by: Option<fleet_core::batch::By>,
}

/// Adds the user's config to `setup`, and every vendor's default login for jobs that name it.
pub(crate) fn apply(setup: &mut Setup) -> Result<()> {
    setup.keep_awake = setup.keep_awake.or(machine::keep_awake_variable(&setup.host)?);
    let path = config_path(&setup.host);
    match read_text(&path)? {
        Some(text) => apply_document(setup, &Document { path: &path, text: &text })?,
        None if setup.host.var("FLEET_CONFIG").is_some() => {
            refuse!(
                Config(Hint::SetUp(None)),
                "FLEET_CONFIG names {}, which does not exist",
                path.display()
            )
        }
        None => {}
    }
    setup.keep_awake.get_or_insert(true);
    for vendor in VENDORS {
        let taken = |member: &Account| [&member.name, member.vendor()].contains(&vendor.name);
        if !setup.accounts.iter().any(taken) {
            setup.accounts.push(account::default_login(vendor, &setup.host, &setup.withheld));
        }
    }
    Ok(())
}

/// What the program has already set outranks the file.
fn apply_document(setup: &mut Setup, document: &Document) -> Result<()> {
    let mut table = document.table()?;
    let run: RunDefaults = document.read(split_run_defaults(document, table.get_mut())?)?;
    let mut config: Config = document.read(table)?;

    setup.withheld =
        config.accounts.iter().filter_map(|(name, it)| it.key_variable(name.get_ref())).collect();
    let mut accounts = Vec::from_iter(std::mem::take(&mut config.accounts));
    // The order in the file is the order of preference.
    accounts.sort_by_key(|(name, _)| name.span().start);
    for (name, account) in accounts {
        let span = name.span();
        let name = name.get_ref();
        account::check_name(name).map_err(|cause| document.error(span, cause))?;
        let account = account.build(name, &setup.host, &setup.withheld);
        let located =
            |flaw: values::Flaw| document.error_at(&["accounts", name, flaw.key], flaw.cause);
        setup.accounts.push(account.map_err(located)?);
    }
    config.check(setup, document)?;

    setup.wait = run.wait;
    setup.retries = run.retries.unwrap_or(setup.retries);
    setup.by = run.by;
    setup.defaults = std::mem::take(&mut setup.defaults).or(&config.defaults);
    setup.keep_awake = setup.keep_awake.or(config.machine.keep_awake);
    setup.writable.append(&mut config.confine.writable);
    setup.setup_credentials.env.append(&mut config.setup.env);
    setup.setup_credentials.files.append(&mut config.setup.files);
    config.prices.append(&mut setup.prices);
    config.mcp.append(&mut setup.mcp);
    setup.prices = config.prices;
    setup.mcp = config.mcp;
    setup.aliases = config.models;
    setup.patterns = config.patterns;
    Ok(())
}

impl Config {
    /// Checks all but the accounts, which are in `setup` by now.
    fn check(&self, setup: &Setup, document: &Document) -> Result<()> {
        let mut names: Vec<&str> = setup.accounts.iter().map(|account| &*account.name).collect();
        names.extend(VENDOR_NAMES);
        names.sort_unstable();
        names.dedup();
        let check_name = |name: &str, path: &[&str]| {
            if names.contains(&name) {
                Ok(())
            } else {
                Err(document.error_at(path, text::unknown("account or vendor", name, &names)))
            }
        };
        for (alias, targets) in &self.models {
            for (name, model) in targets {
                let path = ["models", alias, name];
                check_name(name, &path)?;
                values::check_word("model", Some(model))
                    .map_err(|flaw| document.error_at(&path, flaw.cause))?;
            }
        }
        for name in self.defaults.prefer.iter().flatten() {
            check_name(name.strip_prefix(ONE_ACCOUNT).unwrap_or(name), &["defaults", "prefer"])?;
        }
        values::check_options(&self.defaults)
            .map_err(|flaw| document.error_at(&["defaults", flaw.key], flaw.cause))?;
        let paths = [
            (["confine", "writable"], &self.confine.writable),
            (["setup", "files"], &self.setup.files),
        ];
        for (key, paths) in paths {
            if let Some(path) = paths.iter().find(|path| !setup.host.expand(path).is_absolute()) {
                let cause = format!("`{}` must begin with `/` or `~`", path.display());
                return Err(document.error_at(&key, cause));
            }
        }
        match self.prices.iter().find(|(_, price)| !price.is_valid()) {
            Some((model, _)) => {
                Err(document.error_at(&["prices", model], "a price cannot be negative"))
            }
            None => Ok(()),
        }
    }
}

/// Takes a run's keys out of `[defaults]`, which leaves a job's options there.
fn split_run_defaults<'a>(
    document: &Document,
    root: &mut DeTable<'a>,
) -> Result<Spanned<DeTable<'a>>> {
    const RUN_KEYS: [&str; 3] = ["wait", "retries", "by"];
    let mut run = DeTable::new();
    if let Some(DeValue::Table(defaults)) = root.get_mut("defaults").map(Spanned::get_mut) {
        let known = [Options::NAMES, &RUN_KEYS].concat();
        if let Some(key) = defaults.keys().find(|key| !known.contains(&key.get_ref().as_ref())) {
            return Err(document.error(key.span(), text::unknown("key", key.get_ref(), &known)));
        }
        run.extend(RUN_KEYS.iter().filter_map(|key| defaults.remove_entry(*key)));
    }
    Ok(Spanned::new(0..0, run))
}
