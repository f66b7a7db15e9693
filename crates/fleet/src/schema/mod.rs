//! Asks for an answer that fits a JSON Schema, and checks that it does.

mod data;
mod limits;

use fleet_core::text;
use fleet_vendors::Transcript;
use jsonschema::Validator;
use serde_json::Value;

use self::data::closing_json;
pub use self::data::data_as_typed;

/// Checks that a schema can be used. A `$ref` to a file or a URL is an error, and nothing is fetched.
pub(crate) fn check(schema: &Value) -> Result<(), String> {
    limits::on_deep_stack(|| compile(schema).map(drop))
}

fn compile(schema: &Value) -> Result<Validator, String> {
    limits::check_schema(schema)?;
    jsonschema::validator_for(schema).map_err(|error| {
        let cause = text::clip(&error.to_string(), 300);
        format!("the schema cannot be used (a `$ref` may only point inside it): {cause}")
    })
}

pub(crate) fn request(schema: &Value) -> String {
    format!("End with a message that is only a JSON value matching this JSON Schema:\n{schema}")
}

/// The request for a repair. A vendor that cannot resume is also given the task and the answer.
pub(crate) fn repair(schema: &Value, fault: &str, earlier: Option<(&String, &String)>) -> String {
    let earlier = earlier.map(|(task, answer)| {
        format!("This task has been done already:\n\n{task}\n\nYour answer was:\n\n{answer}\n\n")
    });
    let earlier = earlier.unwrap_or_default();
    format!("{earlier}That answer cannot be used: {fault}. Do no more work. {}", request(schema))
}

/// Sets the transcript's `data` to the answer if that fits, and otherwise says what is wrong.
pub(crate) fn extract(schema: &Value, transcript: &mut Transcript) -> Result<(), String> {
    let data = match transcript.data.take() {
        Some(data) => data,
        None => closing_json(&transcript.text)?.1,
    };
    limits::check_nesting("it", &data)?;
    limits::on_deep_stack(|| validate(schema, &data))?;
    transcript.data = Some(data);
    Ok(())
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
