//! The list of vendors.

use crate::Vendor;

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
    crate::cursor::acp::VENDOR,
    crate::acp::VENDOR,
    crate::command::VENDOR,
];

impl Vendor {
    /// The vendor of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.name == name)
    }
}
