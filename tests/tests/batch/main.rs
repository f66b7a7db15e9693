//! Batches, through the `fleet` binary and the library.
#![cfg(unix)]

mod awake;
mod continuing;
mod deadlines;
mod files;
mod flags;
mod interrupts;
mod library;
mod limits;
mod lists;
mod output;
mod refusals;
mod store;
#[cfg(target_os = "linux")]
mod terminal;
mod values;
mod waiting;

/// Fails until the file `mended` is in the project.
const FRAGILE: &str = "READ mended";
/// Runs until the file `go` is in the project.
const HELD: &str = "AWAIT go\nSAY released";
