//! Made-up accounts, whose windows last seconds, for seeing fleet work without spending anything.

mod agent;
mod edits;
mod folder;

use std::{path::Path, time::Duration};

use agent::Simulated;
use fleet_vendors::VENDOR_NAMES;
pub(crate) use folder::Simulation;

use super::{Account, Setup};
use crate::Result;

/// The fewest accounts in use, so that there is always a choice to make.
const ACCOUNTS: usize = 3;
/// The jobs that all their windows hold together. It is fewer than the example batch has.
const ROOM: usize = 18;
/// The job at which the first account runs out unforeseen, as if a person had used it meanwhile.
const SURPRISE: u32 = 2;

/// Makes `setup` a simulation's, whose state is `kept_in` a folder or else thrown away.
pub(crate) fn apply(setup: &mut Setup, kept_in: Option<&Path>) -> Result<()> {
    let simulation = kept_in.map_or_else(Simulation::temporary, Simulation::kept_in)?;
    setup.host.state_dir.clone_from(&simulation.folder);
    setup.simulation = Some(simulation);

    // They take the real accounts' names, so that a command line works with and without them.
    let mut names: Vec<String> =
        setup.configured().iter().map(|&i| setup.accounts[i].name.clone()).collect();
    let in_use = names.len().max(ACCOUNTS);
    let vendors = VENDOR_NAMES.iter().map(|&name| name.to_owned());
    names.extend(vendors.filter(|name| !names.contains(name)).collect::<Vec<_>>());
    setup.aliases.clear();
    let real = std::mem::take(&mut setup.accounts);
    for (index, name) in names.into_iter().enumerate() {
        let length = Duration::from_secs(4 + index as u64);
        let room = (ROOM / in_use).max(2) as u32;
        let surprise_in = (index == 0).then_some(SURPRISE);
        let mut account = Account::new(Simulated::new(&setup.host, length, room, surprise_in));
        account.limits.leases_only = real.iter().any(|it| it.name == name && it.limits.leases_only);
        account.name = name;
        account.limits.implicit = index >= in_use;
        setup.accounts.push(account.slots(2));
    }
    Ok(())
}
