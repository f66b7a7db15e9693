//! The one spelling of a name that people write in several ways.

/// A field's name as fleet knows it: `File Path` is `file_path`.
pub(super) fn normalise(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}
