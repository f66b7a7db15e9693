//! Refuses a check that has values, in a build that has no templates.

use fleet_core::Input;

use crate::error::left_out;

pub(super) struct Expressions;

impl Expressions {
    pub(super) fn new(sources: &[&str]) -> Result<Self, String> {
        if sources.is_empty() {
            Ok(Self)
        } else {
            Err(left_out("a check with `{{ }}`", "job-files"))
        }
    }

    pub(super) fn evaluate(&self, _input: &Input) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }
}
