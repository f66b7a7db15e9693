//! The built-in adapters, and what it takes to set one up or to run it without a router.

pub use fleet_process::{Host, Platform};
pub use fleet_vendors::{
    Acp, Claude, Codex, Command, Copilot, Cursor, CursorAcp, CursorCloud, Gemini, Observer,
    OpenCode, Profile, Settings, Supervisor, Transcript,
};

/// What only Cursor has.
pub mod cursor {
    pub use fleet_vendors::cursor::{
        Cursor, CursorAcp, CursorCloud, Keychain, Lookup, QuotaReport,
    };
}
