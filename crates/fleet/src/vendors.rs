//! The built-in adapters, and what it takes to set one up or to run it without a router.
//!
//! Each adapter needs the Cargo feature that is named after its vendor.

pub use fleet_process::{Host, Platform};
#[cfg(feature = "acp")]
pub use fleet_vendors::Acp;
#[cfg(feature = "claude")]
pub use fleet_vendors::Claude;
#[cfg(feature = "codex")]
pub use fleet_vendors::Codex;
#[cfg(feature = "command")]
pub use fleet_vendors::Command;
#[cfg(feature = "copilot")]
pub use fleet_vendors::Copilot;
#[cfg(feature = "cursor")]
pub use fleet_vendors::Cursor;
#[cfg(feature = "cursor-acp")]
pub use fleet_vendors::CursorAcp;
#[cfg(feature = "cursor-cloud")]
pub use fleet_vendors::CursorCloud;
#[cfg(feature = "gemini")]
pub use fleet_vendors::Gemini;
#[cfg(feature = "opencode")]
pub use fleet_vendors::OpenCode;
#[cfg(any(feature = "deepseek", feature = "glm", feature = "kimi", feature = "minimax"))]
pub use fleet_vendors::Provider;
pub use fleet_vendors::{
    ExposeSecret, Observer, Profile, SecretString, Settings, Supervisor, Transcript,
};

/// What only Cursor has.
#[cfg(feature = "cursor")]
pub mod cursor {
    #[cfg(feature = "cursor-acp")]
    pub use fleet_vendors::CursorAcp;
    #[cfg(feature = "cursor-cloud")]
    pub use fleet_vendors::CursorCloud;
    pub use fleet_vendors::cursor::{Cursor, Keychain, Lookup, QuotaReport};
}
