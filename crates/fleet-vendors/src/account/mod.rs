//! An account at any vendor: its settings, and the environment that its programs get.

pub(crate) mod credentials;
pub(crate) mod logins;
mod profile;
mod vendor;

pub use profile::{Profile, Settings};
pub use vendor::Vendor;
