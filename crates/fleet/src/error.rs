//! The ways in which fleet itself can fail. A job that fails is an [`Outcome`](crate::Outcome).

use std::{fmt, ops::Deref, path::PathBuf, sync::Arc};

use fleet_core::{Failure, Hint, text};

/// A result with fleet's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why fleet could not do what it was asked, by what the caller should do next.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// An argument or a job file is wrong.
    Input(Problem),
    /// The config, or a project's file, is wrong.
    Config(Problem),
    /// There is no such job, batch or conversation.
    NotFound(Problem),
    /// An id or a name could mean several things.
    Ambiguous(Problem),
    /// The job or conversation is in use. Asking again later may work.
    Busy(Problem),
    /// A job asks for more than it has been granted.
    NotPermitted(Problem),
    /// No account can be used now. The failure's kind says whether waiting will help.
    Unavailable(Failure),
    /// fleet's state cannot be read or written. What was stored before is kept.
    Store {
        /// The file or folder.
        path: PathBuf,
        /// What went wrong.
        cause: Problem,
    },
    /// The fleet was closed before the work ended.
    Closed,
}

/// What is wrong, and what the caller can do about it. It derefs to the first, as text.
#[derive(Clone, Debug)]
pub struct Problem {
    message: String,
    hint: Option<Hint>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Whether the request itself was turned down, so that nothing was run or stored.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Unavailable(_) | Self::Store { .. } | Self::Closed)
    }

    /// The failure, if it only means "not now", as [`Outcome::not_now`](crate::Outcome::not_now)
    /// gives it for a job.
    pub fn not_now(&self) -> Option<&Failure> {
        match self {
            Self::Unavailable(failure) if failure.kind.is_temporary() => Some(failure),
            _ => None,
        }
    }

    /// The next step, where that is the caller's to take.
    pub fn hint(&self) -> Option<&Hint> {
        match self {
            Self::Unavailable(failure) => failure.hint.as_ref(),
            other => other.problem()?.hint.as_ref(),
        }
    }

    /// The message, with its hint in the words of `advice`.
    pub fn worded(&self, advice: impl Fn(&Hint) -> String) -> String {
        let cause = match self {
            Self::Unavailable(failure) => failure.message.clone(),
            Self::Store { path, cause } => {
                format!("cannot use {}: {}", path.display(), cause.message)
            }
            other => other.problem().map_or("the fleet was closed", |problem| problem).to_owned(),
        };
        match self.hint() {
            Some(hint) => text::sentences(&cause, &advice(hint)),
            None => cause,
        }
    }

    fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Input(problem)
            | Self::Config(problem)
            | Self::NotFound(problem)
            | Self::Ambiguous(problem)
            | Self::Busy(problem)
            | Self::NotPermitted(problem)
            | Self::Store { cause: problem, .. } => Some(problem),
            Self::Unavailable(_) | Self::Closed => None,
        }
    }

    /// Turns a request down for what git said of it.
    pub(crate) fn refused_by_git(failure: Failure) -> Self {
        Self::Input(failure.message.into())
    }

    /// Says where a piece of bad input is.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        if let Self::Input(problem) | Self::Config(problem) | Self::NotPermitted(problem) =
            &mut self
        {
            problem.message = format!("{place}: {}", problem.message);
        }
        self
    }

    /// Blames bad input on the config that it was read from.
    pub(crate) fn in_config(self) -> Self {
        match self {
            Self::Input(problem) => Self::Config(problem),
            other => other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(Hint::to_string))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.problem()?.source.as_deref()?)
    }
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, source: None }
    }

    pub(crate) fn hinting(self, hint: impl Into<Option<Hint>>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Problem {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl Deref for Problem {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => f.write_str(&text::sentences(&self.message, &hint.to_string())),
            None => f.write_str(&self.message),
        }
    }
}

/// Returns an error with a formatted message. It is [`Error::Input`], unless another variant is
/// named first, perhaps with a hint: `refuse!(Busy(hint), "…")`.
macro_rules! refuse {
    ($variant:ident $(($hint:expr))?, $($format:tt)+) => {
        return Err($crate::Error::$variant(
            $crate::Problem::new(format!($($format)+))$(.hinting($hint))?
        ))
    };
    ($($format:tt)+) => {
        $crate::error::refuse!(Input, $($format)+)
    };
}

pub(crate) use refuse;

/// Says that `what` cannot be had, since the Cargo feature that it needs was not built.
pub(crate) fn left_out(what: &str, feature: &str) -> String {
    format!("{what} needs fleet's `{feature}` feature, which this build lacks")
}
