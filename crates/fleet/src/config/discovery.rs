//! Finds the installed programs that the config has no account for.

use std::path::{Path, PathBuf};

use fleet_core::FailureKind;
use fleet_vendors::{AGENTS, Agent, Settings, VENDORS, Vendor};

use super::file::{ConfigFile, Table};
use crate::{Error, Result};

/// An installed program that could be an account.
#[derive(Clone, Debug)]
pub struct Found {
    /// The account's name.
    pub name: &'static str,
    /// Where the program is.
    pub program: PathBuf,
    table: Table,
}

impl ConfigFile {
    /// The programs that it has no account for. It fails if there is neither a program nor an account.
    pub fn find_new(&self) -> Result<Vec<Found>> {
        let vendors = VENDORS.iter().filter_map(|vendor| self.new_vendor(vendor));
        let agents = AGENTS.iter().filter_map(|agent| self.new_agent(agent));
        let mut found = Vec::from_iter(vendors.chain(agents));
        found.retain(|it| self.setup.index_of(it.name).is_none());
        if found.is_empty() && self.setup.accounts.is_empty() {
            let programs = VENDORS.iter().filter_map(|vendor| vendor.program);
            let programs = Vec::from_iter(programs.chain(AGENTS.iter().map(|agent| agent.program)));
            let missing = FailureKind::NotInstalled
                .because(format!("none of {} is on the PATH", programs.join(", ")));
            return Err(Error::Unavailable(
                missing.advise("Install one, log in to it, and run this again"),
            ));
        }
        Ok(found)
    }

    /// Adds an account for each of `found`.
    pub fn add(&self, found: &[Found]) -> Result<()> {
        self.append(&String::from_iter(found.iter().map(|it| it.table.0.as_str())))
    }

    /// Whether one of its accounts has the login that `vendor`'s program has when the user runs it.
    fn has_default_login(&self, vendor: &str) -> bool {
        // `cursor-acp` is the same login as `cursor`.
        self.settings().any(|(its_vendor, settings)| {
            its_vendor.trim_end_matches("-acp") == vendor
                && settings.home.is_none()
                && settings.api_key_env.is_none()
        })
    }

    fn new_vendor(&self, vendor: &Vendor) -> Option<Found> {
        let program = vendor.installed(&self.setup.host)?;
        let table = Table::new(vendor.name, vendor.name);
        (!self.has_default_login(vendor.name)).then_some(Found {
            name: vendor.name,
            program,
            table,
        })
    }

    fn new_agent(&self, agent: &Agent) -> Option<Found> {
        let (command, program) = agent.installed(&self.setup.host)?;
        let is_its_program =
            |word: &String| Path::new(word).file_stem().is_some_and(|stem| stem == agent.program);
        if self.settings().any(|(_, settings)| settings.command.iter().any(is_its_program)) {
            return None;
        }
        let mut table = Table::new(agent.name, "acp").with("command", command);
        table.0.push_str(
            "# fleet cannot tell who pays. If it is a subscription, make this \"plan\".\n",
        );
        Some(Found { name: agent.name, program, table: table.with("billing", "metered") })
    }

    /// Each account's vendor and settings.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&str, &Settings)> {
        let accounts = self.setup.accounts.iter();
        accounts.filter_map(|account| Some((account.vendor(), &account.profile.as_ref()?.settings)))
    }
}
