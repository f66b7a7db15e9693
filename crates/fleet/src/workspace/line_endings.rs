//! The settings by which git chooses how the lines of a file end.

use serde::{Deserialize, Serialize};

use super::git::Config;

/// A batch keeps those that it began with. Otherwise a person who changed them would give its later
/// jobs other bytes for the same commit, and a check might fail on those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LineEndings {
    autocrlf: String,
    eol: String,
}

impl LineEndings {
    pub(super) fn of(config: &Config) -> Self {
        Self {
            autocrlf: config.get("core.autocrlf").unwrap_or("false").to_owned(),
            eol: config.get("core.eol").unwrap_or("native").to_owned(),
        }
    }

    pub(super) fn settings(&self) -> [(&'static str, &str); 2] {
        [("core.autocrlf", &self.autocrlf), ("core.eol", &self.eol)]
    }
}
