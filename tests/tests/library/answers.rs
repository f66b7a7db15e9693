//! An answer as the caller's own type.

use std::error::Error;

use fleet::{FailureKind, Job, ParseError, Status, vendors::Command};
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize)]
struct Verdict {
    safe: bool,
}

#[tokio::test]
async fn it_is_read_from_the_checked_data_or_else_from_the_text() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    let plain = soon(fleet.run(r#"{"safe": true}"#)).await;
    assert_eq!(plain.parse::<Verdict>().unwrap(), Verdict { safe: true });

    let chatty = machine.fleet(Command::program(["printf", r#"Here it is: {"safe": false}"#]));
    let checked = soon(chatty.run(Job::new("task").schema(json!({"required": ["safe"]})))).await;
    assert_eq!(checked.parse::<Verdict>().unwrap(), Verdict { safe: false });
}

#[tokio::test]
async fn the_error_tells_a_failed_job_from_an_answer_of_another_shape() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default().fails(FailureKind::Guard.because("it pushed")));
    let failed = soon(fleet.run("task")).await.parse::<Verdict>().unwrap_err();
    assert!(matches!(failed, ParseError::NoAnswer { status: Status::Failed, .. }), "{failed:?}");
    assert_eq!(failed.source().unwrap().to_string(), "it pushed");

    let other = soon(fleet.run("{}")).await.parse::<Verdict>().unwrap_err();
    assert!(matches!(other, ParseError::Mismatch(_)), "{other:?}");
    assert!(other.source().unwrap().to_string().contains("missing field `safe`"));
}
