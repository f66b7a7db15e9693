//! Keeps secrets out of the command line that is stored with a batch.

use fleet_core::text;
use fleet_process::{Host, Redactor, secrets::looks_secret};

use crate::{setup::Setup, store::CommandLine};

const MASK: &str = "[redacted]";
/// Stands on both sides of the name of a variable that held a secret. No argument can have it.
const GAP: char = '\0';
const QUOTES: [char; 2] = ['\'', '"'];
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

/// Masks the known secrets, whatever looks like a token, and passwords in URLs, assignments and flags.
pub(crate) fn masked(text: &str, redactor: &Redactor) -> String {
    let text = without_secret_arguments(text);
    let ends_piece = |c: char| c.is_whitespace() || "'\"?&;".contains(c);
    let mut masked = String::new();
    for part in text.split_inclusive(ends_piece) {
        let piece = part.trim_end_matches(ends_piece);
        let (name, value) = piece.split_once('=').unwrap_or(("", piece));

        if is_literal(value) && looks_secret(&as_variable(name), value) {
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

/// Masks the `X` of `--password X`, `TOKEN='X'` and `-u name:X`, in a command that is quoted inside another too.
fn without_secret_arguments(mut text: &str) -> String {
    let mut masked = String::new();
    let mut previous = "";
    while !text.is_empty() {
        let (word, rest) = text.split_at(first_word_length(text));
        text = rest;
        let (name, value) = match word.split_once('=') {
            _ if previous.starts_with('-') && !previous.contains('=') && !word.starts_with('-') => {
                (previous, word)
            }
            Some((name, value)) if !name.contains(QUOTES) => (name, value),
            _ => ("", word),
        };
        let is_login = ["-u", "-U", "--user", "--proxy-user"].contains(&name);
        let secret = match value.split_once(':') {
            Some((_, password)) if is_login => password.trim_end_matches(QUOTES),
            _ if looks_secret(&as_variable(name), "") => value.trim_matches(QUOTES),
            _ => "",
        };
        if !word.starts_with(ends_word)
            && is_literal(secret)
            && let Some((before, after)) = word.rsplit_once(secret)
        {
            masked += &format!("{before}{MASK}{after}");
        } else if let Some(inside) =
            word.strip_prefix(QUOTES).and_then(|it| it.strip_suffix(QUOTES))
        {
            masked += &format!(
                "{}{}{}",
                &word[..1],
                without_secret_arguments(inside),
                &word[word.len() - 1..]
            );
        } else {
            masked += word;
        }
        if !word.trim().is_empty() {
            previous = word;
        }
    }
    masked
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || ";&|".contains(c)
}

/// The length of a shell's first word, or of the character that ends one.
fn first_word_length(text: &str) -> usize {
    let mut quote = None;
    for (at, c) in text.char_indices() {
        match quote {
            None if ends_word(c) => return if at == 0 { c.len_utf8() } else { at },
            None if QUOTES.contains(&c) => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
    }
    text.len()
}

/// What a shell fills in later, or a variable will, is not in the text.
fn is_literal(value: &str) -> bool {
    !value.is_empty() && !value.contains(['$', GAP])
}

fn as_variable(flag: &str) -> String {
    flag.trim_start_matches('-').replace('-', "_")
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
