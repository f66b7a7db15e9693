//! Cursor's errors over ACP, which come as the last piece of the answer.

use fleet_core::{Failure, FailureKind, Hint};

use crate::{Profile, cursor::errors, transport::acp::ProgramText};

/// What it says for a model that the plan lacks, a revoked key or an outdated program alike.
const CHECK_SETTINGS: &str = "Check your settings to continue";
/// What it says when the model's provider refuses the prompt.
const PROMPT_REFUSED: &str = "Request blocked We are unable";
const SENTENCES: [&str; 4] = [
    "Please sign in to continue",
    "Upgrade your plan to continue",
    "Add a payment method to continue",
    CHECK_SETTINGS,
];
const OPENINGS: [&str; 5] = [
    "Error: [",
    "Error: RetriableError:",
    "Error: NonRetriableError:",
    "Error: ActionRequiredError:",
    PROMPT_REFUSED,
];

/// Cursor sends an error whole and after a blank line, and then ends the turn as usual.
pub(super) fn program_text(piece: &str) -> Option<ProgramText> {
    let text = piece.trim();
    let is_error = piece.starts_with("\n\nError: ")
        || SENTENCES.contains(&text)
        || OPENINGS.iter().any(|opening| text.starts_with(opening));
    is_error.then_some(ProgramText::KnownError)
}

/// The failure that one of those errors reports, for a run of `model`.
pub(super) fn explain(profile: &Profile, message: &str, model: &str) -> Option<Failure> {
    if message.contains(PROMPT_REFUSED) {
        return Some(FailureKind::Invalid.because(message).advise("Reword the prompt"));
    }
    if message == CHECK_SETTINGS {
        let failure = FailureKind::Invalid.because(message).hinting(Hint::CheckHealth);
        return Some(failure.advise("The plan may lack this model"));
    }
    errors::classify(profile, message, model)
}
