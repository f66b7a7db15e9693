//! Gathering a batch's work on one branch.

mod result;
mod search;
mod wording;

pub use result::{Landing, LeftOutCause, Merge, MergedRow};
pub use search::{Bisection, Stride};
pub use wording::{listed, repair_message, subject};
