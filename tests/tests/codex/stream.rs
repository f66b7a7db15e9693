//! The translation of a thread's notifications.

use fleet_core::{ToolStatus, Usage, Window, adapter::Progress};
use fleet_tests::plan::mangle;
use serde_json::{Value, json};

use crate::{ending, notice, replay};

fn tokens(turn: &str, requests: u64) -> Value {
    let count =
        |n: u64| json!({"inputTokens": 11 * n, "cachedInputTokens": 10 * n, "outputTokens": 2 * n});
    let usage = json!({"total": count(requests), "last": count(1)});
    notice("thread/tokenUsage/updated", json!({"turnId": turn, "tokenUsage": usage}))
}

fn limits(limit: Value) -> Value {
    notice("account/rateLimits/updated", json!({"rateLimits": limit}))
}

/// A resumed turn whose messages are streamed or not, all that it says, and its requests.
fn turn(random: &mut fastrand::Rng) -> (Vec<Value>, String, u64) {
    let (earlier, requests, mut said) = (random.u64(0..9), random.u64(1..5), String::new());
    let mut events = Vec::from_iter(random.bool().then(|| tokens("earlier", earlier)));
    events.push(notice("turn/started", json!({"turn": {"id": "this", "status": "inProgress"}})));
    for number in 1..=requests {
        let id = format!("m{number}");
        let item = |text: &str| json!({"item": {"type": "agentMessage", "id": id, "text": text}});
        let pieces: Vec<String> =
            (0..random.usize(1..4)).map(|_| random.char(..).to_string()).collect();
        events.push(notice("item/started", item("")));
        if random.bool() {
            let delta =
                |text| notice("item/agentMessage/delta", json!({"itemId": id, "delta": text}));
            events.extend(pieces.iter().map(delta));
        }
        events.extend([
            notice("item/completed", item(&pieces.concat())),
            tokens("this", earlier + number),
        ]);
        said += &pieces.concat();
        let asides = [
            tokens("this", earlier + number),
            notice(
                "error",
                json!({"error": {"message": "Reconnecting... 1/5"}, "willRetry": true}),
            ),
            notice(
                "item/started",
                json!({"item": {"type": "commandExecution", "id": "c", "command": "ls"}}),
            ),
            notice("something/new", json!({})),
            limits(
                json!({"primary": {"usedPercent": 5, "windowDurationMins": 300, "resetsAt": 1}}),
            ),
        ];
        events.extend(asides.into_iter().filter(|_| random.bool()));
    }
    events.push(ending("completed", Value::Null));
    (events, said, requests)
}

#[test]
fn all_text_and_tokens_are_reported_once() {
    for seed in 0..300 {
        let (events, said, n) = turn(&mut fastrand::Rng::with_seed(seed));
        let (progress, end) = replay(&events);
        let (mut text, mut usage) = (String::new(), Usage::default());
        for progress in progress {
            match progress {
                Progress::Text(piece) => text += &piece,
                Progress::Usage(so_far) => usage = so_far,
                _ => {}
            }
        }
        let expected = Usage { input: n, output: 2 * n, cache_read: 10 * n, cache_write: 0 };
        assert_eq!((text, usage, end.unwrap().is_ok()), (said, expected, true), "seed {seed}");
    }
}

#[test]
fn a_turn_ends_whatever_shape_its_messages_have() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut events, ..) = turn(&mut random);
        events.iter_mut().for_each(|event| mangle(&mut event["params"], &mut random));
        assert!(replay(&events).1.is_some(), "seed {seed}");
    }
}

fn windows(limit: Value) -> Vec<Window> {
    let windows =
        |progress| if let Progress::Quota(quota) = progress { quota.windows } else { vec![] };
    replay(&[limits(limit)]).0.into_iter().flat_map(windows).collect()
}

#[test]
fn a_window_is_named_by_its_length_and_its_model() {
    let weekly = json!({"usedPercent": 1, "windowDurationMins": 10_080});
    let shared = windows(json!({"limitId": "codex", "primary": weekly, "secondary": null}));
    assert_eq!(shared, [Window::new("7d", 1.0).lasting(std::time::Duration::from_hours(7 * 24))]);
    let own =
        windows(json!({"limitId": "codex_other", "limitName": "GPT-6 Luna", "primary": weekly}));
    assert_eq!(own[0].label, "7d gpt-6 luna");
    assert!(own[0].scope.contains("gpt-6-luna") && !own[0].scope.contains("gpt-6-sol"));
    assert_eq!(windows(json!({"primary": {"resetsAt": 1}})), []);
}

#[test]
fn a_patch_names_each_of_its_files() {
    let item = json!({"type": "fileChange", "id": "p", "status": "completed", "changes": [{"path": "a"}, {"path": "b"}]});
    let done = |progress| match progress {
        Progress::Tool(tool) if tool.status == ToolStatus::Done => tool.detail,
        _ => None,
    };
    let (progress, _) = replay(&[notice("item/completed", json!({"item": item}))]);
    assert_eq!(progress.into_iter().filter_map(done).collect::<Vec<_>>(), ["a", "b"]);
}
