//! The real vendor CLIs against the mock model. Run these with `tests/lab.sh`.
#![cfg(target_os = "linux")]

mod acp;
mod blame;
mod checked;
mod claude;
mod claude_billing;
mod claude_reuse;
mod codex;
mod codex_billing;
mod confinement;
mod copilot;
mod endings;
mod failover;
mod fleet;
mod forks;
mod gemini;
mod guard;
mod limits;
mod mcp;
mod money;
mod opencode;
mod plans;
mod providers;
mod questions;
mod qwen;
mod shells;
mod talking;
mod toolchains;
