//! The user's config file.

mod account;
mod allowance;
mod document;
pub(crate) mod project;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use account::AccountConfig;
use document::Document;
pub(crate) use document::read_text;
use fleet_core::{FailureKind, Options, adapter::McpServer, text};
use fleet_vendors::{Host, VENDORS, host::Platform};
use serde::Deserialize;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{Builder, Price, Result, error::refuse};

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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    defaults: Option<Spanned<Options>>,
    accounts: BTreeMap<Spanned<String>, AccountConfig>,
    models: BTreeMap<String, BTreeMap<Spanned<String>, String>>,
    prices: BTreeMap<Spanned<String>, Price>,
    mcp: BTreeMap<String, McpServer>,
    patterns: BTreeMap<FailureKind, Vec<String>>,
}

/// The keys of `[defaults]` that belong to a run and not to a job.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RunDefaults {
    #[serde(with = "fleet_core::time::written")]
    wait: Option<Duration>,
    retries: Option<u32>,
}

/// Adds the user's config to `builder`, and every vendor's default login for jobs that name it.
pub(crate) fn apply(mut builder: Builder) -> Result<Builder> {
    let path = config_path(&builder.setup.host);
    match read_text(&path)? {
        Some(text) => builder = apply_text(builder, &path, &text)?,
        None if builder.setup.host.var("FLEET_CONFIG").is_some() => {
            refuse!(
                "FLEET_CONFIG names {}, which does not exist; `fleet init` writes it",
                path.display()
            )
        }
        None => {}
    }
    let setup = &mut builder.setup;
    for vendor in VENDORS {
        let taken =
            |member: &crate::Account| [&member.name, member.vendor()].contains(&vendor.name);
        if !setup.accounts.iter().any(taken) {
            setup.accounts.push(account::default_login(vendor, &setup.host, &setup.withheld));
        }
    }
    Ok(builder)
}

fn apply_text(mut builder: Builder, path: &Path, text: &str) -> Result<Builder> {
    let document = Document { path, text };
    let mut table = document.table()?;
    let run: RunDefaults = document.read(split_run_defaults(&document, table.get_mut())?)?;
    let config: Config = document.read(table)?;

    let setup = &mut builder.setup;
    (setup.wait, setup.retries) = (run.wait, run.retries.unwrap_or(setup.retries));
    setup.withheld = config.accounts.values().filter_map(|a| a.api_key_env.clone()).collect();
    let mut accounts = Vec::from_iter(config.accounts);
    // The order in the file is the order of preference.
    accounts.sort_by_key(|(name, _)| name.span().start);
    for (name, account) in accounts {
        let account = account.build(name.get_ref(), &setup.host, &setup.withheld);
        setup.accounts.push(account.map_err(|cause| document.error(name.span(), cause))?);
    }

    let mut names: Vec<&str> = setup.accounts.iter().map(|account| account.name.as_str()).collect();
    names.extend(VENDORS.iter().map(|vendor| vendor.name));
    let check_name = |name: &str, span| match names.contains(&name) {
        true => Ok(()),
        false => Err(document.error(span, text::unknown("account or vendor", name, &names))),
    };
    for (alias, targets) in config.models {
        targets.keys().try_for_each(|name| check_name(name.get_ref(), name.span()))?;
        let targets = targets.into_iter().map(|(name, model)| (name.into_inner(), model));
        setup.aliases.insert(alias, targets.collect());
    }
    if let Some(defaults) = config.defaults {
        let mut preferred = defaults.get_ref().prefer.iter().flatten();
        preferred.try_for_each(|name| check_name(name, defaults.span()))?;
        crate::spec::check_values(defaults.get_ref())
            .map_err(|cause| document.error(defaults.span(), cause))?;
        setup.defaults = defaults.into_inner();
    }
    for (model, price) in config.prices {
        if !price.is_valid() {
            return Err(document.error(model.span(), "a price cannot be negative"));
        }
        setup.prices.insert(model.into_inner(), price);
    }
    setup.mcp = config.mcp;
    setup.patterns = config.patterns;
    Ok(builder)
}

/// Takes `wait` and `retries` out of `[defaults]`, which leaves a job's options there.
fn split_run_defaults<'a>(
    document: &Document,
    root: &mut DeTable<'a>,
) -> Result<Spanned<DeTable<'a>>> {
    const RUN_KEYS: [&str; 2] = ["wait", "retries"];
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
