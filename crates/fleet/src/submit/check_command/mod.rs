//! Turns a check's template into a script in which every value stays text.
//!
//! No value is ever put in the script. Each `{{ }}` becomes a reference to a variable, quoted to
//! suit the place where it stands, and the shell does not parse what a variable holds.

mod quoting;
#[cfg_attr(not(feature = "job-files"), path = "without_templates.rs")]
mod values;

use fleet_core::Input;
use quoting::Quoting;
use values::Expressions;

/// The most that any system lets one variable hold, with room to spare.
const MAX_VALUE_BYTES: usize = 30_000;

/// A check, ready to be run for any job.
pub(crate) struct CheckCommand {
    pub(crate) script: String,
    expressions: Expressions,
}

/// Whether a check differs from job to job.
pub fn has_values(command: &str) -> bool {
    command.contains("{{")
}

impl CheckCommand {
    pub(crate) fn parse(template: &str) -> Result<Self, String> {
        let mut script = String::new();
        let mut sources = Vec::new();
        let mut quoting = Quoting::at_start();
        let mut rest = template;
        while let Some((before, inside)) = rest.split_once("{{") {
            let (source, after) = split_expression(inside)?;
            quoting.read(before);
            script += before;
            script += &quoting.reference(&variable(sources.len()))?;
            sources.push(source);
            rest = after;
        }
        script += rest;
        Ok(Self { script, expressions: Expressions::new(&sources)? })
    }

    /// The names of the values that it needs.
    #[cfg(feature = "job-files")]
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.expressions.names()
    }

    /// The whole of it for one job, as a person or an agent could type it.
    pub(crate) fn with_values(&self, input: &Input) -> Result<String, String> {
        let mut whole = String::new();
        for (name, value) in self.variables(input)? {
            whole += &format!("{name}='{}'; ", value.replace('\'', r"'\''"));
        }
        Ok(whole + &self.script)
    }

    /// The variables that the script needs, for a job with this `input`.
    pub(crate) fn variables(&self, input: &Input) -> Result<Vec<(String, String)>, String> {
        let values = self.expressions.evaluate(input)?;
        if values.iter().any(|value| value.contains('\0')) {
            return Err("a value in the check has a NUL byte, which no command can take".into());
        }
        if values.iter().any(|value| value.len() > MAX_VALUE_BYTES) {
            return Err("a value in the check is over the limit of 30 kB".into());
        }
        Ok(values.into_iter().enumerate().map(|(index, value)| (variable(index), value)).collect())
    }
}

fn variable(index: usize) -> String {
    format!("FLEET_VALUE_{}", index + 1)
}

/// Splits what follows `{{` at its `}}`, which is not one inside a string.
fn split_expression(text: &str) -> Result<(&str, &str), String> {
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None, '}') if text[at..].starts_with("}}") => {
                return Ok((&text[..at], &text[at + 2..]));
            }
            (None, '"' | '\'') => quote = Some(character),
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
    }
    Err("the check has a `{{` that is not closed; for the braces themselves, write {{ '{{' }}"
        .into())
}
