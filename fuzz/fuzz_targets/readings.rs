//! Any reply about quota is refused, or gives a reading that can be stored and read back.
#![no_main]

use fleet_core::Quota;
use jiff::Timestamp;

#[path = "../../crates/fleet/src/setup/codexbar.rs"]
mod codexbar;
#[path = "../../crates/fleet-vendors/src/copilot/allowance.rs"]
mod copilot;
#[allow(dead_code)]
#[path = "../../crates/fleet-vendors/src/meter/replies.rs"]
mod replies;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(reply) = serde_json::from_str(text) else { return };
    let now = Timestamp::from_second(1_800_000_000).unwrap();
    let providers = [
        replies::deepseek,
        replies::glm,
        replies::kimi,
        replies::minimax,
        replies::opencode_go,
        replies::openrouter,
    ];
    let mut readings = Vec::from_iter(providers.iter().flat_map(|read| read(&reply, now)));
    readings.extend(copilot::read(&reply, now));
    readings.extend(codexbar::reading(text).and_then(Result::ok));
    for quota in readings {
        let stored = serde_json::to_string(&quota).unwrap();
        assert!(serde_json::from_str::<Quota>(&stored).is_ok(), "{stored}");
        for (place, window) in quota.windows.iter().enumerate() {
            assert!(window.used_percent.is_finite(), "{stored}");
            assert!(quota.windows[..place].iter().all(|it| it.label != window.label), "{stored}");
        }
    }
});
