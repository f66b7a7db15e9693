//! fleet on a machine where things go wrong.
#![cfg(unix)]

mod clock;
mod disk;
mod folders;
#[cfg(target_os = "linux")]
mod ordeal;
mod prune;
#[cfg(target_os = "linux")]
mod soak;
mod upgrade;
