//! Keeps tokens out of everything that fleet stores or prints.

use std::{fmt, sync::LazyLock};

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

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Redactor {
    /// Masks each of `secrets`.
    pub fn new(mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        let in_json: Vec<String> = secrets.iter().filter_map(|secret| escaped(secret)).collect();
        secrets.extend(in_json);
        // The longest go first, since one secret may hold another.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        secrets.dedup();
        Self { secrets }
    }

    /// Whether it knows no secret.
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Whether `content` holds a known secret.
    pub fn finds_secret_in(&self, content: &[u8]) -> bool {
        self.secrets.iter().any(|secret| memchr::memmem::find(content, secret.as_bytes()).is_some())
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
        if self.secrets.is_empty() {
            return;
        }
        let Ok(written) = serde_json::to_string(value) else { return };
        let mut masked = written.clone();
        self.speech(&mut masked);
        if masked != written {
            *value = serde_json::from_str(&masked).unwrap_or_default();
        }
    }

    /// As [`speech`](Self::speech), for text that may have been clipped in the middle of a secret.
    pub fn excerpt(&self, text: &mut String) {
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
    pub fn piece(&self, held: &mut String, text: &mut String) {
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
            let (secret, text) = (secret.as_bytes(), text.as_bytes());
            let end = &text[text.len().saturating_sub(secret.len() - 1)..];
            let mut candidates = memchr::memchr_iter(secret[0], end).map(|at| &end[at..]);
            candidates.find(|start| secret.starts_with(start)).map(<[u8]>::len)
        };
        self.secrets.iter().filter_map(open_length).max().unwrap_or(0)
    }
}

/// `secret` as it stands inside a JSON string, if that differs.
fn escaped(secret: &str) -> Option<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let inside = &quoted[1..quoted.len() - 1];
    (inside != secret).then(|| inside.to_owned())
}
