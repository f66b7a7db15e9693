//! The list of vendors.

use crate::Vendor;

/// The name of every vendor that fleet has, in this build or not. Each is also a Cargo feature.
pub const VENDOR_NAMES: &[&str] = &[
    "cursor",
    "claude",
    "codex",
    "cursor-cloud",
    "gemini",
    "opencode",
    "copilot",
    "cursor-acp",
    "acp",
    "command",
    "glm",
    "minimax",
    "kimi",
    "deepseek",
];

/// Every vendor in this build, in the order in which `fleet init` offers them.
#[rustfmt::skip]
pub const VENDORS: &[Vendor] = &[
    #[cfg(feature = "cursor")]
    crate::cursor::VENDOR,
    #[cfg(feature = "claude")]
    crate::claude::VENDOR,
    #[cfg(feature = "codex")]
    crate::codex::VENDOR,
    #[cfg(feature = "cursor-cloud")]
    crate::cursor::cloud::VENDOR,
    #[cfg(feature = "gemini")]
    crate::gemini::VENDOR,
    #[cfg(feature = "opencode")]
    crate::opencode::VENDOR,
    #[cfg(feature = "copilot")]
    crate::copilot::VENDOR,
    #[cfg(feature = "cursor-acp")]
    crate::cursor::acp::VENDOR,
    #[cfg(feature = "acp")]
    crate::acp::VENDOR,
    #[cfg(feature = "command")]
    crate::command::VENDOR,
    #[cfg(feature = "glm")]
    crate::provider::GLM,
    #[cfg(feature = "minimax")]
    crate::provider::MINIMAX,
    #[cfg(feature = "kimi")]
    crate::provider::KIMI,
    #[cfg(feature = "deepseek")]
    crate::provider::DEEPSEEK,
];

impl Vendor {
    /// The vendor of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.name == name)
    }
}

#[cfg(all(test, feature = "all-vendors"))]
mod tests {
    use super::*;
    use crate::{Host, Profile, Settings, account::credentials, all_login_files};

    /// These lists stand in for the vendors that a build leaves out.
    #[test]
    fn the_lists_for_every_build_miss_no_vendor() {
        assert_eq!(Vec::from_iter(VENDORS.iter().map(|vendor| vendor.name)), VENDOR_NAMES);
        let profile =
            Profile::new(Settings::default(), Host::isolated("/nowhere", [("TZ", "UTC")]));
        let all = all_login_files(&profile);
        for vendor in VENDORS {
            let files = (vendor.login_files)(&profile);
            assert!(files.iter().all(|file| all.contains(file)), "{}", vendor.name);
            assert!(
                vendor
                    .credentials
                    .iter()
                    .copied()
                    .chain(vendor.key_variable)
                    .all(credentials::includes),
                "{}",
                vendor.name
            );
        }
    }
}
