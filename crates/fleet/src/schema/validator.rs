//! Checks schemas, and answers against them.

use fleet_core::text;
use jsonschema::Validator;
use serde_json::Value;

use super::limits;

/// Checks that a schema can be used. A `$ref` to a file or a URL is an error, and nothing is fetched.
pub(crate) fn check(schema: &Value) -> Result<(), String> {
    limits::on_deep_stack(|| compile(schema).map(drop))
}

/// Says what is wrong, unless `data` fits `schema`.
pub(super) fn check_answer(schema: &Value, data: &Value) -> Result<(), String> {
    limits::check_nesting("it", data)?;
    limits::on_deep_stack(|| validate(schema, data))
}

fn compile(schema: &Value) -> Result<Validator, String> {
    limits::check_schema(schema)?;
    jsonschema::validator_for(schema).map_err(|error| {
        let cause = text::clip(&error.to_string(), 300);
        format!("the schema cannot be used (a `$ref` may only point inside it): {cause}")
    })
}

fn validate(schema: &Value, data: &Value) -> Result<(), String> {
    let faults: Vec<String> = (compile(schema)?.iter_errors(data).take(5))
        .map(|fault| match fault.instance_path().as_str() {
            "" => text::clip(&fault.to_string(), 200),
            path => format!("at {path}, {}", text::clip(&fault.to_string(), 200)),
        })
        .collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
}
