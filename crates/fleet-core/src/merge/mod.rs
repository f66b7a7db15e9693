//! Gathering a batch's work on one branch.

mod result;

pub use result::{Landing, LeftOutCause, Merge, MergedRow};
