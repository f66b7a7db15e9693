//! The ways in which fleet itself can fail. A job that fails is an [`Outcome`](crate::Outcome).

use std::{fmt::Display, path::PathBuf};

use fleet_core::Failure;

/// A result with fleet's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why fleet could not do what it was asked, by what the caller should do next.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument, the config or a job file is wrong. Nothing was run.
    #[error("{0}")]
    Input(String),
    /// No account can be used now. The failure's kind says whether waiting will help.
    #[error(transparent)]
    Unavailable(Failure),
    /// fleet's state cannot be read or written. What was stored before is kept.
    #[error("cannot use {}: {cause}", path.display())]
    Store {
        /// The file or folder.
        path: PathBuf,
        /// What went wrong, and the next step.
        cause: String,
    },
    /// The fleet was closed before the work ended.
    #[error("the fleet was closed")]
    Closed,
}

impl Error {
    /// Says where a piece of bad input is.
    pub(crate) fn at(self, place: impl Display) -> Self {
        match self {
            Self::Input(message) => Self::Input(format!("{place}: {message}")),
            other => other,
        }
    }
}

/// Returns [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($format:tt)*) => {
        return Err($crate::Error::Input(format!($($format)*)))
    };
}
pub(crate) use refuse;
