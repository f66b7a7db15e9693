//! Adds accounts to the user's config file.
//!
//! They are appended in place. So no byte of the user's is rewritten, and the file keeps its mode,
//! its owner and every link to it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use fleet_process::Host;

use super::{
    apply_document,
    document::{Document, decode, read_text},
};
use crate::{
    Error, Problem, Result,
    error::refuse,
    setup::{Setup, config_path},
};

const PREAMBLE: &str = "\
# fleet may send your code to each account below. Useful keys of an account:
#   ceiling = 90    keep a tenth of each window for yourself
#   slots = 4       jobs at once
#   model = \"...\"   the model for jobs that name none
";

/// The text of an `[accounts.NAME]` table.
#[derive(Clone, Debug)]
pub(super) struct Table(pub(super) String);

impl Table {
    pub(super) fn new(name: &str, vendor: &str) -> Self {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let key = if is_bare { name.to_owned() } else { toml::Value::from(name).to_string() };
        let table = Self(format!("\n[accounts.{key}]\n"));
        if name == vendor { table } else { table.with("vendor", vendor) }
    }

    pub(super) fn with(self, key: &str, value: impl Into<toml::Value>) -> Self {
        Self(format!("{}{key} = {}\n", self.0, value.into()))
    }
}

/// The user's config file, which need not exist yet.
pub struct ConfigFile {
    path: PathBuf,
    text: String,
    /// What it said when it was read.
    pub(super) setup: Setup,
}

impl std::fmt::Debug for ConfigFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ConfigFile").field("path", &self.path).finish_non_exhaustive()
    }
}

impl ConfigFile {
    /// Reads it, and fails if it has a mistake.
    pub fn read(host: &Host) -> Result<Self> {
        let path = config_path(host);
        let text = read_text(&path).map_err(Error::in_config)?.unwrap_or_default();
        Ok(Self { setup: load(host, &path, &text)?, path, text })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it would say with `tables` added. It fails if they could not be, and writes nothing.
    pub(super) fn rehearse(&self, tables: &str) -> Result<Setup> {
        match File::options().write(true).open(&self.path).and_then(|file| file.metadata()) {
            Ok(file) if !file.is_file() => refuse!(Config, "{} is not a file", self.path.display()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.cannot_write(error)),
            _ => self.load_with(&self.text, tables),
        }
    }

    /// Adds `tables` to the file as it is by now, which someone may have edited since it was read.
    pub(super) fn append(&self, tables: &str) -> Result<()> {
        self.rehearse(tables)?;
        let (mut file, bytes) = self.open().map_err(|error| self.cannot_write(error))?;
        let mut text = String::new();
        decode(&bytes[..]).read_to_string(&mut text).map_err(|error| self.cannot_write(error))?;
        self.load_with(&text, tables)?;
        let addition = encode_like(&bytes, &addition(&text, tables));
        file.write_all(&addition).and_then(|()| file.sync_all()).map_err(|error| {
            // Half a table would spoil the whole config. If this fails too, there is no more to try.
            let _ = file.set_len(bytes.len() as u64);
            self.cannot_write(error)
        })
    }

    /// The file, locked and read to its end.
    fn open(&self) -> io::Result<(File, Vec<u8>)> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut options = File::options();
        // It may come to hold keys, in `env`.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file =
            options.read(true).write(true).create(true).truncate(false).open(&self.path)?;
        // Some network file systems have no locks, and one person's config can do without.
        let _ = file.lock();
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok((file, bytes))
    }

    fn load_with(&self, text: &str, tables: &str) -> Result<Setup> {
        let whole = format!("{text}{}", addition(text, tables));
        load(&self.setup.host, &self.path, &whole).map_err(|error| {
            let problem = format!(
                "the config is left as it is, as it would not load with the new account: {error}"
            );
            Error::Config(problem.into())
        })
    }

    fn cannot_write(&self, error: io::Error) -> Error {
        let problem = Problem::new(format!("cannot write {}: {error}", self.path.display()));
        Error::Config(problem.caused_by(error))
    }
}

fn load(host: &Host, path: &Path, text: &str) -> Result<Setup> {
    let mut setup = Setup { host: host.clone(), ..Setup::default() };
    apply_document(&mut setup, &Document { path, text }).map_err(Error::in_config)?;
    Ok(setup)
}

/// What goes after `text` to add `tables`, with the same line endings.
fn addition(text: &str, tables: &str) -> String {
    let lead = match text.chars().last() {
        None => PREAMBLE,
        Some('\n') => "",
        Some(_) => "\n",
    };
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    format!("{lead}{tables}").replace('\n', ending)
}

/// `text` in the encoding of `file`. Windows PowerShell writes UTF-16.
fn encode_like(file: &[u8], text: &str) -> Vec<u8> {
    match file {
        [0xFF, 0xFE, ..] => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xFE, 0xFF, ..] => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}
