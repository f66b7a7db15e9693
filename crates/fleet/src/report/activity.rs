//! Whether anything is at work on a batch.

/// What is being done to a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchActivity {
    /// A fleet runs its jobs.
    Running,
    /// It is being merged, and starts no more jobs.
    Merging,
    /// Neither.
    Idle,
}
