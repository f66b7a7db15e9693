//! Makes a job of a row's fields, whichever format they came from.

use std::{collections::BTreeMap, fmt::Display};

use fleet_core::{Job, Options, text};
use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde_json::{Map, Value};

use crate::{
    Batch, Error, Result,
    batch::{MAX_JOBS, Source},
    spec::check_prompt,
};

const TEMPLATE: &str = "--template";

/// A field's name as fleet knows it: `File Path` is `file_path`.
pub(super) fn normalise(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

pub(super) struct Rows {
    pub(super) batch: Batch,
    template: Option<Environment<'static>>,
    /// The template's variables: each one's name as it is written there, by its normal form.
    variables: BTreeMap<String, String>,
    /// The last row's option fields and what they mean, since most rows repeat them.
    last_options: (Map<String, Value>, Options),
}

impl Rows {
    pub(super) fn new(source: Source, template: Option<&str>) -> Result<Self> {
        let mut rows = Self {
            batch: Batch::default(),
            template: None,
            variables: BTreeMap::new(),
            last_options: Default::default(),
        };
        rows.batch.source = Some(source);
        if let Some(source) = template {
            let mut environment = Environment::new();
            environment.set_undefined_behavior(UndefinedBehavior::Strict);
            let invalid = |error: minijinja::Error| {
                Error::Input(format!("the template is not valid: {error}"))
            };
            environment.add_template_owned(TEMPLATE, source.to_owned()).map_err(invalid)?;
            let names =
                environment.get_template(TEMPLATE).map_err(invalid)?.undeclared_variables(false);
            if names.is_empty() {
                let why = "the template has no variable, so every job would be the same; write one as {{ line }} or {{ column }}";
                return Err(Error::Input(why.into()));
            }
            rows.variables = names.into_iter().map(|name| (normalise(&name), name)).collect();
            rows.template = Some(environment);
        }
        Ok(rows)
    }

    pub(super) fn error(&self, line: usize, message: impl Display) -> Error {
        let label = self.batch.source.as_ref().map_or("", |source| &source.label);
        Error::Input(format!("{label}:{line}: {message}"))
    }

    pub(super) fn has_template(&self) -> bool {
        self.template.is_some()
    }

    /// Whether a prompt cannot be made without the field of this name.
    pub(super) fn wants(&self, name: &str) -> bool {
        name.len() < 200
            && match self.template {
                Some(_) => self.variables.contains_key(&normalise(name)),
                None => normalise(name) == "prompt",
            }
    }

    pub(super) fn could_be_column(&self, name: &str) -> bool {
        self.check_field(0, &normalise(name)).is_ok()
    }

    pub(super) fn missing_column(&self) -> String {
        match self.template {
            Some(_) => format!(
                "no column is named `{}`, as the template needs",
                Vec::from_iter(self.variables.keys().cloned()).join("` or `")
            ),
            None => "no column is named `prompt`; add a header, or make prompts with --template"
                .to_owned(),
        }
    }

    /// Refuses a field that nothing would use, unless it is plainly data beside a template's.
    pub(super) fn check_field(&self, line: usize, name: &str) -> Result<()> {
        if name == "id" || Options::NAMES.contains(&name) || self.wants(name) {
            return Ok(());
        }
        let known = [&["id", "prompt"], Options::NAMES].concat();
        let is_typo =
            |known: &&str| known.len() > 4 && strsim::damerau_levenshtein(known, name) == 1;
        match self.template {
            Some(_) if name == "prompt" => {
                Err(self.error(line, "there is a `prompt`, and the template does not use it"))
            }
            Some(_) if !known.iter().any(is_typo) => Ok(()),
            _ => Err(self.error(line, text::unknown("field", name, &known))),
        }
    }

    /// Adds a job that is one piece of text: its prompt, or the template's `line`.
    pub(super) fn push_line(&mut self, line: usize, text: &str) -> Result<()> {
        let name = if self.has_template() { "line" } else { "prompt" };
        self.push(line, [(name.to_owned(), Value::from(text))])
    }

    pub(super) fn push(
        &mut self,
        line: usize,
        fields: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<()> {
        if self.batch.entries.len() == MAX_JOBS {
            return Err(self.error(line, "a batch holds at most a million jobs; split the file"));
        }
        let (mut id, mut options, mut data) = (None, Map::new(), Map::new());
        for (name, value) in fields {
            let name = normalise(&name);
            self.check_field(line, &name)?;
            let blank =
                value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
            if name == "id" && !blank {
                id = Some(
                    scalar(&value)
                        .ok_or_else(|| self.error(line, "an `id` is text or a number"))?,
                );
            }
            // A field that the template uses is data, even if an option has the same name.
            let earlier = match () {
                () if self.wants(&name) && !value.is_null() => data.insert(name.clone(), value),
                () if !blank && Options::NAMES.contains(&name.as_str()) => {
                    options.insert(name.clone(), value)
                }
                () => None,
            };
            if earlier.is_some() {
                return Err(self.error(line, format!("there are two `{name}` fields")));
            }
        }
        let prompt = self.prompt(data).map_err(|cause| self.error(line, cause))?;
        check_prompt(&prompt).map_err(|cause| self.error(line, cause))?;
        if options != self.last_options.0 {
            self.last_options.1 =
                parse_options(&options).map_err(|cause| self.error(line, cause))?;
            self.last_options.0 = options;
        }
        self.batch.push(Job { id, prompt, options: self.last_options.1.clone() }, line);
        Ok(())
    }

    fn prompt(&self, mut data: Map<String, Value>) -> Result<String, String> {
        let Some(environment) = &self.template else {
            return match data.remove("prompt") {
                Some(Value::String(prompt)) => Ok(prompt),
                Some(_) => Err("a `prompt` is text".into()),
                None => Err("the job has no `prompt`".into()),
            };
        };
        let context: BTreeMap<_, _> =
            data.iter().map(|(name, value)| (&self.variables[name], value)).collect();
        let rendered =
            environment.get_template(TEMPLATE).and_then(|template| template.render(Serde(context)));
        rendered.map_err(|error| {
            match self.variables.iter().find(|(name, _)| !data.contains_key(*name)) {
                Some((_, written)) if error.kind() == minijinja::ErrorKind::UndefinedError => {
                    format!("the template needs `{written}`, which this job does not have")
                }
                _ => format!("the template failed: {error}"),
            }
        })
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// One field at a time, so that an error can name it.
fn parse_options(fields: &Map<String, Value>) -> Result<Options, String> {
    fields.iter().try_fold(Options::default(), |options, (name, value)| {
        // A table has only text, where these take a number or an object.
        let typed = match (name.as_str(), value.as_str()) {
            ("ceiling" | "priority" | "schema", Some(text)) => {
                serde_json::from_str(text.trim_end_matches('%')).ok()
            }
            _ => None,
        };
        let field =
            Value::Object(Map::from_iter([(name.clone(), typed.unwrap_or_else(|| value.clone()))]));
        let one: Options =
            serde_json::from_value(field).map_err(|error| format!("`{name}`: {error}"))?;
        Ok(one.or(&options))
    })
}
