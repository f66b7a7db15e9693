//! Makes a job of a row's fields, whichever format they came from.

use std::collections::HashMap;

use fleet_core::{Job, Options, text};
use serde_json::Map;

use super::{
    fields,
    newer::{self, is_newer},
    template::{Data, Prompt, Template},
    value::{Item, Value},
};
use crate::{
    Error, Hint, Problem, Result,
    submit::{
        batch::{Batch, Entry, FormerReading, MAX_JOBS, Source},
        check_prompt,
        names::normalise,
    },
};

/// How much more text all the prompts may have than their file has.
const MAX_GROWTH: usize = 250_000_000;

pub(super) struct Rows {
    batch: Batch,
    template: Option<Template>,
    /// The fields that the check names.
    checked: Vec<String>,
    /// How many more bytes of prompts there may be.
    room: usize,
    /// The last row's option fields and what they mean, since most rows repeat them.
    last_options: (Map<String, serde_json::Value>, Options),
    /// The index of each job that is one piece of text.
    text_jobs: Vec<usize>,
    /// The jobs whose values fleet 0.1 spelt otherwise, as it had them.
    respelt: HashMap<usize, Entry>,
    notes: newer::Notes,
}

impl Rows {
    pub(super) fn new(source: Source, template: Option<Template>, file_bytes: usize) -> Self {
        let mut batch = Batch::default();
        batch.source = Some(source);
        Self {
            batch,
            template,
            checked: Vec::new(),
            room: file_bytes + MAX_GROWTH,
            last_options: Default::default(),
            text_jobs: Vec::new(),
            respelt: HashMap::new(),
            notes: newer::Notes::default(),
        }
    }

    pub(super) fn keep_as_input<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.checked.extend(names.map(str::to_owned));
    }

    fn is_checked(&self, name: &str) -> bool {
        self.checked.iter().any(|checked| checked == name)
    }

    /// Gives the batch. `as_lines` is the same file as fleet 0.1 read it, if that was line by line.
    pub(super) fn finish(self, as_lines: Option<Self>) -> Batch {
        let mut batch = self.batch;
        batch.field_notes = self.notes.into_texts();
        let Some(as_lines) = as_lines else {
            batch.former = FormerReading::Respelt(self.respelt).into();
            return batch;
        };
        let job_on_line: HashMap<usize, usize> =
            self.text_jobs.iter().map(|&index| (batch.entries[index].line, index)).collect();
        let lines =
            std::sync::Arc::unwrap_or_clone(as_lines.batch.entries).into_iter().map(|entry| {
                let successor = job_on_line.get(&entry.line).copied();
                (entry, successor)
            });
        batch.former = FormerReading::Lines(lines.collect()).into();
        batch
    }

    pub(super) fn error(&self, line: usize, problem: impl Into<Problem>) -> Error {
        let label = self.batch.source.as_ref().map_or("", |source| &source.label);
        Error::Input(problem.into()).at(format_args!("{label}:{line}"))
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
        matches!(name, "id" | "after")
            || Options::NAMES.contains(&name)
            || self.wants(name)
            || self.is_checked(name)
    }

    /// The problem of a table that has no header, and that `starts` so.
    pub(super) fn missing_column(&self, starts: &str) -> Problem {
        let lacks = |column: &str| {
            Problem::new(format!("no column is named {column}; the file starts `{starts}`"))
        };
        match &self.template {
            Some(template) if template.uses("line") => lacks("`line`").hinting(Hint::Lines),
            Some(template) => lacks(&format!("{}, as the template needs", template.any_variable())),
            None => lacks("`prompt`").hinting(Hint::Template("Review {{ column }}".into())),
        }
    }

    /// Refuses a field that nothing would use, unless it is plainly a remark or a template's data.
    pub(super) fn check_field(&self, name: &str) -> Result<(), Problem> {
        if self.reads(name) || fields::is_remark(name) {
            return Ok(());
        }
        let shown = text::clip(name, 80);
        match (&self.template, fields::misspelt(name)) {
            (Some(_), _) if name == "prompt" => {
                Err("there is a `prompt`, and the template does not use it".into())
            }
            (Some(_), None) => Ok(()),
            (Some(_), Some(near)) if is_newer(near) => Ok(()),
            (Some(_), Some(meant)) => {
                Err(format!("unknown field `{shown}`; did you mean `{meant}`? If not, rename it")
                    .into())
            }
            (None, _) if text::nearest(&shown, fields::known()).is_some() => {
                Err(text::unknown("field", name, &Vec::from_iter(fields::known())).into())
            }
            (None, _) => {
                Err(Problem::new(format!("unknown field `{shown}`; remove it, or pass over it"))
                    .hinting(Hint::Template("{{ prompt }}".into())))
            }
        }
    }

    /// Adds a job for each line that is not blank.
    pub(super) fn push_lines(&mut self, text: &str) -> Result<()> {
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() {
                self.push_line(number, line)?;
            }
        }
        Ok(())
    }

    /// Adds a job that is one piece of text: its prompt, or the template's `line`.
    pub(super) fn push_line(&mut self, line: usize, text: &str) -> Result<()> {
        let name = if self.has_template() { "line" } else { "prompt" };
        self.text_jobs.push(self.batch.entries.len());
        let mut names = vec![name];
        if !self.has_template() && self.is_checked("line") {
            names.push("line");
        }
        self.push(line, names.into_iter().map(|name| (name, Value::Text(text.to_owned()))))
    }

    pub(super) fn pass_over_done_task(&mut self) {
        self.batch.done_already += 1;
    }

    /// Adds an item of a JSON or YAML list.
    pub(super) fn push_item(&mut self, Item { line, value }: Item) -> Result<()> {
        match value {
            Value::Text(text) => self.push_line(line, &text),
            Value::Literal(typed) if self.wants("line") => self.push_line(line, &typed),
            Value::Object(fields) => {
                self.check_prompt_is_named(&fields).map_err(|cause| self.error(line, cause))?;
                self.push(line, fields.iter().map(|(name, value)| (name, value.clone())))
            }
            _ => Err(self.error(line, "a job is an object with a `prompt`, or a string")),
        }
    }

    /// Tasks with a `title` and a `description` need a template, and not the loss of those fields.
    fn check_prompt_is_named(&self, fields: &[(String, Value)]) -> Result<(), Problem> {
        let could_be_prompt = |name: &str| {
            let name = normalise(name);
            name == "prompt" || fields::misspelt(&name) == Some("prompt")
        };
        if self.has_template() || fields.iter().any(|(name, _)| could_be_prompt(name)) {
            return Ok(());
        }
        let mut names = fields.iter().map(|(name, _)| name);
        let Some(name) = names.find(|name| !self.reads(&normalise(name))) else { return Ok(()) };
        let name = text::clip(name, 80);
        if name.contains(' ') {
            let advice =
                format!("if `{name}:` is part of the task, put quotes round the whole of it");
            return Err(format!("the job has no `prompt`; {advice}").into());
        }
        Err(Problem::new("the job has no `prompt`")
            .hinting(Hint::Template(format!("{{{{ {name} }}}}"))))
    }

    pub(super) fn push(
        &mut self,
        line: usize,
        fields: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        if self.batch.entries.len() == MAX_JOBS {
            return Err(self.error(line, "a batch holds at most a million jobs; split the file"));
        }
        self.add_job(line, fields).map_err(|cause| self.error(line, cause))
    }

    fn add_job(
        &mut self,
        line: usize,
        fields: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<(), Problem> {
        let Row { id, after, data, input, options, others } = self.sort_fields(fields)?;
        if self.has_template() {
            others.iter().for_each(|name| self.notes.passed_over(name));
            options.keys().try_for_each(|name| self.notes.taken(name))?;
        }
        let prompt = self.prompt(data, &others)?;
        check_prompt(&prompt.text).map_err(|error| error.to_string())?;
        let bytes = prompt.text.len() + prompt.former.as_ref().map_or(0, String::len);
        self.room = self.room.checked_sub(bytes).ok_or_else(|| {
            Problem::new(
                "the prompts so far are over 250 MB longer than their file; split the file",
            )
            .hinting(Hint::System)
        })?;
        if options != self.last_options.0 {
            let parsed = fields::parse_options(&options)?;
            self.last_options = (options, parsed);
        }
        let mut job = Job::new(prompt.text).options(self.last_options.1.clone());
        job.id = id.as_ref().map(fields::parse_id).transpose()?;
        job.input = input;
        job.after = after;
        self.batch.push(job, line);
        self.keep_former_spelling(id, prompt.former);
        Ok(())
    }

    fn sort_fields(
        &self,
        fields: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<Row, Problem> {
        let mut row = Row::default();
        let mut read = Data::new();
        for (name, value) in fields {
            let name = normalise(name.as_ref());
            self.check_field(&name)?;
            if !self.reads(&name) {
                row.others.push(name);
                continue;
            }
            if read.contains_key(&name) {
                return Err(format!("there are two `{name}` fields").into());
            }
            if !matches!(value, Value::Null) {
                read.insert(name, value);
            }
        }
        row.id = read.get("id").filter(|id| !id.is_blank()).cloned();
        for (name, value) in read {
            if self.is_checked(&name) || self.has_template() && self.wants(&name) {
                row.input.insert(name.clone(), value.as_typed());
            }
            // A field that the template uses is data, even if an option has the same name.
            if self.wants(&name) {
                row.data.insert(name, value);
            } else if self.has_template() && fields::is_worded_priority(&name, &value) {
                row.others.push(name);
            } else if name == "after" {
                row.after = fields::parse_after(&value)?;
            } else if Options::NAMES.contains(&name.as_str()) && !value.is_blank() {
                let value = fields::option_value(&name, &value);
                row.options.insert(name, value);
            }
        }
        Ok(row)
    }

    fn prompt(&mut self, mut data: Data, others: &[String]) -> Result<Prompt, Problem> {
        if let Some(template) = &mut self.template {
            return Ok(template.render(&data, others)?);
        }
        match data.remove("prompt") {
            Some(Value::Text(text)) => Ok(Prompt { text, former: None }),
            Some(_) => Err("a `prompt` is text".into()),
            None => Err("the job has no `prompt`".into()),
        }
    }

    /// Notes the id and prompt that fleet 0.1 gave the latest job, if either was another.
    fn keep_former_spelling(&mut self, id: Option<Value>, former_prompt: Option<String>) {
        let index = self.batch.entries.len() - 1;
        let entry = &self.batch.entries[index];
        let id = match id {
            Some(literal @ Value::Literal(_)) => Some(literal.to_json().to_string().into()),
            _ => entry.id.clone(),
        };
        if id != entry.id || former_prompt.is_some() {
            let prompt = former_prompt.map_or_else(|| entry.prompt.clone(), Into::into);
            self.respelt.insert(index, Entry { id, prompt, input: None, ..*entry });
        }
    }
}

/// A row's fields, sorted by what they are for.
#[derive(Default)]
struct Row {
    id: Option<Value>,
    after: Vec<String>,
    /// What the prompt is made from.
    data: Data,
    input: crate::Input,
    options: Map<String, serde_json::Value>,
    /// The names of the fields that are passed over.
    others: Vec<String>,
}
