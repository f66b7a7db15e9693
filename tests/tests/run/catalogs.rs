//! Models: catalogs, their cache, and aliases.

use fleet_tests::{
    Sandbox,
    cursor::{AUTH_FILE, FAR_FUTURE, auth_json, jwt},
};
use serde_json::json;

use crate::support::*;

fn cursor_and_claude(more: &str) -> (Sandbox, Login) {
    let sandbox = Sandbox::default();
    let (cursor, first) = Login::install(&sandbox, "cursor", "work");
    let (_, second) = Login::install(&sandbox, "claude", "home");
    sandbox.config(&format!("{first}{second}{more}"));
    (sandbox, cursor)
}

#[test]
fn a_catalog_narrows_the_candidates_and_is_fetched_once() {
    let (sandbox, cursor) = cursor_and_claude("");
    let args = ["route", "--prefer", "work,home", "--model", "haiku", "--json"];
    for running in [(); 6].map(|()| sandbox.start_fleet(&args)) {
        let route = running.finish().ok().json();
        assert_eq!(route["account"], "home");
        assert_has(&route["candidates"][1]["reason"], "no model `haiku`");
    }
    assert_eq!(routed(&sandbox, "--prefer home,work --model composer-2.5"), "work");
    assert!(sandbox.fleet(&["models"]).ok().stdout.contains("composer-2.5-fast"));
    let listings = || cursor.cursor().calls().iter().filter(|call| call.has("models")).count();
    assert_eq!(listings(), 1);
    sandbox.fleet(&["models", "--refresh"]).ok();
    assert_eq!(listings(), 2);
}

#[test]
fn a_guess_is_not_kept_as_if_it_were_real() {
    let (sandbox, _login) = Login::set_up("cursor", "");
    let login = format!("home/{AUTH_FILE}");
    std::fs::remove_file(sandbox.path(&login)).unwrap();
    sandbox.fleet(&["models"]).ok().says("real list could not be read");
    sandbox.write(&login, auth_json(&jwt("user_1", FAR_FUTURE)));
    let ran = sandbox.fleet(&["models"]).ok();
    assert!(ran.stdout.contains("grok-4.7-low-fast") && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn an_unlisted_model_is_passed_on_with_a_note() {
    let (sandbox, _login) = Login::set_up("claude", "");
    let outcome = ask(&sandbox, "run --model claude-novel", "hi").ok().json();
    assert_eq!(outcome["model"], "claude-novel");
    assert_has(&outcome["notes"][0], "passed on");
}

#[test]
fn a_fixed_catalog_is_binding() {
    let (sandbox, _login) = Login::set_up("claude", "models = [\"haiku\"]");
    ask(&sandbox, "run --model opus", "hi").exits(2).says("no model `opus`");
}

#[test]
fn an_alias_follows_the_job_from_vendor_to_vendor() {
    let (sandbox, cursor) =
        cursor_and_claude("[models.smart]\nclaude = \"opus\"\nwork = \"composer-2.5\"");
    let run = || ask(&sandbox, "run --prefer work,home --model smart", "hi").ok().json();
    assert_fields(&run(), &json!({"account": "work", "model": "composer-2.5"}));
    cursor.cursor().fail_with("limit");
    assert_fields(&run(), &json!({"account": "home", "model": "opus"}));
}

#[test]
fn effort_picks_the_matching_model() {
    let (sandbox, _login) = Login::set_up("cursor", "");
    let outcome = ask(&sandbox, "run --model gpt-5.3-codex --effort high", "hi").ok().json();
    assert_eq!(outcome["model"], "gpt-5.3-codex-high");
}
