//! Each real CLI's tool for asking the user.

use fleet_tests::lab::{Lab, account_table};
use serde_json::{Value, json};

/// A model whose tool waits for the answer.
const OLDER_CODEX: &str = "gpt-5.5";

/// The step with which the mock model asks, on this vendor or model.
pub(crate) fn asking(vendor: &str) -> String {
    let options = [("Tabs", "wide"), ("Spaces", "narrow")]
        .map(|(label, more)| json!({"label": label, "description": more}));
    let mut question = json!({"question": "Which indent?", "header": "Indent", "options": options});
    let tool = match vendor {
        "claude" => {
            question["multiSelect"] = false.into();
            "AskUserQuestion"
        }
        OLDER_CODEX => {
            question["id"] = "indent".into();
            "request_user_input"
        }
        "codex" => {
            question = json!({"title": "Which indent?", "options": ["Tabs", "Spaces"]});
            "request_user_input_async"
        }
        _ => "question",
    };
    format!("CALL {tool} {}", json!({"questions": [question]}))
}

fn a_question_ends_the_job_and_is_answered(vendor: &str, model: Option<&str>, levels: &[&str]) {
    let lab = Lab::enter();
    let settings = match vendor {
        "claude" => lab.claude("one"),
        "codex" => lab.codex("one"),
        _ => lab.opencode("one"),
    };
    lab.sandbox.config(&account_table(vendor, &settings));
    for access in levels {
        let script = format!(
            "SAY marmalade\n{}\nSAY I went on and guessed",
            asking(model.unwrap_or(vendor))
        );
        let mut run = vec!["run", "--json", "--prefer", "one", "--access", access, &script];
        run.extend(model.into_iter().flat_map(|model| ["--model", model]));
        let ran = lab.sandbox.fleet(&run);
        let asked = ran.json();
        assert_eq!(
            [&asked["status"], &asked["error"]["kind"]],
            ["incomplete", "question"],
            "{asked}"
        );
        ran.exits(1);
        let text = asked["text"].as_str().unwrap();
        assert!(text.starts_with("Which indent?") && text.contains("\n- Spaces"), "{text}");
        let running = lab.sandbox.fleet(&["jobs", "--json", "--status", "running"]).json();
        assert_eq!(running, Value::Array(Vec::new()));

        let job = asked["job"].as_str().unwrap();
        let answered = lab.sandbox.fleet(&["resume", "--json", job, "Tabs\nRECALL"]).ok().json();
        assert!(answered["text"].as_str().unwrap().contains("marmalade"), "{answered}");
        assert_eq!(answered["conversation"], asked["conversation"]);
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn on_claude() {
    a_question_ends_the_job_and_is_answered("claude", None, &["read", "edit", "full"]);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn on_codex() {
    a_question_ends_the_job_and_is_answered("codex", None, &["read", "full"]);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn on_codex_with_an_older_model() {
    a_question_ends_the_job_and_is_answered("codex", Some(OLDER_CODEX), &["edit"]);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn on_opencode() {
    a_question_ends_the_job_and_is_answered("opencode", None, &["edit"]);
}
