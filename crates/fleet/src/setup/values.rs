//! Checks on single values, wherever they were written.

use std::time::Duration;

use fleet_core::{Budget, Options, text};

use crate::Error;

/// A bad value, and the key that it was given for.
pub(crate) struct Flaw {
    pub(crate) key: &'static str,
    pub(crate) cause: String,
}

impl Flaw {
    pub(crate) fn new(key: &'static str, cause: impl Into<String>) -> Self {
        Self { key, cause: cause.into() }
    }
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        Self::Input(flaw.cause.into())
    }
}

pub(crate) fn check_options(options: &Options) -> Result<(), Flaw> {
    check_ceiling(options.ceiling)?;
    check_timeout("timeout", options.timeout)?;
    // A program can make one that no text stands for, and the store could not read that back.
    if let Some(Err(cause)) = options.budget.map(|budget| budget.to_string().parse::<Budget>()) {
        return Err(Flaw::new("budget", cause));
    }
    if options.prefer.as_ref().is_some_and(Vec::is_empty) {
        return Err(Flaw::new("prefer", "`prefer` names no account"));
    }
    check_word("base", options.base.as_deref())?;
    check_word("escalate", options.escalate.as_deref())?;
    check_word("escalate_effort", options.escalate_effort.as_deref())?;
    if let Some(pattern) = options
        .protect
        .iter()
        .flatten()
        .find(|it| it.starts_with('!') || it.split('/').any(|part| part == ".."))
    {
        let cause = format!(
            "`protect` takes paths inside the project, with no `!` or `..`, and not `{}`",
            text::clip(pattern, 80)
        );
        return Err(Flaw::new("protect", cause));
    }
    check_word("model", options.model.as_deref())?;
    check_word("effort", options.effort.as_deref())
}

pub(crate) fn check_ceiling(percent: Option<f64>) -> Result<(), Flaw> {
    match percent {
        // Below 1 it is far more likely a fraction than a wish to run nothing.
        None | Some(1.0..=100.0) => Ok(()),
        Some(other) => Err(Flaw::new(
            "ceiling",
            format!("a ceiling is a percentage from 1 to 100, not {other}"),
        )),
    }
}

pub(crate) fn check_timeout(key: &'static str, timeout: Option<Duration>) -> Result<(), Flaw> {
    match timeout {
        Some(Duration::ZERO) => Err(Flaw::new(key, "a timeout must be longer than 0")),
        _ => Ok(()),
    }
}

/// Checks a value that goes in a vendor's argv.
pub(crate) fn check_word(key: &'static str, word: Option<&str>) -> Result<(), Flaw> {
    let odd = |word: &&str| {
        word.is_empty()
            || word.len() > 200
            || word.starts_with('-')
            || word.contains(char::is_control)
    };
    match word.filter(odd) {
        Some(word) => {
            Err(Flaw::new(key, format!("{:?} is not a valid {key}", text::clip(word, 80))))
        }
        None => Ok(()),
    }
}
