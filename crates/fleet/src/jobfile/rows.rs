//! Makes a job of a row's fields, whichever format they came from.

use std::fmt::Display;

use fleet_core::{Job, Options, text};
use serde_json::{Map, Value};

use super::{
    fields::{self, is_blank, normalise},
    template::Template,
};
use crate::{
    Batch, Error, Result,
    batch::{MAX_JOBS, Source},
    spec::check_prompt,
};

pub(super) struct Rows {
    pub(super) batch: Batch,
    template: Option<Template>,
    /// The last row's option fields and what they mean, since most rows repeat them.
    last_options: (Map<String, Value>, Options),
}

impl Rows {
    pub(super) fn new(source: Source, template: Option<Template>) -> Self {
        let mut batch = Batch::default();
        batch.source = Some(source);
        Self { batch, template, last_options: Default::default() }
    }

    pub(super) fn error(&self, line: usize, message: impl Display) -> Error {
        let label = self.batch.source.as_ref().map_or("", |source| &source.label);
        Error::Input(format!("{label}:{line}: {message}"))
    }

    pub(super) fn has_template(&self) -> bool {
        self.template.is_some()
    }

    /// Whether a prompt is made from the field of this name.
    pub(super) fn wants(&self, name: &str) -> bool {
        self.template.as_ref().map_or(name == "prompt", |template| template.uses(name))
    }

    /// Whether the field of this name has any effect.
    pub(super) fn reads(&self, name: &str) -> bool {
        name == "id" || Options::NAMES.contains(&name) || self.wants(name)
    }

    pub(super) fn missing_column(&self) -> String {
        match &self.template {
            Some(template) if template.uses("line") => {
                "no column is named `line`; `--format lines` makes a job of each line".to_owned()
            }
            Some(template) => {
                format!("no column is named {}, as the template needs", template.any_variable())
            }
            None => "no column is named `prompt`; add a header, or make prompts with --template"
                .to_owned(),
        }
    }

    /// Refuses a field that nothing would use, unless it is plainly a remark or a template's data.
    pub(super) fn check_field(&self, name: &str) -> Result<(), String> {
        if self.reads(name) || fields::is_remark(name) {
            return Ok(());
        }
        let shown = text::clip(name, 80);
        match (&self.template, fields::misspelt(name)) {
            (Some(_), _) if name == "prompt" => {
                Err("there is a `prompt`, and the template does not use it".into())
            }
            (Some(_), None) => Ok(()),
            (Some(_), Some(meant)) => {
                Err(format!("unknown field `{shown}`; did you mean `{meant}`? If not, rename it"))
            }
            (None, _) if text::nearest(&shown, fields::known()).is_some() => {
                Err(text::unknown("field", name, &Vec::from_iter(fields::known())))
            }
            (None, _) => Err(format!(
                "unknown field `{shown}`; remove it, or pass over all such with --template '{{{{ prompt }}}}'"
            )),
        }
    }

    /// Adds a job that is one piece of text: its prompt, or the template's `line`.
    pub(super) fn push_line(&mut self, line: usize, text: &str) -> Result<()> {
        let name = if self.has_template() { "line" } else { "prompt" };
        self.push(line, [(name, Value::from(text))])
    }

    pub(super) fn push(
        &mut self,
        line: usize,
        fields: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        if self.batch.entries.len() == MAX_JOBS {
            return Err(self.error(line, "a batch holds at most a million jobs; split the file"));
        }
        let job = self.job(fields).map_err(|cause| self.error(line, cause))?;
        self.batch.push(job, line);
        Ok(())
    }

    fn job(
        &mut self,
        fields: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<Job, String> {
        let (mut read, mut others) = (Map::new(), Vec::new());
        for (name, value) in fields {
            let name = normalise(name.as_ref());
            self.check_field(&name)?;
            if !self.reads(&name) {
                others.push(name);
            } else if read.contains_key(&name) {
                return Err(format!("there are two `{name}` fields"));
            } else if !value.is_null() {
                read.insert(name, value);
            }
        }
        let id = read.get("id").filter(|id| !is_blank(id)).map(fields::parse_id).transpose()?;
        // A field that the template uses is data, even if an option has the same name.
        let (data, mut options): (Map<_, _>, Map<_, _>) =
            read.into_iter().partition(|(name, _)| self.wants(name));
        options.retain(|name, value| name != "id" && !is_blank(value));

        let prompt = self.prompt(data, &others)?;
        check_prompt(&prompt).map_err(|error| error.to_string())?;
        if options != self.last_options.0 {
            let parsed = fields::parse_options(&options)?;
            self.last_options = (options, parsed);
        }
        Ok(Job { id, prompt, options: self.last_options.1.clone() })
    }

    fn prompt(&self, mut data: Map<String, Value>, others: &[String]) -> Result<String, String> {
        if let Some(template) = &self.template {
            return template.render(&data, others);
        }
        match data.remove("prompt") {
            Some(Value::String(prompt)) => Ok(prompt),
            Some(_) => Err("a `prompt` is text".into()),
            None => Err("the job has no `prompt`".into()),
        }
    }
}
