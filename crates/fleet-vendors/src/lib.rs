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

mod account;
mod acp;
mod claude;
mod codex;
mod command;
mod copilot;
pub mod cursor;
mod gemini;
mod opencode;
mod paths;
mod registry;
mod replay;
pub mod reset;
mod transport;
mod turn;

pub use account::{Profile, Settings, Vendor};
pub use acp::Acp;
pub use claude::Claude;
pub use codex::Codex;
pub use command::Command;
pub use copilot::Copilot;
pub use cursor::{Cursor, CursorAcp, CursorCloud};
pub use fleet_process::{Host, Platform};
pub use gemini::Gemini;
pub use opencode::OpenCode;
pub use registry::VENDORS;
#[doc(hidden)]
pub use replay::translate_acp;
pub use turn::{Observer, Supervisor, Transcript};
