//! The list of vendors.

use std::{path::PathBuf, sync::Arc};

use fleet_core::adapter::Adapter;

use crate::{Host, Profile};

/// Every built-in vendor, in the order in which `fleet init` offers them.
#[rustfmt::skip]
pub const VENDORS: &[Vendor] = &[
    crate::cursor::VENDOR,
    crate::claude::VENDOR,
    crate::codex::VENDOR,
    crate::cursor::cloud::VENDOR,
    crate::gemini::VENDOR,
    crate::opencode::VENDOR,
    crate::copilot::VENDOR,
    crate::cursor_acp::VENDOR,
    crate::acp::VENDOR,
    crate::command::VENDOR,
];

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
    /// The vendor of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.name == name)
    }

    /// Where the vendor's program is installed.
    pub fn installed(&self, host: &Host) -> Option<PathBuf> {
        host.find_program(self.program?)
    }
}
