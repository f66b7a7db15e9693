//! The real vendor CLIs against the mock model. Run these with `tests/lab.sh`.
#![cfg(target_os = "linux")]

mod claude;
mod codex;
mod plans;
