//! No output makes an adapter panic, and how a pipe splits it makes no difference.
#![no_main]

use fleet_vendors::{Claude, Codex, Host, Profile, Settings, cursor, translate_acp};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|output: &[u8]| {
    let profile = Profile::new(Settings::default(), Host::isolated("/nowhere", [("TZ", "UTC")]));
    Claude::new(profile.clone()).replay(output);
    Codex::new(profile).replay(output);
    assert_eq!(cursor::replay([output]).0, cursor::replay(output.chunks(7)).0);

    let lines = output.split(|&byte| byte == b'\n');
    let mut updates: Vec<Value> = lines.flat_map(serde_json::from_slice).collect();
    let reply = updates.pop().unwrap_or_default();
    for vendor in ["acp", "copilot", "cursor-acp", "gemini", "opencode"] {
        translate_acp(vendor, updates.clone(), reply.clone());
    }
});
