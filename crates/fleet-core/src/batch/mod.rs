//! The decisions about a batch as a whole.

mod briefing;
mod graph;
mod halt;
mod link;
mod rerun;

pub use briefing::{Answer, briefing};
pub use graph::Graph;
pub use halt::{Halt, HaltCounter};
pub use link::{LinkError, link};
pub use rerun::{Fate, Past, Rerun};
