//! Adapters that drive coding-agent CLIs, and the machinery that they share.
//!
//! An adapter works alone, with no router and no store: give it a turn under a [`Supervisor`].
//!
//! ```
//! use fleet_core::adapter::Turn;
//! use fleet_vendors::{Command, Supervisor};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let adapter = Command::program(["tr", "a-z", "A-Z"]);
//! let turn = Turn::new("hello", std::env::temp_dir());
//! let transcript = Supervisor::default().run(&adapter, &turn, &mut ()).await;
//! assert_eq!(transcript.text, "HELLO");
//! # }
//! ```

#![warn(missing_debug_implementations)]
// What vendors share is built whichever of them are, so a build with only some leaves part unused.
#![cfg_attr(not(feature = "all-vendors"), allow(dead_code, unused_imports, unused_macros))]

mod account;
#[cfg(feature = "acp")]
mod acp;
#[cfg(feature = "claude")]
mod claude;
#[cfg(feature = "codex")]
mod codex;
#[cfg(feature = "command")]
mod command;
#[cfg(feature = "copilot")]
mod copilot;
#[cfg(feature = "cursor")]
pub mod cursor;
mod debug;
#[cfg(feature = "gemini")]
mod gemini;
#[cfg(feature = "requests")]
mod meter;
#[cfg(feature = "opencode")]
mod opencode;
mod paths;
#[cfg(feature = "providers")]
mod provider;
mod registry;
#[cfg(feature = "all-vendors")]
mod replay;
pub mod reset;
mod transport;
mod turn;

pub use account::{AGENTS, Agent, BadSetting, Profile, Settings, Vendor, logins::all_login_files};
#[cfg(feature = "acp")]
pub use acp::Acp;
#[cfg(feature = "claude")]
pub use claude::Claude;
#[cfg(feature = "codex")]
pub use codex::Codex;
#[cfg(feature = "command")]
pub use command::Command;
#[cfg(feature = "copilot")]
pub use copilot::Copilot;
#[cfg(feature = "cursor")]
pub use cursor::Cursor;
#[cfg(feature = "cursor-acp")]
pub use cursor::CursorAcp;
#[cfg(feature = "cursor-cloud")]
pub use cursor::CursorCloud;
pub use fleet_process::{Host, Platform};
#[cfg(feature = "gemini")]
pub use gemini::Gemini;
#[cfg(feature = "opencode")]
pub use opencode::OpenCode;
#[cfg(feature = "providers")]
pub use provider::Provider;
pub use registry::{VENDOR_NAMES, VENDORS};
#[cfg(feature = "all-vendors")]
#[doc(hidden)]
pub use replay::translate_acp;
pub use secrecy::{ExposeSecret, SecretString};
pub use transport::acp::erase_abandoned_logs;
pub use turn::{Observer, Supervisor, Transcript};
