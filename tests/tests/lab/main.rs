//! The real vendor CLIs against the mock model. Run these with `tests/lab.sh`.
#![cfg(target_os = "linux")]

mod acp;
mod claude;
mod codex;
mod copilot;
mod failover;
mod fleet;
mod gemini;
mod guard;
mod mcp;
mod opencode;
mod plans;
