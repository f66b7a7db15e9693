//! Reads the files that `system` and `schema` name.

use std::path::{Path, PathBuf};

use fleet_core::Options;
use fleet_vendors::Host;
use serde_json::Value;

use crate::{Error, Result, config::read_text, error::refuse};

/// Replaces the names of files in `options` by their content. Relative names start at `folder`,
/// and `confined` ones must stay inside it.
pub(crate) fn load(
    options: &mut Options,
    host: &Host,
    folder: &Path,
    confined: bool,
) -> Result<()> {
    let locate = |name: &str| {
        let path = folder.join(host.expand(name));
        match dunce::canonicalize(&path) {
            Ok(real) if confined && !real.starts_with(folder) => {
                refuse!("a job can only name files in its own folder, and {name} is outside it")
            }
            Ok(real) => Ok(real),
            Err(error) => refuse!("cannot read {}: {error}", path.display()),
        }
    };
    if let Some(system) = &mut options.system {
        let lines = system.lines().map(|line| expand_line(line, &locate));
        *system = lines.collect::<Result<Vec<_>>>()?.join("\n");
    }
    if let Some(schema) = &mut options.schema {
        if let Value::String(name) = schema {
            let path = locate(name)?;
            let invalid = |error| Error::Input(format!("{}: not JSON: {error}", path.display()));
            *schema = serde_json::from_str(&read(&path)?).map_err(invalid)?;
        }
        crate::attempt::schema::compile(schema).map_err(Error::Input)?;
    }
    Ok(())
}

/// A line that is only `@path` stands for that file, or for that folder's skill. A path has a slash
/// or a dot in it, so that `@here` and `@param x` stay text.
fn expand_line(line: &str, locate: &impl Fn(&str) -> Result<PathBuf>) -> Result<String> {
    let is_path = |name: &&str| {
        name.starts_with(['/', '.', '~']) || name.contains(['/', '.']) && !name.contains(' ')
    };
    let Some(name) = line.trim_end().strip_prefix('@').filter(is_path) else {
        return Ok(line.to_owned());
    };
    let path = locate(name).map_err(|error| {
        Error::Input(format!("{error}. If `@{name}` is meant as text, put a space before it"))
    })?;
    if !path.is_dir() {
        return read(&path);
    }
    let skill = read(&locate(&format!("{name}/SKILL.md"))?)?;
    Ok(format!("This skill's files are in {}.\n\n{skill}", path.display()))
}

fn read(path: &Path) -> Result<String> {
    read_text(path)?.ok_or_else(|| Error::Input(format!("{} does not exist", path.display())))
}
