//! Tells which variables hold secrets.

use std::{collections::BTreeMap, path::Path};

/// A variable is secret if a word of its name is one of these,
const WORDS: &[&str] = &["KEY", "PAT", "PASS", "PWD", "AUTH", "DSN", "COOKIE", "WEBHOOK"];
/// or ends in one of these, as in `PGPASSWORD`,
const ENDINGS: &[&str] =
    &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIALS"];
/// unless its last word says that it only describes a secret.
const DESCRIPTIONS: &[&str] =
    &["FILE", "PATH", "DIR", "SOCK", "NAME", "TYPE", "METHOD", "MODE", "HOST", "DOMAIN"];
/// From this length on, a value of letters alone is no ordinary word.
const LONGER_THAN_WORDS: usize = 16;

/// The secrets among variables that the user wrote in the config.
pub fn configured(env: &BTreeMap<String, String>) -> impl Iterator<Item = &str> {
    env.iter().filter_map(|(name, value)| secret_in(name, value))
}

/// The secret in a variable of the machine's, unless masking it would garble ordinary text, as it
/// would for `POSTGRES_PASSWORD=postgres`.
pub(crate) fn inherited<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let secret = secret_in(name, value)?;
    let is_path = Path::new(secret).is_absolute() && Path::new(secret).exists();
    let is_number = secret.chars().all(|c| c.is_ascii_digit());
    let is_words = secret.chars().all(|c| c.is_alphabetic() || "-_. ".contains(c));
    let is_ordinary = (is_number || is_words) && secret.len() < LONGER_THAN_WORDS;
    (!is_path && !is_ordinary).then_some(secret)
}

/// Whether a variable's name, or a password in its URL, marks it as a secret.
pub fn looks_secret(name: &str, value: &str) -> bool {
    secret_in(name, value).is_some()
}

/// What a secret variable is set to, if it cannot be dropped: git stops at a gap in its settings.
pub fn filler(name: &str) -> Option<&'static str> {
    let is_setting = name.starts_with("GIT_CONFIG_KEY_") || name.starts_with("GIT_CONFIG_VALUE_");
    is_setting.then_some("fleet.withheld")
}

fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    if is_secret_name(name) { Some(value.trim()) } else { password_in_url(value) }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // The shell's folder, and the names of git's settings.
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let is_mark = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|e| word.ends_with(e));
    let is_description = name.rsplit('_').next().is_some_and(|last| DESCRIPTIONS.contains(&last));
    name.split('_').any(is_mark) && !is_description
}

/// The password of `scheme://user:password@host`, or the token of `scheme://token@host`.
fn password_in_url(value: &str) -> Option<&str> {
    const SHORTEST_TOKEN_IN_URL: usize = 20;
    let (_, rest) = value.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (login, _) = authority.rsplit_once('@')?;
    match login.split_once(':') {
        Some((_, password)) => Some(password),
        // Hosts of repositories take a token in the place of the name.
        None => Some(login).filter(|token| token.len() >= SHORTEST_TOKEN_IN_URL),
    }
}
