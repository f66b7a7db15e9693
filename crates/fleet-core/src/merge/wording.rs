//! What a merge writes in a commit, and says to an agent.

use super::LeftOutCause;
use crate::text;

const SUBJECT_BYTES: usize = 100;
const FILES_SHOWN: usize = 100;
const EVIDENCE_BYTES: usize = 8 << 10;

/// One line for a row's commit: the start of its `prompt`, after its `name` unless that is in it.
pub fn subject(name: Option<&str>, prompt: &str) -> String {
    let mut subject = text::clip(prompt.trim().lines().next().unwrap_or_default(), SUBJECT_BYTES);
    if let Some(name) = name.filter(|name| !has_word(&subject, name)) {
        let name = text::clip(name, SUBJECT_BYTES);
        let room = SUBJECT_BYTES.saturating_sub(name.len()).max(SUBJECT_BYTES / 3);
        subject = format!("{name}: {}", text::clip(&subject, room));
    }
    subject.replace(char::is_control, " ").trim().to_owned()
}

/// Whether `word` is in `line`, other than as a part of a longer word.
fn has_word(line: &str, word: &str) -> bool {
    line.match_indices(word).any(|(at, _)| {
        !line[..at].ends_with(char::is_alphanumeric)
            && !line[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

/// The message that sends a row's work back. `evidence` is the files in conflict, or what `check` said.
pub fn repair_message(cause: LeftOutCause, check: Option<&str>, evidence: &str) -> String {
    let evidence = text::quoted(text::tail(evidence, EVIDENCE_BYTES));
    let moved = "Other jobs' work has been merged, and your files now hold it as well as yours.";
    match (cause, check) {
        (LeftOutCause::Check, Some(check)) => format!(
            "Make your change pass beside the work of other jobs.\n\n{moved} This check passes \
             without your change, and fails with it:\n\n{}\nThe end of its output:\n\n{evidence}\n\
             Mend your change so that it passes and still does your task. Do not undo their work.",
            text::quoted(check)
        ),
        _ => format!(
            "Resolve the conflicts between your change and the work of other jobs.\n\n{moved} \
             These files are in conflict:\n\n{evidence}\nTheir lines follow `<<<<<<<`, and yours \
             follow `=======`. A file with no markers is binary, or one side has deleted or moved \
             it. Edit the files so that they do what both sides meant, and remove every marker. \
             No git command is needed."
        ),
    }
}

/// The files of a conflict, one to a line.
pub fn listed(files: &[String]) -> String {
    let shown = files.iter().take(FILES_SHOWN).map(|file| file.replace(char::is_control, "?"));
    let mut lines = Vec::from_iter(shown);
    if files.len() > FILES_SHOWN {
        lines.push(format!("and {} more", files.len() - FILES_SHOWN));
    }
    lines.join("\n")
}
