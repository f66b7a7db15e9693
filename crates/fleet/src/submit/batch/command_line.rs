//! Keeps secrets out of the command line that is stored with a batch.

use fleet_core::text;
use fleet_process::{Host, Redactor, secrets::looks_secret};

use crate::{setup::Setup, store::CommandLine};

const MASK: &str = "[redacted]";
/// Stands on both sides of the name of a variable that held a secret. No argument can have it.
const GAP: char = '\0';
const LONGEST_WORD: usize = 1000;

pub(super) fn without_secrets(mut line: CommandLine, setup: &Setup) -> CommandLine {
    let redactor = Redactor::new(setup.secrets().to_vec());
    for word in &mut line.words {
        *word = text::clip(&masked(word, &redactor), LONGEST_WORD);
    }
    if let Some(command) = &mut line.notify {
        for (name, value) in setup.host.env.iter() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && redactor.finds_secret_in(value.as_bytes())
            {
                *command = command.replace(value, &format!("{GAP}{name}{GAP}"));
            }
        }
        *command = masked(command, &redactor);
    }
    line
}

/// Masks the known secrets, whatever looks like a token, and passwords in URLs and assignments.
fn masked(text: &str, redactor: &Redactor) -> String {
    let ends_piece = |c: char| c.is_whitespace() || "'\"?&;".contains(c);
    let mut masked = String::new();
    for part in text.split_inclusive(ends_piece) {
        let piece = part.trim_end_matches(ends_piece);
        let (name, value) = piece.split_once('=').unwrap_or(("", piece));
        // What a shell fills in later, or a variable will, is not in the text.
        let is_literal = !value.is_empty() && !value.contains(['$', GAP]);
        let as_variable = name.trim_start_matches('-').replace('-', "_");
        if is_literal && looks_secret(&as_variable, value) {
            masked += &piece[..piece.len() - value.len()];
            masked += MASK;
            masked += &part[piece.len()..];
        } else {
            masked += part;
        }
    }
    redactor.message(&mut masked);
    masked
}

impl CommandLine {
    /// Its `notify` command, with each secret taken from the variable that held it. The error says
    /// what it cannot be given back.
    pub fn notify_command(&self, host: &Host) -> Result<Option<String>, String> {
        let Some(stored) = &self.notify else { return Ok(None) };
        if stored.contains(MASK) {
            return Err("a secret, which was not stored".to_owned());
        }
        let mut command = String::new();
        for (place, part) in stored.split(GAP).enumerate() {
            if place % 2 == 0 {
                command += part;
            } else {
                let missing = || format!("the value of ${part}, which is not set here");
                command += host.var(part).ok_or_else(missing)?;
            }
        }
        Ok(Some(command))
    }
}
