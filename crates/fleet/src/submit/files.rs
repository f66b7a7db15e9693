//! Reads the files that `system` and `schema` name.

use std::path::{Path, PathBuf};

use fleet_core::Options;
use fleet_process::Host;
use serde_json::Value;

use crate::{Error, Problem, Result, config::read_text, error::refuse};

/// Replaces the names of files in `options` by their content, and lists those files. Relative names
/// start at `folder`, and `confined` ones must stay inside it.
pub(crate) fn load(
    options: &mut Options,
    host: &Host,
    folder: &Path,
    confined: bool,
) -> Result<Vec<PathBuf>> {
    let mut reader = Reader { host, folder, confined, files_read: Vec::new() };
    if let Some(system) = &mut options.system {
        let lines = system.lines().map(|line| reader.expand_line(line));
        *system = lines.collect::<Result<Vec<_>>>()?.join("\n");
    }
    if let Some(schema) = &mut options.schema {
        if let Value::String(name) = schema {
            let path = reader.locate(name)?;
            let invalid = |error| {
                Error::Input(
                    Problem::new(format!("{}: not JSON: {error}", path.display())).caused_by(error),
                )
            };
            *schema = serde_json::from_str(&reader.read(&path)?).map_err(invalid)?;
        }
        crate::schema::check(schema).map_err(|cause| Error::Input(cause.into()))?;
    }
    Ok(reader.files_read)
}

struct Reader<'a> {
    host: &'a Host,
    folder: &'a Path,
    confined: bool,
    files_read: Vec<PathBuf>,
}

impl Reader<'_> {
    /// A line that is only `@path` stands for that file, or for that folder's skill. A path has a
    /// slash or a dot in it, so that `@here` and `@param x` stay text.
    fn expand_line(&mut self, line: &str) -> Result<String> {
        let is_path = |name: &&str| {
            name.starts_with(['/', '.', '~']) || name.contains(['/', '.']) && !name.contains(' ')
        };
        let Some(name) = line.trim_end().strip_prefix('@').filter(is_path) else {
            return Ok(line.to_owned());
        };
        let path = self.locate(name).map_err(|error| match error {
            Error::Input(cause) => Error::Input(
                format!("{cause}. If `@{name}` is meant as text, put a space before it").into(),
            ),
            other => other,
        })?;
        if !path.is_dir() {
            return self.read(&path);
        }
        let skill = self.read(&self.locate(&format!("{name}/SKILL.md"))?)?;
        Ok(format!("This skill's files are in {}.\n\n{skill}", path.display()))
    }

    fn locate(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(self.host.expand(name));
        match dunce::canonicalize(&path) {
            Ok(real) if self.confined && !real.starts_with(self.folder) => {
                refuse!(
                    NotPermitted,
                    "a job can only name files in its own folder, and {name} is outside it"
                )
            }
            Ok(real) => Ok(real),
            Err(error) => refuse!("cannot read {}: {error}", path.display()),
        }
    }

    fn read(&mut self, path: &Path) -> Result<String> {
        self.files_read.push(path.to_owned());
        read_text(path)?
            .ok_or_else(|| Error::Input(format!("{} does not exist", path.display()).into()))
    }
}
