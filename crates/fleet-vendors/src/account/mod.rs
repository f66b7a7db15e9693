//! An account at any vendor: its settings, and the environment that its programs get.

mod agents;
pub(crate) mod credentials;
pub(crate) mod logins;
mod profile;
mod vendor;

pub use agents::{AGENTS, Agent};
pub use profile::{Profile, Settings};
pub use vendor::{BadSetting, Vendor};
