//! Works out the `{{ }}` of a check.

use std::collections::BTreeMap;

use fleet_core::Input;
use minijinja::{Environment, UndefinedBehavior, value::Serde};

use crate::submit::names::normalise;

/// Far more than any path or name takes to work out.
const STEPS: u64 = 100_000;

pub(super) struct Expressions {
    /// It has a template for each expression, named by its index.
    environment: Environment<'static>,
    count: usize,
    /// Each variable as it is written, with the field that it stands for.
    variables: BTreeMap<String, String>,
}

impl Expressions {
    pub(super) fn new(sources: &[&str]) -> Result<Self, String> {
        let invalid = |error| {
            format!(
                "the check is not a valid template: {error}; for two braces, write {{{{ '{{{{' }}}}"
            )
        };
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(STEPS));
        let mut variables = BTreeMap::new();
        for (index, source) in sources.iter().enumerate() {
            let name = index.to_string();
            environment
                .add_template_owned(name.clone(), format!("{{{{{source}}}}}"))
                .map_err(invalid)?;
            let names =
                environment.get_template(&name).map_err(invalid)?.undeclared_variables(false);
            variables.extend(names.iter().map(|name| (name.clone(), normalise(name))));
        }
        Ok(Self { environment, count: sources.len(), variables })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.values().map(String::as_str)
    }

    pub(super) fn evaluate(&self, input: &Input) -> Result<Vec<String>, String> {
        let mut context = BTreeMap::new();
        let mut missing = None;
        for (name, field) in &self.variables {
            let value: minijinja::Value = match input.get(name).or_else(|| input.get(field)) {
                // MiniJinja would print `True`.
                Some(serde_json::Value::Bool(truth)) => truth.to_string().into(),
                Some(value) => Serde(value).into(),
                None => {
                    missing = Some(name);
                    continue;
                }
            };
            context.insert(name.as_str(), value);
        }
        let render = |index: usize| {
            self.environment.get_template(&index.to_string())?.render(context.clone())
        };
        (0..self.count).map(render).collect::<Result<_, _>>().map_err(|error| match missing {
            Some(name) => format!("the check needs `{name}`, which this job does not have"),
            None => format!("the check's template failed: {error}"),
        })
    }
}
