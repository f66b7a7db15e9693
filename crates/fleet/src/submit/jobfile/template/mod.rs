//! Makes prompts from a template and each job's fields.

mod chains;
mod checkpoints;
mod spelling;

use std::collections::BTreeMap;

use minijinja::{
    Environment, ErrorKind, UndefinedBehavior,
    machinery::{Span, Token, tokenize},
    syntax::SyntaxConfig,
    value::Serde,
};
use spelling::Form;

use super::value::Value;
use crate::submit::names::normalise;
use crate::{Error, Result, error::refuse};

const NAME: &str = "template";
/// MiniJinja counts a step for each instruction, and for each 64 bytes that it handles.
const STEPS_PER_JOB: u64 = 2_000_000;
/// The steps for a whole file are these, and more for each job and for each byte of its values.
/// Otherwise a loop that stays just under the limit would hold up a long file for hours.
const STEPS_PER_FILE: u64 = 5 * STEPS_PER_JOB;
const STEPS_EARNED_PER_JOB: u64 = 1_000;

/// A job's values, by the names of their fields.
pub(super) type Data = BTreeMap<String, Value>;
type Lexeme<'a> = (Token<'a>, Span);
type Context<'a> = BTreeMap<&'a str, minijinja::Value>;

pub(super) struct Template {
    environment: Environment<'static>,
    /// Each variable as it is written, with the field that it stands for.
    variables: BTreeMap<String, String>,
    steps_left: u64,
}

/// A job's prompt.
pub(super) struct Prompt {
    pub(super) text: String,
    /// What fleet 0.1 made of the same job, if that is something else.
    pub(super) former: Option<String>,
}

impl Template {
    pub(super) fn new(source: &str) -> Result<Self> {
        let invalid = |error| {
            Error::Input(format!(
                "the template is not valid: {error}; a column such as `File Path` is written {{{{ file_path }}}}").into())
        };
        let lexemes: Vec<Lexeme> = tokenize(source, false, SyntaxConfig::default())
            .collect::<Result<_, _>>()
            .map_err(invalid)?;
        chains::check(&lexemes)?;
        let mut environment = Environment::new();
        let source = checkpoints::install(&mut environment, source, &lexemes);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(STEPS_PER_JOB));
        environment.set_formatter(spelling::print);
        environment.add_template_owned(NAME, source).map_err(invalid)?;
        let names = environment.get_template(NAME).map_err(invalid)?.undeclared_variables(false);
        if names.is_empty() {
            refuse!(
                "the template has no variable, so every job would be the same; write one as {{{{ line }}}} or {{{{ column }}}}"
            );
        }
        let variables = names.iter().map(|name| (name.clone(), normalise(name))).collect();
        Ok(Self { environment, variables, steps_left: STEPS_PER_FILE })
    }

    pub(super) fn uses(&self, field: &str) -> bool {
        self.variables.values().any(|used| used == field)
    }

    /// Its variables, as `` `a` or `b` ``.
    pub(super) fn any_variable(&self) -> String {
        Vec::from_iter(self.variables.keys().map(|name| format!("`{name}`"))).join(" or ")
    }

    /// `others` names the job's fields that the template does not use.
    pub(super) fn render(&mut self, data: &Data, others: &[String]) -> Result<Prompt, String> {
        let explain = |error| self.explain(&error, data, others);
        let context = self.context(data, |value| spelling::convert(value, Form::Meaning));
        let (text, steps) = self.run(&context).map_err(explain)?;
        // A row of totals or of units would be a job about nothing.
        if !data.is_empty() && data.values().all(Value::is_blank) {
            return Err(format!("the job has no value for {}", self.any_variable()));
        }
        let mut prompt = Prompt { text, former: None };
        if !data.values().all(spelling::is_plain) {
            prompt.text = self.respell(data, context, &prompt.text).map_err(explain)?;
            let context = self.context(data, |value| Serde(value.to_json()).into());
            prompt.former = self.run(&context).ok().map(|(former, _)| former);
            prompt.former.take_if(|former| *former == prompt.text);
        }

        let earned = STEPS_EARNED_PER_JOB + data.values().map(Value::size).sum::<usize>() as u64;
        self.steps_left = (self.steps_left + earned)
            .checked_sub(steps)
            .ok_or("the template does too much work over the whole file; split the file")?;
        Ok(prompt)
    }

    /// Renders again, with literals as they were typed. `plain` is what `context` gives as it is.
    ///
    /// MiniJinja has no number that keeps its spelling. So a variable goes in as text wherever
    /// being text changes nothing, and then `~`, `join` and the like see that spelling too. One
    /// that the template computes with stays a number, and is spelt as it is printed.
    fn respell<'a>(
        &'a self,
        data: &Data,
        mut context: Context<'a>,
        plain: &str,
    ) -> Result<String, minijinja::Error> {
        let mut respelt = context.clone();
        let mut computed_with = Vec::new();
        for (name, value) in self.values(data).filter(|(_, value)| !spelling::is_plain(value)) {
            let mut trial = context.clone();
            trial.insert(name, spelling::convert(value, Form::PrintedMeaning));
            if self.run(&trial).is_ok_and(|(text, _)| text == plain) {
                context = trial;
                respelt.insert(name, spelling::convert(value, Form::Typed));
            } else {
                computed_with.push(value);
            }
        }
        respelt.insert(spelling::TABLE, spelling::table(&computed_with));
        self.run(&respelt).map(|(text, _)| text)
    }

    /// Each variable that the job has, with its value.
    fn values<'a, 'd>(&'a self, data: &'d Data) -> impl Iterator<Item = (&'a str, &'d Value)> {
        self.variables.iter().filter_map(|(name, field)| Some((name.as_str(), data.get(field)?)))
    }

    fn context(&self, data: &Data, convert: fn(&Value) -> minijinja::Value) -> Context<'_> {
        self.values(data).map(|(name, value)| (name, convert(value))).collect()
    }

    /// Gives the text, and the steps that it took.
    fn run(&self, context: &Context) -> Result<(String, u64), minijinja::Error> {
        let rendered = self.environment.get_template(NAME)?.render_captured(context.clone())?;
        let steps = rendered.state().fuel_levels().map_or(0, |(used, _)| used);
        Ok((rendered.into_output(), steps))
    }

    fn explain(&self, error: &minijinja::Error, data: &Data, others: &[String]) -> String {
        let missing = self.variables.iter().find(|(_, field)| !data.contains_key(*field));
        match (error.kind(), missing) {
            (ErrorKind::OutOfFuel, _) => {
                "the template loops or writes too much; the limits for a job are 2 million steps and 10 MB".into()
            }
            (ErrorKind::UndefinedError, Some((name, _))) if others.is_empty() => {
                format!("the template needs `{name}`, which this job does not have")
            }
            (ErrorKind::UndefinedError, Some((name, _))) => format!(
                "the template needs `{name}`, which this job does not have; it has `{}`",
                fleet_core::text::clip(&others.join("`, `"), 200)
            ),
            _ => format!("the template failed: {error}"),
        }
    }
}
