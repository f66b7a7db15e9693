//! The decisions about a batch as a whole.

mod graph;
mod halt;
mod link;
mod rerun;

pub use graph::Graph;
pub use halt::{Halt, HaltCounter};
pub use link::{LinkError, link};
pub use rerun::{Fate, Past, Rerun};
