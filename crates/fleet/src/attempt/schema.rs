//! Asks for an answer that fits a JSON Schema, and checks that it does.

use fleet_core::text;
use fleet_vendors::Transcript;
use jsonschema::Validator;
use serde_json::Value;

/// Compiles a schema. A `$ref` to a file or a URL is an error, and nothing is fetched.
pub(crate) fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| {
        let cause = text::clip(&error.to_string(), 300);
        format!("the schema cannot be used (a `$ref` may only point inside it): {cause}")
    })
}

pub(super) fn request(schema: &Value) -> String {
    format!("End with a message that is only a JSON value matching this JSON Schema:\n{schema}")
}

/// The request for a repair. A vendor that cannot resume is also given the task and the answer.
pub(super) fn repair(schema: &Value, fault: &str, earlier: Option<(&String, &String)>) -> String {
    let earlier = earlier.map(|(task, answer)| {
        format!("This task has been done already:\n\n{task}\n\nYour answer was:\n\n{answer}\n\n")
    });
    let earlier = earlier.unwrap_or_default();
    format!("{earlier}That answer cannot be used: {fault}. Do no more work. {}", request(schema))
}

/// Sets the transcript's `data` to the answer if that fits, and otherwise says what is wrong.
pub(super) fn extract(schema: &Value, transcript: &mut Transcript) -> Result<(), String> {
    let data = transcript.data.take().map_or_else(|| parse(&transcript.text), Ok)?;
    let faults: Vec<String> = (compile(schema)?.iter_errors(&data).take(5))
        .map(|fault| match fault.instance_path().as_str() {
            "" => text::clip(&fault.to_string(), 200),
            path => format!("at {path}, {}", text::clip(&fault.to_string(), 200)),
        })
        .collect();
    if !faults.is_empty() {
        return Err(faults.join("; "));
    }
    transcript.data = Some(data);
    Ok(())
}

/// The JSON that ends a message, bare or in a fenced block. Any other may be only an example.
fn parse(message: &str) -> Result<Value, String> {
    let unfenced = message.trim_end().strip_suffix("```");
    let block = || {
        let (_, block) = unfenced?.rsplit_once("```")?;
        serde_json::from_str(block.trim_start_matches(char::is_alphabetic)).ok()
    };
    serde_json::from_str(message).or_else(|error| {
        let value = block().or_else(|| last_value(unfenced.unwrap_or(message)));
        value.ok_or(format!("it is not JSON, and does not end with JSON ({error})"))
    })
}

/// The object or array that ends `text`, unless it is a piece of one that was cut short.
fn last_value(text: &str) -> Option<Value> {
    let mut parses =
        text.match_indices(['{', '[']).map(|(at, _)| serde_json::from_str(&text[at..]));
    parses.find(|parse| parse.as_ref().err().is_none_or(serde_json::Error::is_eof))?.ok()
}
