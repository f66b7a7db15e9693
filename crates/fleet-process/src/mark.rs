//! Labels that descendants inherit, so that they are found after they leave their session.

use std::{
    fmt,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    time::SystemTime,
};

use crate::host::Host;

/// Named per owner, so that a fleet inside a job adds its label and keeps the outer one.
const VARIABLE_PREFIX: &str = "FLEET_TREE_";
/// Serials have eight digits, which the watchdog's pattern relies on.
pub(crate) const SERIALS: u64 = 100_000_000;

/// One process that runs jobs. The number is random, so it is not reused as a pid is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub u64);

impl Owner {
    /// This process.
    pub fn current() -> Self {
        static CURRENT: LazyLock<Owner> = LazyLock::new(|| {
            use std::hash::BuildHasher;
            // Seeded by the OS, so processes that start in the same instant still differ.
            let random = std::hash::RandomState::new().hash_one(std::process::id());
            Owner(10_000_000_000 + random % 80_000_000_000)
        });
        *CURRENT
    }

    /// The owners of the jobs that this process runs inside.
    pub fn ancestors(host: &Host) -> Vec<Self> {
        let names = host.env.keys().filter_map(|name| name.to_str()?.strip_prefix(VARIABLE_PREFIX));
        names.filter_map(|number| number.parse().ok()).map(Self).collect()
    }

    pub(crate) fn variable(self) -> String {
        format!("{VARIABLE_PREFIX}{self}")
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A label for the processes of one tree.
///
/// Each [`Process`](crate::Process) has its own. An adapter makes one when a shared process can
/// give one turn's commands a variable, so that those can be killed when the turn ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub(crate) serial: u32,
    /// No process that is older than this can carry it.
    pub(crate) made: SystemTime,
}

impl Mark {
    /// A label that nothing carries yet.
    pub fn unused() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self {
            serial: NEXT.fetch_add(1, Ordering::Relaxed) % SERIALS as u32,
            made: SystemTime::now(),
        }
    }

    /// The name and value of the variable that carries the label.
    pub fn variable(self) -> (String, String) {
        (Owner::current().variable(), self.serial.to_string())
    }
}
