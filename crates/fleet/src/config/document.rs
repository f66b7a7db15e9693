//! Reads a TOML file into a type, with errors that name the file, the line and the nearest key.

use std::{io::Read, ops::Range, path::Path};

use fleet_core::text;
use serde::de::DeserializeOwned;
use toml::{Spanned, de::DeTable};

use crate::{Error, Problem, Result};

const MAX_BYTES: u64 = 10 << 20;
/// serde's names for numbers, and a person's.
const NUMBERS: [(&str, &str); 5] = [
    ("f64", "a number"),
    ("i32", "a whole number"),
    ("u32", "a whole number from 0"),
    ("u64", "a whole number from 0"),
    ("a nonzero u32", "a whole number from 1"),
];

/// Reads a small text file as an editor may have saved it. `None` means that there is none.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>> {
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| decode(file).take(MAX_BYTES + 1).read_to_string(&mut text));
    match read {
        Ok(length) if length as u64 > MAX_BYTES => Err(Error::Input("the limit is 10 MB".into())),
        Ok(_) => Ok(Some(text)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::Input(Problem::new(error.to_string()).caused_by(error))),
    }
    .map_err(|error| error.at(path.display()))
}

pub(super) struct Document<'a> {
    pub(super) path: &'a Path,
    pub(super) text: &'a str,
}

impl<'a> Document<'a> {
    pub(super) fn table(&self) -> Result<Spanned<DeTable<'a>>> {
        DeTable::parse(self.text).map_err(|error| self.explain(&error))
    }

    pub(super) fn read<T: DeserializeOwned>(&self, table: Spanned<DeTable<'a>>) -> Result<T> {
        T::deserialize(toml::Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    /// An error at `span`. It does not quote the line, which may hold a secret.
    pub(super) fn error(&self, span: Range<usize>, message: impl Into<Problem>) -> Error {
        let line = self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        Error::Config(message.into()).at(format_args!("{}:{line}", self.path.display()))
    }

    /// An error at the key that `path` leads to, or at the nearest table above it.
    pub(super) fn error_at(&self, path: &[&str], message: impl Into<Problem>) -> Error {
        let root = self.table().ok();
        let mut table = root.as_ref().map(Spanned::get_ref);
        let mut span = 0..0;
        for name in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*name)) else {
                break;
            };
            table = value.get_ref().as_table();
            span = key.span();
        }
        self.error(span, message)
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let message = error.message();
        // serde writes "unknown field `x`, expected one of `a`, `b`".
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let mut message = match quoted.split_first() {
            Some((key, known)) if message.starts_with("unknown field") => {
                text::unknown("key", key, known)
            }
            // It would quote the text, which may be a key.
            _ if message.starts_with("invalid type: string") => {
                let expected = message.rsplit_once(", expected ").unwrap_or_default().1;
                format!("expected {expected}, and not text in quotes")
            }
            _ => message.to_owned(),
        };
        for (name, words) in NUMBERS {
            message = message.replace(&format!("expected {name}"), &format!("expected {words}"));
        }
        self.error(error.span().unwrap_or_default(), message)
    }
}

/// UTF-8, from UTF-8 or from UTF-16 with a byte-order mark.
pub(crate) fn decode(input: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}
