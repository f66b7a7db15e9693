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

mod acp;
mod classify;
mod claude;
mod codex;
mod command;
mod copilot;
pub mod cursor;
mod cursor_acp;
mod cursor_acp_errors;
mod gemini;
pub mod host;
mod opencode;
mod paths;
mod pool;
pub mod process;
mod profile;
mod redact;
mod registry;
pub mod reset;
mod retry;
mod rpc;
mod schema;
mod secrets;
mod supervisor;
mod transcript;
mod version;

pub use acp::Acp;
#[doc(hidden)]
pub use acp::translate as translate_acp;
pub use claude::Claude;
pub use codex::Codex;
pub use command::Command;
pub use copilot::Copilot;
pub use cursor::{Cursor, CursorCloud};
pub use cursor_acp::CursorAcp;
pub use gemini::Gemini;
pub use host::Host;
pub use opencode::OpenCode;
pub use paths::resolve as resolve_path;
pub use profile::{Profile, Settings};
pub use redact::Redactor;
pub use registry::{VENDORS, Vendor};
pub use secrets::configured as configured_secrets;
pub use supervisor::{Observer, Supervisor};
pub use transcript::Transcript;
