//! Asks for an answer that fits a JSON Schema, and checks that it does.

mod data;
#[cfg(feature = "schema")]
mod limits;
#[cfg_attr(not(feature = "schema"), path = "without_validator.rs")]
mod validator;

use fleet_vendors::Transcript;
use serde_json::Value;

use self::data::closing_json;
pub use self::data::data_as_typed;
pub(crate) use self::validator::check;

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
    validator::check_answer(schema, &data)?;
    transcript.data = Some(data);
    Ok(())
}
