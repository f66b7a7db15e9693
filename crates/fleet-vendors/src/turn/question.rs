//! A question that an agent puts through its tool. It ends the turn, and a follow-up answers it.

use fleet_core::{
    Failure, FailureKind, Hint,
    adapter::{Progress, Reporter},
    text,
};
use serde_json::Value;

const LONGEST: usize = 16 << 10;

/// What was asked, with any choices as a list under it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Question(String);

impl Question {
    /// Reads a list of `questions`, which every vendor's tool has in much the same shape.
    pub(crate) fn of_list(questions: &Value) -> Self {
        let mut parts = Vec::new();
        for question in items(questions) {
            let asked = first_text(question, &["question", "prompt", "title"]).unwrap_or_default();
            parts.push(with_choices(asked, items(&question["options"])));
        }
        Self(parts.join("\n\n"))
    }

    /// Reads an elicitation: a message, and the schema of a form to fill in.
    pub(crate) fn of_form(request: &Value) -> Self {
        let message = request["message"].as_str().unwrap_or_default();
        let mut asked = message.to_owned();
        let fields = request["requestedSchema"]["properties"].as_object();
        for field in fields.into_iter().flat_map(|fields| fields.values()) {
            let label = first_text(field, &["description", "title"]).filter(|it| *it != message);
            let lists = [
                &field["oneOf"],
                &field["enum"],
                &field["items"]["anyOf"],
                &field["items"]["enum"],
            ];
            let choices = lists.into_iter().find(|list| list.is_array()).unwrap_or(&Value::Null);
            let label = label.map(|label| format!("\n\n{label}")).unwrap_or_default();
            asked.push_str(&with_choices(&label, items(choices)));
        }
        Self(asked)
    }

    /// Makes it the turn's closing message, and gives the failure that the turn ends with. That
    /// comes once the agent has been stopped, so that nothing is said after it.
    pub(crate) async fn report(self, reporter: &Reporter) -> Failure {
        reporter.report(Progress::NextMessage).await;
        reporter.report(Progress::Text(text::clip(self.0.trim(), LONGEST))).await;
        FailureKind::Question.because("the agent asked a question").hinting(Hint::Answer)
    }
}

fn with_choices(asked: &str, choices: &[Value]) -> String {
    let mut lines = asked.to_owned();
    for choice in choices {
        let Some(label) = first_text(choice, &["label", "title", "const"]) else { continue };
        lines.push_str(&format!("\n- {label}"));
        if let Some(more) = choice["description"].as_str().filter(|more| !more.is_empty()) {
            lines.push_str(&format!(": {more}"));
        }
    }
    lines
}

/// `value` if it is text, or else the first of its `fields` that is.
fn first_text<'a>(value: &'a Value, fields: &[&str]) -> Option<&'a str> {
    value.as_str().or_else(|| fields.iter().find_map(|field| value[field].as_str()))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
