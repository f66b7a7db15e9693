//! Refuses every schema, in a build that could check no answer against one.

use serde_json::Value;

use crate::error::left_out;

pub(crate) fn check(_schema: &Value) -> Result<(), String> {
    Err(left_out("a schema", "schema"))
}

/// Another build may have stored the job.
pub(super) fn check_answer(schema: &Value, _data: &Value) -> Result<(), String> {
    check(schema)
}
