//! Keeps tokens out of everything that fleet stores or prints.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::Regex;
use serde::{Serialize, de::DeserializeOwned};

const MASK: &str = "[redacted]";
/// What `text::clip` leaves where it cuts.
const CUT: char = '…';
/// Anything shorter is a placeholder, and masking it would garble ordinary words.
const SHORTEST_SECRET: usize = 8;

/// Masks secrets in text.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
}

impl Redactor {
    /// Masks each of `secrets`.
    pub fn new(mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        // One secret may hold another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets }
    }

    /// Masks the known secrets in an agent's words, and changes nothing else.
    pub fn speech(&self, text: &mut String) {
        for secret in &self.secrets {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    /// Masks the known secrets anywhere in `value`. If that makes nonsense of it, it is emptied.
    pub fn value<T: Serialize + DeserializeOwned + Default>(&self, value: &mut T) {
        let written = || serde_json::to_string(value).ok();
        let Some(written) = (!self.secrets.is_empty()).then(written).flatten() else { return };
        let mut masked = written.clone();
        self.speech(&mut masked);
        if masked != written {
            *value = serde_json::from_str(&masked).unwrap_or_default();
        }
    }

    /// As [`speech`](Self::speech), for text that may have been clipped in the middle of a secret.
    pub(crate) fn excerpt(&self, text: &mut String) {
        self.speech(text);
        if self.secrets.is_empty() || !text.contains(CUT) {
            return;
        }
        let mask = |part: &str| {
            let Some(kept) = part.strip_suffix(CUT) else { return part.to_owned() };
            match self.begun_at_end_of(kept) {
                length @ SHORTEST_SECRET.. => {
                    format!("{}{MASK}{CUT}", &kept[..kept.len() - length])
                }
                _ => part.to_owned(),
            }
        };
        *text = text.split_inclusive(CUT).map(mask).collect();
    }

    /// Masks the known secrets in a program's message, and whatever else looks like a token.
    pub fn message(&self, text: &mut String) {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            let jwt = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*";
            let prefixed = r"\b(sk-|crsr_|gh[opsur]_|github_pat_|AIza|ya29\.)[\w-]{12,}";
            let bearer = r"\bBearer [\w.~+/=-]{16,}";
            Regex::new(&[jwt, prefixed, bearer].join("|")).expect("a valid pattern")
        });
        self.excerpt(text);
        *text = TOKEN.replace_all(text, MASK).into_owned();
    }

    /// Masks one piece of a stream. An ending that could begin a secret waits in `held`.
    pub(crate) fn piece(&self, held: &mut String, text: &mut String) {
        if self.secrets.is_empty() {
            return;
        }
        text.insert_str(0, &std::mem::take(held));
        self.speech(text);
        *held = text.split_off(text.len() - self.begun_at_end_of(text));
    }

    /// The length of the longest start of a secret that `text` ends with.
    fn begun_at_end_of(&self, text: &str) -> usize {
        let open_length = |secret: &String| {
            let mut starts = (1..secret.len()).rev().filter_map(|length| secret.get(..length));
            starts.find(|start| text.ends_with(start)).map(str::len)
        };
        self.secrets.iter().filter_map(open_length).max().unwrap_or(0)
    }
}

/// The values of those variables whose names say that they are secret.
pub(crate) fn secret_values(env: &BTreeMap<String, String>) -> impl Iterator<Item = &str> {
    const MARKS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PAT"];
    env.iter()
        .filter(|(name, _)| name.to_uppercase().split('_').any(|word| MARKS.contains(&word)))
        .map(|(_, value)| value.as_str())
}
