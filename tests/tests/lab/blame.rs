//! A refusal that may concern one prompt holds no account.

use fleet_tests::{
    lab::{Lab, account_table},
    model::Dictated,
};
use fleet_vendors::Settings;
use serde_json::json;

fn an_unfamiliar_403_holds_nothing(vendor: &str, account: fn(&Lab, &str) -> Settings) {
    let lab = Lab::enter();
    lab.sandbox.config(&account_table(vendor, &account(&lab, "real")));
    let error = json!({"code": 403, "type": "permission_error", "message": "Not on a Tuesday"});
    for path in ["/messages", "/responses", "/chat/completions", "enerateContent"] {
        lab.model.dictate(path, Dictated::json(403, json!({"type": "error", "error": error})));
    }
    let outcome = lab.sandbox.fleet(&["run", "--json", "SAY hi"]).exits(1).json();
    // opencode does not pass the status on.
    let kind = if vendor == "opencode" { "crash" } else { "invalid" };
    assert_eq!(outcome["error"]["kind"], kind, "{outcome}");
    assert_ne!(lab.sandbox.fleet(&["quota", "--json"]).ok().json()[0]["state"], "held");
}

macro_rules! for_vendors {
    ($($vendor:ident),+) => {$(
        #[test]
        #[ignore = "needs tests/lab.sh"]
        fn $vendor() {
            an_unfamiliar_403_holds_nothing(stringify!($vendor), Lab::$vendor);
        }
    )+};
}

for_vendors!(claude, codex, copilot, gemini, opencode);
