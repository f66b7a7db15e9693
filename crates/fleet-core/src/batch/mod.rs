//! The decisions about a batch as a whole.

mod halt;

pub use halt::{Halt, HaltCounter};
