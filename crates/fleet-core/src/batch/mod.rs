//! The decisions about a batch as a whole.

mod briefing;
mod by;
mod first_try;
mod graph;
mod halt;
mod link;
mod rerun;

pub use briefing::{Answer, briefing};
pub use by::By;
pub use first_try::{FirstTries, Outlay, WastedFirstTry};
pub use graph::Graph;
pub use halt::{Halt, HaltCounter};
pub use link::{LinkError, link};
pub use rerun::{Fate, Past, Rerun};
