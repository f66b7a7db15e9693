//! Tells a job file's format from its name or from its content.

use std::{path::Path, str::FromStr};

use fleet_core::text;

use super::{Rows, json, markdown, table, yaml};

const WORKBOOKS: &[&str] = &["xlsx", "xlsm", "xls", "ods", "numbers"];
/// The endings of the other formats that a list of jobs or of outcomes might be thought to have.
const FOREIGN: &[&str] = &[
    "toml", "ini", "xml", "opml", "plist", "html", "htm", "json5", "org", "rst", "adoc", "tex",
    "pdf", "doc", "docx", "odt", "rtf", "sql", "db", "db-wal", "db-shm", "sqlite", "sqlite3",
    "parquet", "arrow", "avro", "zip", "tar", "gz", "tgz", "bz2", "xz", "zst",
];

/// The layout of a job file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// JSON Lines, or a JSON array. Each item is an object of fields, or a prompt.
    Json,
    /// CSV or TSV, with a header.
    Table,
    /// A prompt on each line.
    Lines,
    /// A Markdown checklist. Each unticked item is a prompt, with what is nested under it.
    Markdown,
    /// A YAML list. Each item is a mapping of fields, or a prompt.
    Yaml,
}

impl Format {
    /// The format that the ending of `path` names.
    pub fn of(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.parse().ok()
    }

    /// The format that text is meant to have, valid or not. It is `None` for a foreign one.
    pub(super) fn sniff(text: &str, rows: &Rows) -> Option<Self> {
        let has_checkbox = markdown::has_checkbox(text);
        // A checklist looks like a YAML list, and a prompt in any format may hold a checklist.
        let format = if yaml::is_likely(text, rows) {
            if has_checkbox && !yaml::has_block_of_text(text) { Self::Markdown } else { Self::Yaml }
        } else if has_checkbox && text.trim_start().starts_with('#') {
            Self::Markdown
        } else if json::is_likely(text) {
            Self::Json
        } else if looks_foreign(text) {
            return None;
        } else if table::is_likely(text, rows) {
            Self::Table
        } else if has_checkbox || markdown::is_likely(text) {
            Self::Markdown
        } else {
            Self::Lines
        };
        Some(format)
    }
}

/// Whether `path` names a spreadsheet's own kind of file, which fleet neither reads nor writes.
pub fn is_workbook(path: &Path) -> bool {
    ends_in(path, WORKBOOKS)
}

/// Whether `path` names any format that fleet neither reads nor writes, such as TOML or XML.
pub fn is_foreign(path: &Path) -> bool {
    is_workbook(path) || ends_in(path, FOREIGN)
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    endings.iter().any(|ending| extension.eq_ignore_ascii_case(ending))
}

/// Whether text is XML, HTML, or TOML with a list of tables.
fn looks_foreign(text: &str) -> bool {
    let text = text.trim();
    let is_toml_table = |line: &str| line.starts_with("[[") && line.trim_end().ends_with("]]");
    (text.starts_with('<') && text.ends_with('>') && text.contains("</"))
        || (text.lines().any(is_toml_table) && text.contains('='))
}

impl FromStr for Format {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        const WORDS: [&str; 7] = ["jsonl", "json", "csv", "tsv", "yaml", "markdown", "lines"];
        match word.to_lowercase().as_str() {
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "csv" | "tsv" => Ok(Self::Table),
            "yaml" | "yml" => Ok(Self::Yaml),
            "markdown" | "md" | "mdx" => Ok(Self::Markdown),
            "lines" => Ok(Self::Lines),
            _ => Err(text::unknown("format", word, &WORDS)),
        }
    }
}
