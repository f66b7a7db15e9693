//! A second try for a turn that failed only because of the process that it was given.

use fleet_core::{Failure, adapter::Answer};

/// A failed try.
pub(crate) struct FailedTry {
    pub(crate) failure: Failure,
    /// Whether nothing was done yet, and a fresh process might do better.
    pub(crate) stale: bool,
}

impl From<Failure> for FailedTry {
    fn from(failure: Failure) -> Self {
        Self { failure, stale: false }
    }
}

pub(crate) async fn once_if_stale<F>(attempt: impl Fn() -> F) -> Result<Answer, Failure>
where
    F: Future<Output = Result<Answer, FailedTry>>,
{
    let result = match attempt().await {
        Err(FailedTry { stale: true, .. }) => attempt().await,
        result => result,
    };
    result.map_err(|failed| failed.failure)
}
