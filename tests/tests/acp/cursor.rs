use fleet_core::{Access, FailureKind};
use fleet_tests::{conformance::Rig, model::Account};
use serde_json::json;

use crate::{log, received, rig, starts, whole};

fn conforming(account: Account) -> Rig {
    crate::conforming("cursor-acp", account)
}

fleet_tests::conformance!(conforming);

#[tokio::test]
async fn reads_in_plan_mode_and_never_forces() {
    let rig = rig("cursor-acp");
    let run = rig.ask("SAY hi").await;
    assert_eq!((run.model.as_deref(), run.usage), (Some("auto"), None));
    rig.ask_with("RUN true", |turn| turn.access = Access::Full).await.answer();
    let modes = received(&rig, "session/set_mode");
    assert_eq!([&modes[0]["params"]["modeId"], &modes[1]["params"]["modeId"]], ["plan", "agent"]);
    let args = json!(["--disable-project-configs", "--model", "auto", "acp"]);
    assert_eq!(starts(&rig).iter().map(|start| &start["args"]).collect::<Vec<_>>(), [&args; 2]);
}

#[tokio::test]
async fn an_error_after_some_text_is_a_failure_and_no_part_of_it() {
    let rig = rig("cursor-acp");
    let busy = whole("Error: RetriableError: [resource_exhausted] Error");
    let run = rig.ask(&format!("SAY so far\n{busy}")).await;
    run.failed(FailureKind::Throttle);
    assert_eq!(run.said(), "so far");
}

#[tokio::test]
async fn every_error_that_ends_a_turn_is_a_failure() {
    let rig = rig("cursor-acp");
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "1", "kind": "read"});
    let tidied =
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed"});
    for (error, kind) in [
        ("Add a payment method to continue", FailureKind::Billing),
        ("Check your settings to continue", FailureKind::Invalid),
        ("Request blocked We are unable to complete this request", FailureKind::Invalid),
        ("Error: ConnectError: something new", FailureKind::Crash),
    ] {
        let error = whole(&format!("\n\n{error}"));
        let run = rig.ask(&format!("CALL update {call}\n{error}\nCALL update {tidied}")).await;
        run.failed(kind);
        assert_eq!(run.said(), "");
    }
}

#[tokio::test]
async fn an_answer_may_look_like_an_error() {
    let rig = rig("cursor-acp");
    assert_eq!(rig.ask(&whole("Error: no such file")).await.answer(), "Error: no such file");
    let quoted = format!("{}\nSAY , it says", whole("Please sign in to continue"));
    assert_eq!(rig.ask(&quoted).await.answer(), "Please sign in to continue, it says");
}

#[tokio::test]
async fn a_plan_is_declined_and_noted() {
    let rig = rig("cursor-acp");
    let plan = json!({"method": "cursor/create_plan", "params": {"plan": "Rewrite it all"}});
    let run = rig.ask(&format!("CALL request {plan}\nSAY anyway")).await;
    assert_eq!(run.answer(), "anyway");
    assert!(run.notes[0].contains("Rewrite it all"));
    let outcomes = log(&rig).into_iter().map(|reply| reply["result"]["outcome"]["outcome"].clone());
    assert_eq!(outcomes.filter(|o| o.is_string()).collect::<Vec<_>>(), ["rejected"]);
}

#[tokio::test]
async fn a_question_ends_the_turn() {
    let options = json!([{"id": "t", "label": "Tabs"}, {"id": "s", "label": "Spaces"}]);
    let own = json!({"method": "cursor/ask_question",
        "params": {"questions": [{"id": "q", "prompt": "Which?", "options": options}]}});
    let form = json!({"method": "elicitation/create", "params": {"message": "Which?",
        "requestedSchema": {"properties": {"choice": {"enum": ["Tabs", "Spaces"]}}}}});
    for request in [own, form] {
        let run = rig("cursor-acp").ask(&format!("SAY first\nCALL request {request}")).await;
        assert_eq!(run.failure.as_ref().unwrap().kind, fleet_core::FailureKind::Question);
        assert_eq!(run.text, "Which?\n- Tabs\n- Spaces");
    }
}
