//! What is known of a vendor without an account there.

use std::{path::PathBuf, sync::Arc};

use fleet_core::adapter::Adapter;
use fleet_process::Host;

use super::Profile;

/// What fleet knows of a vendor before it has an account there.
#[derive(Clone, Copy, Debug)]
pub struct Vendor {
    /// Its name in the config.
    pub name: &'static str,
    /// The program whose presence on the `PATH` suggests that the user has an account.
    pub program: Option<&'static str>,
    /// The variables that would change who pays. No child of any vendor inherits them.
    pub credentials: &'static [&'static str],
    /// The files that hold an account's login, which agents are kept away from.
    pub login_files: fn(&Profile) -> Vec<PathBuf>,
    /// Makes the adapter for an account.
    pub adapter: fn(Profile) -> Arc<dyn Adapter>,
}

impl Vendor {
    /// Where the vendor's program is installed.
    pub fn installed(&self, host: &Host) -> Option<PathBuf> {
        host.find_program(self.program?)
    }
}
