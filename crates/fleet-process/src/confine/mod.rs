//! Has the operating system keep commands to a [`Policy`], with no root and no extra install.
//!
//! A command is started through a *helper*, which restricts its own process and then becomes the
//! command. The helper is the running program itself, if its `main` begins with [`init`], or else
//! the program that [`Host::confiner`] names. With neither, [`probe`] fails and nothing is run.
//!
//! ```no_run
//! # use fleet_core::adapter::Launch;
//! # use fleet_process::{Host, confine::{self, Policy}};
//! # fn main() -> Result<(), confine::Unconfinable> {
//! # let launch = Launch::default();
//! confine::init();
//! let policy = Policy { writable: vec![launch.cwd.clone()], ..Policy::default() };
//! let confined = confine::probe(&Host::default())?.confine(&launch, &policy)?;
//! # Ok(()) }
//! ```
//!
//! # For an adapter
//!
//! Declare [`Commands::Shim`]. A turn with `edit` access then has a [`Shell`] in `Turn::shell`
//! wherever confinement holds and its `tools` allow a shell. **With `None`, offer no shell.**
//!
//! - [`Shell::program`] takes bash's arguments. Make it the vendor's shell, or put its folder first
//!   on the vendor's `PATH`; commands do not see that entry. If it cannot confine, it exits with
//!   126 and runs nothing.
//! - [`Shell::server`] is for a vendor whose shell cannot be replaced. Its tool is [`SERVER_TOOL`],
//!   and a call lasts at most [`LONGEST_CALL`], which the vendor's own timeout should exceed.
//! - Files that the vendor has each command write must be in [`Shell::temp`].
//! - The shim drops secret variables and sets the policy's, so the vendor keeps its own key. It
//!   starts unconfined, so the agent must have no say in the vendor's environment.
//! - Some vendors fall back on the real bash when their shell is missing. fleet writes the shim
//!   before each attempt, where no command can reach it. Call [`require`] before starting the
//!   vendor, and before allowing a command.
//! - A [`relay`] in front of the shim can drop variables that only the adapter knows of.
//! - The policy is part of the shim's path. Put the `Shell` in the key of a warm process, which can
//!   then serve every job in the same folder. The temporary folder is emptied between jobs.

mod confiner;
mod helper;
mod probe;
mod request;
mod server;
mod shim;
mod supply;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "elsewhere.rs")]
mod system;
mod tenancy;

pub use confiner::{Confiner, Unconfinable};
pub use fleet_core::confinement::{Commands, Policy, Shell};
pub use helper::init;
pub use probe::probe;
pub use request::Mechanism;
pub use server::{LONGEST_CALL, SERVER_TOOL};
pub use shim::{EXEMPT, relay, require};
pub use supply::supply;
pub use tenancy::Tenancy;

#[cfg(doc)]
use crate::Host;
