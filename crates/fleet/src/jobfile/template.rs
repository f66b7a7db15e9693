//! Makes prompts from a template and each job's fields.

use std::collections::BTreeMap;

use minijinja::{Environment, ErrorKind, UndefinedBehavior, value::Serde};
use serde_json::{Map, Value};

use super::fields::{is_blank, normalise};
use crate::{Error, Result, error::refuse};

const NAME: &str = "--template";

pub(super) struct Template {
    environment: Environment<'static>,
    /// Each variable as it is written, with the field that it stands for.
    variables: BTreeMap<String, String>,
}

impl Template {
    pub(super) fn new(source: &str) -> Result<Self> {
        let invalid = |error| {
            Error::Input(format!(
                "the template is not valid: {error}; a column such as `File Path` is written {{{{ file_path }}}}"
            ))
        };
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.add_template_owned(NAME, source.to_owned()).map_err(invalid)?;
        let names = environment.get_template(NAME).map_err(invalid)?.undeclared_variables(false);
        if names.is_empty() {
            refuse!(
                "the template has no variable, so every job would be the same; write one as {{{{ line }}}} or {{{{ column }}}}"
            );
        }
        let variables = names.iter().map(|name| (name.clone(), normalise(name))).collect();
        Ok(Self { environment, variables })
    }

    pub(super) fn uses(&self, field: &str) -> bool {
        self.variables.values().any(|used| used == field)
    }

    /// Its variables, as `` `a` or `b` ``.
    pub(super) fn any_variable(&self) -> String {
        Vec::from_iter(self.variables.keys().map(|name| format!("`{name}`"))).join(" or ")
    }

    /// `others` names the job's fields that the template does not use.
    pub(super) fn render(
        &self,
        data: &Map<String, Value>,
        others: &[String],
    ) -> Result<String, String> {
        let variables = self.variables.iter();
        let context: BTreeMap<_, _> =
            variables.filter_map(|(name, field)| Some((name, data.get(field)?))).collect();
        let template = self.environment.get_template(NAME);
        let error = match template.and_then(|template| template.render(Serde(&context))) {
            // A row of totals or of units would be a job about nothing.
            Ok(_) if !data.is_empty() && data.values().all(is_blank) => {
                return Err(format!("the job has no value for {}", self.any_variable()));
            }
            Ok(prompt) => return Ok(prompt),
            Err(error) => error,
        };
        let missing = self.variables.keys().find(|name| !context.contains_key(name));
        Err(match missing.filter(|_| error.kind() == ErrorKind::UndefinedError) {
            Some(name) if others.is_empty() => {
                format!("the template needs `{name}`, which this job does not have")
            }
            Some(name) => format!(
                "the template needs `{name}`, which this job does not have; it has `{}`",
                fleet_core::text::clip(&others.join("`, `"), 200)
            ),
            None => format!("the template failed: {error}"),
        })
    }
}
