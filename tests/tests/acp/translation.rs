//! Properties of the translation from updates to progress, over seeded random sessions.

use std::collections::HashMap;

use fastrand::Rng;
use fleet_core::{ToolStatus, adapter::Progress};
use fleet_vendors::translate_acp;
use serde_json::{Value, json};

use crate::chunk;

const VENDORS: [&str; 5] = ["acp", "gemini", "opencode", "copilot", "cursor-acp"];
const ASIDES: [&str; 4] =
    ["Info: saved", "Info: Retrying...", "Error: 429 later", "Error: [internal] oops"];

fn junk(rng: &mut Rng) -> Value {
    let values =
        [json!(null), json!(-1), json!(u64::MAX), json!("é"), json!([{}]), json!({"a": []})];
    rng.choice(values).unwrap()
}

/// An update, and the model's own words in it.
fn update(rng: &mut Rng, n: usize) -> (Value, String) {
    let call = |rng: &mut Rng| {
        json!({
            "sessionUpdate": rng.choice(["tool_call", "tool_call_update"]),
            "toolCallId": rng.u8(..4).to_string(),
            "kind": rng.choice(["read", "edit", "execute", "novel"]),
            "status": rng.choice(["pending", "in_progress", "completed", "failed", "novel"]),
            "locations": junk(rng), "content": junk(rng), "rawInput": junk(rng), "rawOutput": junk(rng),
        })
    };
    let other = match rng.u8(..8) {
        0..3 => return (chunk(&format!("<{n}>")), format!("<{n}>")),
        3 => chunk(rng.choice(ASIDES).unwrap()),
        4 | 5 => call(rng),
        6 => json!({"sessionUpdate": rng.choice(["usage_update", "novel"]), "cost": junk(rng)}),
        _ => junk(rng),
    };
    (other, String::new())
}

#[test]
fn words_come_once_and_each_call_starts_once_and_ends_at_most_once() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let vendor = rng.choice(VENDORS).unwrap();
        let (updates, words): (Vec<_>, String) =
            (0..rng.usize(..30)).map(|n| update(&mut rng, n)).unzip();
        let usage = json!({"inputTokens": rng.u64(..), "outputTokens": u64::MAX,
            "thoughtTokens": rng.u64(..), "cachedReadTokens": junk(&mut rng)});
        let (progress, error) = translate_acp(vendor, updates.clone(), json!({"usage": usage}));

        let (mut said, mut calls) = (String::new(), HashMap::new());
        for step in progress {
            match step {
                Progress::Text(text) if !ASIDES.contains(&text.as_str()) => said += &text,
                Progress::Tool(tool) => {
                    let expected =
                        (tool.status != ToolStatus::Started).then_some(ToolStatus::Started);
                    assert_eq!(calls.insert(tool.id, tool.status), expected, "seed {seed}");
                }
                _ => {}
            }
        }
        assert_eq!(said, words, "seed {seed}");
        if let Some(error) = error {
            let last = updates.iter().rfind(|update| update["content"]["text"].is_string());
            assert_eq!(last, Some(&chunk(&error)), "seed {seed}");
        }
    }
}
