//! The translation of the CLI's lines.

use fleet_core::{Window, adapter::Progress};
use fleet_tests::plan::mangle;
use serde_json::{Value, json};

use crate::replay;

fn event(event: Value) -> Value {
    json!({"type": "stream_event", "event": event})
}

fn success() -> Value {
    json!({"type": "result", "subtype": "success", "result": "", "usage": {"output_tokens": 1}})
}

fn limits(info: Value) -> Value {
    json!({"type": "rate_limit_event", "rate_limit_info": info})
}

/// A turn of messages that are streamed or not, among other events, and all that it says.
fn turn(random: &mut fastrand::Rng) -> (Vec<Value>, String) {
    let (mut events, mut said) = (Vec::new(), String::new());
    for number in 0..random.usize(1..5) {
        let (id, streamed) = (format!("m{number}"), random.bool());
        let whole =
            |block: Value| json!({"type": "assistant", "message": {"id": id, "content": [block]}});
        let pieces: Vec<String> =
            (0..random.usize(1..4)).map(|_| random.char(..).to_string()).collect();
        if streamed {
            events.push(event(json!({"type": "message_start", "message": {"id": id, "usage": {"input_tokens": 3}}})));
            let delta = |text| {
                event(
                    json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
                )
            };
            events.extend(pieces.iter().map(delta));
        }
        events.push(whole(json!({"type": "text", "text": pieces.concat()})));
        said += &pieces.concat();
        let asides = [
            whole(
                json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}),
            ),
            json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t"}]}}),
            json!({"type": "assistant", "parent_tool_use_id": "t", "message": {"id": "s", "content": [{"type": "text", "text": "a subagent"}]}}),
            json!({"type": "result", "subtype": "success", "origin": {"kind": "task-notification"}}),
            json!({"type": "system", "subtype": "api_retry", "retry_delay_ms": 500}),
            json!({"type": "something_new"}),
            event(json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 2}})),
            limits(
                json!({"status": "allowed", "rateLimitType": "five_hour", "utilization": 0.5, "resetsAt": 1}),
            ),
        ];
        events.extend(asides.into_iter().filter(|_| random.bool()));
    }
    events.push(success());
    (events, said)
}

#[test]
fn all_text_is_reported_once() {
    for seed in 0..300 {
        let (events, said) = turn(&mut fastrand::Rng::with_seed(seed));
        let (progress, end) = replay(&events);
        let text =
            |progress| if let Progress::Text(text) = progress { text } else { String::new() };
        assert_eq!(progress.into_iter().map(text).collect::<String>(), said, "seed {seed}");
        assert!(end.unwrap().is_ok(), "seed {seed}");
    }
}

#[test]
fn a_turn_ends_whatever_shape_its_events_have() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut events, _) = turn(&mut random);
        events.iter_mut().for_each(|event| mangle(event, &mut random));
        let mut last = success();
        mangle(&mut last["usage"], &mut random);
        events.push(last);
        assert!(replay(&events).1.is_some(), "seed {seed}");
    }
}

fn windows(info: Value) -> Vec<Window> {
    let (progress, end) = replay(&[limits(info), success()]);
    assert!(end.unwrap().is_ok());
    let Progress::Quota(quota) = &progress[0] else { panic!("{progress:?}") };
    quota.windows.clone()
}

#[test]
fn an_event_gives_fractions_and_leaves_out_what_it_does_not_know() {
    let healthy = json!({"status": "allowed", "overageStatus": "rejected", "rateLimitType": "five_hour", "resetsAt": 1});
    assert_eq!(windows(healthy), []);
    let full = windows(
        json!({"status": "allowed_warning", "rateLimitType": "seven_day_opus", "utilization": 1.0}),
    );
    assert_eq!((&*full[0].label, full[0].used_percent), ("7d opus", 100.0));
    assert!(!full[0].scope.contains("claude-haiku-5-5"));
}
