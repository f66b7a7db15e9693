//! Child processes, the trees that grow from them, their confinement, and the masking of their secrets.
//!
//! Every program that fleet starts, whether an agent, git or a check, is a [`Process`]. When one
//! ends or is dropped, so does all that it started; see [`Mark`] for how those are found.

#![warn(missing_debug_implementations)]

pub mod awake;
mod clock;
pub mod confine;
mod host;
mod lines;
mod mark;
pub mod paths;
mod process;
mod redact;
pub mod secrets;
pub mod suspension;
mod tree;

pub use host::{Host, Platform};
pub use lines::{Lines, Split};
pub use mark::{Mark, Owner};
pub use process::{Captured, MAX_LINE_BYTES, Output, Process};
pub use redact::Redactor;
pub use tree::{UntilKilled, kills_finished};
