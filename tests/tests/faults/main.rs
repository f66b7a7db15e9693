//! fleet on a machine where things go wrong.
#![cfg(unix)]

#[cfg(target_os = "linux")]
mod chaos;
mod clock;
mod disk;
mod folders;
mod prune;
#[cfg(target_os = "linux")]
mod soak;
mod upgrade;
#[cfg(target_os = "linux")]
mod whole_path;
