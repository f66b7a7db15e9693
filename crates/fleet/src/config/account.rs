//! An `[accounts.NAME]` table.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, time::Duration};

use fleet_core::{Billing, Model, text, time::written};
use fleet_process::Host;
use fleet_vendors::{Profile, Settings, VENDOR_NAMES, Vendor};
use serde::Deserialize;

use super::allowance::AllowanceConfig;
use crate::{
    error::left_out,
    setup::{
        Account,
        values::{self, Flaw},
    },
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AccountConfig {
    vendor: Option<String>,
    command: Words,
    home: Option<PathBuf>,
    api_key_env: Option<String>,
    env: BTreeMap<String, String>,
    model: Option<String>,
    models: Option<Vec<String>>,
    slots: Option<NonZeroU32>,
    starts_per_minute: Option<NonZeroU32>,
    ceiling: Option<f64>,
    reserve: Option<super::reserve::ReserveConfig>,
    overage: bool,
    leases_only: bool,
    billing: Option<Billing>,
    quota_url: Option<String>,
    api_url: Option<String>,
    quota_command: Words,
    #[serde(with = "written")]
    quota_interval: Option<Duration>,
    #[serde(deserialize_with = "super::allowance::one_or_many")]
    allowance: Vec<AllowanceConfig>,
    trust: Option<bool>,
    foreign_hooks: bool,
    #[serde(with = "written")]
    first_output_timeout: Option<Duration>,
    #[serde(with = "written")]
    idle_timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a program, or an array of a program and its arguments")]
enum Words {
    Program(String),
    WithArguments(Vec<String>),
}

impl Default for Words {
    fn default() -> Self {
        Self::WithArguments(Vec::new())
    }
}

impl From<Words> for Vec<String> {
    fn from(words: Words) -> Self {
        match words {
            Words::Program(program) => vec![program],
            Words::WithArguments(words) => words,
        }
    }
}

/// The account that a vendor's name means when the config has none of that vendor.
pub(super) fn default_login(vendor: &Vendor, host: &Host, withheld: &[String]) -> Account {
    let mut account = AccountConfig::default().assemble(vendor.name, Some(vendor), host, withheld);
    account.limits.implicit = true;
    account
}

/// A name becomes a folder's name, and an item of `--prefer a,b`.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let plain = |c: char| c.is_alphanumeric() || "-_.@".contains(c);
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(plain) {
        return Err(format!("`{name}` cannot name an account; use letters, digits, - and _"));
    }
    Ok(())
}

impl AccountConfig {
    pub(super) fn build(
        mut self,
        name: &str,
        host: &Host,
        withheld: &[String],
    ) -> Result<Account, Flaw> {
        let vendor = self.vendor(name)?;
        self.check()?;
        let zone = || host.zone(None);
        let allowances = std::mem::take(&mut self.allowance).into_iter().map(|a| a.build(zone()));
        let allowances = allowances
            .collect::<Result<Vec<_>, _>>()
            .map_err(|cause| Flaw::new("allowance", cause))?;
        if let Some(twice) =
            allowances.iter().find(|a| allowances.iter().filter(|b| a.label == b.label).count() > 1)
        {
            return Err(Flaw::new(
                "allowance",
                format!("there are two allowances of {}", twice.label),
            ));
        }
        let reserve = self.reserve.take().map(|reserve| reserve.build(host));
        let reserve = reserve.transpose().map_err(|cause| Flaw::new("reserve", cause))?;
        let mut account = self.assemble(name, vendor, host, withheld);
        if let Some((vendor, profile)) = vendor.zip(account.profile.as_ref()) {
            (vendor.check)(&profile.settings).map_err(|(key, cause)| Flaw::new(key, cause))?;
        }
        account.limits.reserve = reserve;
        account.limits.allowances = allowances;
        Ok(account)
    }

    /// The variable that holds the key of the account `name`.
    pub(super) fn key_variable(&self, name: &str) -> Option<String> {
        let usual = || Some(self.vendor(name).ok()??.key_variable?.to_owned());
        self.api_key_env.clone().or_else(usual)
    }

    /// Only an account for leases can do without one.
    fn vendor(&self, name: &str) -> Result<Option<&'static Vendor>, Flaw> {
        let vendor_name = self.vendor.as_deref().unwrap_or(name);
        let mut vendor = Vendor::named(vendor_name);
        if self.leases_only && self.vendor.is_none() {
            // Its name alone must not send a key anywhere.
            vendor = vendor.filter(|vendor| vendor.key_variable.is_none());
        }
        if vendor.is_some() || self.leases_only && self.vendor.is_none() {
            return Ok(vendor);
        }
        if VENDOR_NAMES.contains(&vendor_name) {
            let cause = left_out(&format!("the account `{name}`"), vendor_name);
            return Err(Flaw::new("vendor", cause));
        }
        let unknown = text::unknown("vendor", vendor_name, VENDOR_NAMES);
        let cause = match self.vendor {
            Some(_) => unknown,
            None => format!("the account `{name}` needs a `vendor`: {unknown}"),
        };
        Err(Flaw::new("vendor", cause))
    }

    fn check(&self) -> Result<(), Flaw> {
        let is_variable = |name: &String| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if !self.api_key_env.iter().all(is_variable) {
            let cause = "`api_key_env` takes the name of a variable, not the key itself";
            return Err(Flaw::new("api_key_env", cause));
        }
        values::check_word("model", self.model.as_deref())?;
        values::check_timeout("first_output_timeout", self.first_output_timeout)?;
        values::check_timeout("idle_timeout", self.idle_timeout)?;
        values::check_ceiling(self.ceiling)
    }

    fn assemble(
        self,
        name: &str,
        vendor: Option<&Vendor>,
        host: &Host,
        withheld: &[String],
    ) -> Account {
        let mut settings = Settings::default();
        settings.name = name.to_owned();
        settings.api_key_env = self.key_variable(name);
        settings.model.clone_from(&self.model);
        settings.command = self.command.into();
        settings.home = self.home.map(|home| host.home.join(host.expand(home)));

        settings.env = self.env;
        settings.quota_url = self.quota_url;
        settings.api_url = self.api_url;
        settings.trust = self.trust;
        settings.foreign_hooks = self.foreign_hooks;
        settings.withheld = withheld.to_vec();
        let login = serde_json::json!([settings.home, settings.api_key_env]).to_string();
        let profile = Profile::new(settings, host.clone());

        let mut account = match vendor {
            Some(vendor) => Account {
                login_files: (vendor.login_files)(&profile),
                ..Account::shared((vendor.adapter)(profile.clone()))
            },
            None => Account::for_leases(),
        };
        account.name = name.to_owned();
        account.login = login;
        account.temporary_folder = profile.settings.env.get("TMPDIR").map(PathBuf::from);
        account.model = self.model;
        account.catalog = self.models.map(|ids| ids.into_iter().map(Model::new).collect());
        let limits = &mut account.limits;
        let deadlines = &mut account.deadlines;
        limits.slots = self.slots.map_or(limits.slots, |slots| slots.get() as usize);
        limits.starts_per_minute = self.starts_per_minute;
        limits.ceiling = self.ceiling.unwrap_or(limits.ceiling);
        limits.overage = self.overage;
        limits.leases_only = self.leases_only;
        limits.billing = self.billing.or(limits.billing);
        deadlines.first_output = self.first_output_timeout.unwrap_or(deadlines.first_output);
        deadlines.idle = self.idle_timeout.unwrap_or(deadlines.idle);
        let quota_command = Vec::from(self.quota_command);
        if !quota_command.is_empty() {
            account.quota_command = Some(quota_command);
            // Whoever reads the quota for themselves says who pays in `billing`.
            limits.metered_unless_plan = false;
            limits.quota_interval = Some(Duration::from_mins(1));
        }
        // Not zero, or a waiting job would probe without a pause.
        let chosen = self.quota_interval.map(|interval| interval.max(Duration::from_millis(100)));
        limits.quota_interval = limits.quota_interval.map(|usual| chosen.unwrap_or(usual));
        account.profile = Some(Box::new(profile));
        account
    }
}
