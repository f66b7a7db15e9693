//! The decisions about a batch as a whole.

mod halt;
mod rerun;

pub use halt::{Halt, HaltCounter};
pub use rerun::{Fate, Past, Rerun};
