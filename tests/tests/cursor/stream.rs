//! The stream parser, on made-up and on recorded output.

use fastrand::Rng;
use fleet_core::{ToolStatus, adapter::Progress};
use fleet_vendors::cursor::{StreamEnd, replay};
use serde_json::{Value, json};

use crate::*;

fn assistant(text: &str, mut fields: Value) -> Value {
    fields["type"] = json!("assistant");
    fields["message"] = json!({"role": "assistant", "content": [{"type": "text", "text": text}]});
    fields
}

fn delta(text: &str) -> Value {
    assistant(text, json!({"timestamp_ms": 1}))
}

fn result(text: &str) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": false, "result": text})
}

fn printed(events: &[Value]) -> Vec<u8> {
    events.iter().map(Value::to_string).collect::<Vec<_>>().join("\n").into_bytes()
}

fn said(progress: &[Progress]) -> String {
    let texts = progress.iter().map(|p| if let Progress::Text(text) = p { &**text } else { "" });
    texts.collect()
}

/// A run's events short of its result, and all that it says. Few words make for chance repeats.
fn made_up_run(rng: &mut Rng) -> (Vec<Value>, String) {
    let (mut events, mut all, partial) = (Vec::new(), String::new(), rng.bool());
    for remaining in (0..rng.usize(1..6)).rev() {
        let words = ["ha", "haha", "é✓", "\n"];
        let pieces: Vec<&str> = (0..rng.usize(1..5)).map(|_| words[rng.usize(..4)]).collect();
        let segment = pieces.concat();
        all += &segment;
        events.push(json!({"type": "thinking", "subtype": "delta", "text": "hm"}));
        events.extend(pieces.iter().filter(|_| partial).map(|piece| delta(piece)));
        let tool = |subtype| json!({"type": "tool_call", "subtype": subtype, "call_id": "a\nb"});
        events.extend(match rng.u8(..3) {
            _ if remaining == 0 => vec![assistant(&segment, json!({}))],
            0 if partial => {
                vec![delta(&segment), json!({"type": "connection"}), json!({"type": "retry"})]
            }
            1 if partial => vec![delta(&segment), json!({"type": "interaction_query"})],
            _ => {
                let whole = assistant(&segment, json!({"timestamp_ms": 1, "model_call_id": "m"}));
                vec![whole, tool("started"), tool("completed")]
            }
        });
    }
    (events, all)
}

#[test]
fn any_run_in_any_chunks_says_each_thing_once() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (mut events, all) = made_up_run(&mut rng);
        assert_eq!(said(&replay([&*printed(&events)]).0), all, "seed {seed}, with no result");
        events.push(result(&all));
        let output = printed(&events);
        let whole = replay([&*output]);
        assert_eq!(
            (said(&whole.0), &whole.1),
            (all, &Some(StreamEnd::Answered(None))),
            "seed {seed}"
        );

        let mut rest = &output[..];
        let chunks = std::iter::from_fn(|| {
            rest.split_off(..rng.usize(1..40).min(rest.len())).filter(|chunk| !chunk.is_empty())
        });
        assert_eq!(replay(chunks), whole, "seed {seed}");
    }
}

#[test]
fn the_result_has_the_last_word() {
    let (progress, ending) = replay([&*printed(&[delta("half"), result("half and half")])]);
    assert_eq!(
        (said(&progress).as_str(), ending),
        ("half and half", Some(StreamEnd::Answered(None)))
    );
    let (_, ending) = replay([&*printed(&[delta("draft"), result("final")])]);
    assert_eq!(ending, Some(StreamEnd::Answered(Some("final".into()))));
}

#[tokio::test]
async fn recorded_runs_give_their_text_tools_and_usage() {
    for (name, closing, tools, input) in [
        ("partial-ok", "ok", 0, Some(2)),
        ("partial-shell-force", "The command printed:\n\n```\ndsh-tool-ok\n```", 1, Some(10963)),
        ("whole-read-shell-edit", "`notes.txt` has 3 lines", 3, Some(8830)),
        ("whole-edit-without-force", "done", 1, Some(14284)),
        ("whole-parallel-shells", "done", 2, None),
        ("whole-thinking-shell", "complete", 1, None),
    ] {
        let Some(output) = recording(&format!("{name}.jsonl")) else { return };
        let run = playing(&output, b"").ask("hi").await;
        assert!(run.answer().starts_with(closing), "{name}: {}", run.text);
        assert_eq!(run.said().into_bytes(), recording(&format!("{name}.expected")).unwrap());
        let done = |progress: &&Progress| matches!(progress, Progress::Tool(t) if t.status == ToolStatus::Done && t.detail.is_some());
        assert_eq!(run.progress.iter().filter(done).count(), tools, "{name}");
        assert_eq!(run.usage.map(|usage| usage.input), input, "{name}");
        assert_eq!(replay(output.chunks(1)), replay([&*output]), "{name}");
    }
}

#[tokio::test]
async fn recorded_failures_are_classified() {
    let Some(retries) = recording("retries-no-result.jsonl") else { return };
    let stderr = |name| recording(name).unwrap();
    let run = playing(&retries, &stderr("retries-no-result.stderr")).ask("hi").await;
    run.failed(fleet_core::FailureKind::Invalid);
    playing(b"", &stderr("untrusted.stderr"))
        .ask("hi")
        .await
        .failed(fleet_core::FailureKind::Invalid);
}

/// An account whose program prints this and nothing else.
fn playing(stdout: &[u8], stderr: &[u8]) -> Rig {
    rig_with(|sandbox, settings| {
        sandbox.write("project/out", stdout);
        sandbox.write("project/err", stderr);
        settings.command = program("cat out; cat err >&2");
    })
}

#[tokio::test]
async fn a_question_ends_the_turn() {
    let args = json!({"questions": [{"prompt": "Which?", "options": [{"label": "Tabs"}]}]});
    let call = json!({"type": "tool_call", "subtype": "started", "call_id": "1",
        "tool_call": {"askQuestionToolCall": {"args": args}}});
    let query = json!({"type": "interaction_query", "subtype": "request",
        "query": {"askQuestionInteractionQuery": {"args": args}}});
    for asking in [call, query] {
        let init = json!({"type": "system", "subtype": "init", "session_id": "chat"});
        let events = [init, delta("Let me ask"), asking, result("I guessed")];
        let run = playing(&printed(&events), b"").ask("hi").await;
        assert_eq!(run.failure.as_ref().unwrap().kind, fleet_core::FailureKind::Question);
        assert_eq!(run.text, "Which?\n- Tabs");
    }
}

#[tokio::test]
async fn a_warning_that_comes_after_the_result_is_reported() {
    let rig = rig_with(|sandbox, settings| {
        // More than a pipe holds, so that the result has been read before the warning is written.
        let filler = "{}\n".repeat(1 << 10).replace('}', &format!("{:1000}}}", ""));
        let init = json!({"type": "system", "subtype": "init", "session_id": "chat"});
        sandbox.write("project/out", format!("{init}\n{}\n{filler}", result("done")));
        let script = "cat out; echo Blocked by team policy >&2";
        settings.command = program(script);
    });
    assert_mentions(&rig.ask("hi").await.notes.concat(), "team's policy");
}
