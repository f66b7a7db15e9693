//! One row of a batch in a report.

use std::collections::BTreeSet;

use fleet_core::{FailureKind, Input, Outcome, Step, text};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::store::{JobState, ReportRow};

const LONGEST_NAME: usize = 120;
const LONGEST_TEXT: usize = 2000;
/// An `ok` job's answer is only hinted at, since there can be very many.
const LONGEST_ANSWER: usize = 300;
/// The fields that say best what a row is about, best first.
const TELLING_FIELDS: [&str; 5] = ["line", "path", "file", "name", "title"];

/// One row of a batch, as its latest follow-up has left it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// What to call it: its id, else its value, else the start of its prompt.
    pub name: String,
    /// fleet's id for the job that counts for it, which is the one to show or to resume.
    pub job: String,
    /// The caller's id for it.
    pub id: Option<String>,
    /// The values that its prompt was made from.
    pub input: Input,
    /// Where that job stands.
    pub state: JobState,
    /// The account that did the work.
    pub account: Option<String>,
    /// The model, where it is known.
    pub model: Option<String>,
    /// What is wrong, if anything is.
    pub message: Option<String>,
    /// The end of a failed check's output, a merge's complaint, or the start of what the agent said.
    pub evidence: String,
    /// When trying again should work, if that is known.
    pub retry_at: Option<Timestamp>,
    /// How often its work was sent back, by its check, its review or a merge.
    pub repairs: usize,
    /// Whether the `escalate` options took it over.
    pub escalated: bool,
    /// How many files it changed, if it could write.
    pub files: Option<usize>,
    /// The branch that holds its work.
    pub branch: Option<String>,
    /// The commit that the branch started from.
    pub base: Option<String>,
    /// The commit in which it landed.
    pub commit: Option<String>,
}

impl Row {
    /// It takes the label and the values out of `stored`.
    pub(super) fn new(stored: &mut ReportRow, state: JobState) -> Self {
        let steps = stored.first.iter().chain(&stored.later).flat_map(|it| &it.attempts);
        let steps = steps.filter(|attempt| attempt.error.is_none_or(|kind| !kind.is_temporary()));
        let count = |step| steps.clone().filter(|attempt| attempt.step == step).count();
        let mut row = Self {
            name: name(stored.label.as_deref(), &stored.input)
                .unwrap_or_else(|| first_line(&stored.prompt)),
            job: stored.id.clone(),
            id: stored.label.take(),
            input: std::mem::take(&mut stored.input),
            state,
            account: None,
            model: None,
            message: None,
            evidence: String::new(),
            retry_at: None,
            repairs: count(Step::Repair),
            escalated: count(Step::Escalation) > 0,
            files: None,
            branch: None,
            base: None,
            commit: None,
        };
        if let Some(outcome) = stored.standing() {
            row.take_outcome(outcome);
        }
        if let (Some(first), Some(later)) = (&stored.first, &stored.later) {
            let files = BTreeSet::from_iter(first.changed.iter().chain(&later.changed).flatten());
            row.files = row.files.map(|_| files.len());
        }
        row
    }

    fn take_outcome(&mut self, outcome: &Outcome) {
        self.job.clone_from(&outcome.job);
        self.account.clone_from(&outcome.account);
        self.model.clone_from(&outcome.model);
        self.branch.clone_from(&outcome.branch);
        self.base.clone_from(&outcome.base);
        self.files = outcome.changed.as_ref().map(Vec::len);
        self.evidence = evidence(outcome);
        if let Some(failure) = &outcome.error {
            self.message = Some(text::clip(&failure.message, LONGEST_TEXT));
            self.retry_at = failure.retry_at;
        }
    }

    /// Puts a merge's complaint in place of what the job said.
    pub(super) fn blame(&mut self, evidence: &str) {
        self.evidence = text::tail(evidence.trim_end(), LONGEST_TEXT).to_owned();
    }
}

fn evidence(outcome: &Outcome) -> String {
    let is_of_check = outcome.error.as_ref().is_some_and(|it| it.kind == FailureKind::Check);
    match &outcome.check {
        Some(check) if is_of_check && check.passed != Some(true) => {
            text::tail(check.output.trim_end(), LONGEST_TEXT).to_owned()
        }
        _ if outcome.uncommitted => text::clip(&outcome.notes.join("\n"), LONGEST_TEXT),
        _ if outcome.is_ok() => text::clip(outcome.text.trim(), LONGEST_ANSWER),
        _ => text::clip(outcome.text.trim(), LONGEST_TEXT),
    }
}

/// What to call a row that has an id or values.
pub(crate) fn name(id: Option<&str>, input: &Input) -> Option<String> {
    if let Some(id) = id {
        return Some(id.to_owned());
    }
    let telling = TELLING_FIELDS.iter().find_map(|field| written(input.get(*field)?));
    let name =
        telling.unwrap_or_else(|| Vec::from_iter(input.values().filter_map(written)).join(", "));
    (!name.is_empty()).then(|| text::clip(&name, LONGEST_NAME))
}

/// A value in a few words, if it has any.
fn written(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(first_line(text)),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub(crate) fn first_line(text: &str) -> String {
    text::clip(text.trim().lines().next().unwrap_or_default(), LONGEST_NAME)
}
