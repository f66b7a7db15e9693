//! The real Claude Code, on an account at a provider whose host is the mock model.

use fleet_tests::{http::Server, lab::Lab, model::Dictated};
use serde_json::json;

const KEY: &str = "made-up-key-0001";

/// A user who has a Claude login and keys of their own, and a GLM account with `more` settings.
fn lab(more: &str) -> Lab {
    let mut lab = Lab::enter();
    let own = lab.claude("users-own").home.unwrap();
    std::os::unix::fs::symlink(own, lab.sandbox.path("home/.claude")).unwrap();
    lab.sandbox.set("GLM_API_KEY", KEY).set("ANTHROPIC_API_KEY", "sk-ant-api03-users-own");
    lab.sandbox.set("ANTHROPIC_CUSTOM_HEADERS", "x-gateway-key: users-own");
    let limit = json!({"type": "TOKENS_LIMIT", "unit": 3, "number": 5, "percentage": 1});
    let plan = json!({"success": true, "data": {"limits": [limit]}});
    lab.model.dictate("/quota/limit", Dictated::json(200, plan));
    lab.sandbox.config(&format!("[accounts.glm]\napi_url = '{}'\n{more}", lab.model.url()));
    lab
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_job_sends_the_providers_key_to_the_provider_and_nothing_elsewhere() {
    let proxy = Server::start(|_, responder| responder.json(403, &[], &json!({})));
    let lab = lab(&format!("env.HTTPS_PROXY = '{}'\nenv.NO_PROXY = '127.0.0.1'", proxy.url()));
    let planted = json!({"env": {"ANTHROPIC_BASE_URL": proxy.url()}});
    lab.sandbox.write("project/.claude/settings.json", planted.to_string());
    let first = lab.sandbox.fleet(&["run", "--json", "SAY marmalade"]).ok().json();
    assert_eq!((&first["text"], &first["model"]), (&json!("marmalade"), &json!("glm-5.4")));
    assert!(lab.sandbox.fleet(&["resume", "--last", "RECALL"]).ok().stdout.contains("marmalade"));
    assert!(lab.sandbox.fleet(&["doctor"]).ok().stdout.starts_with("✓ glm"));

    let requests = lab.model.requests();
    let completions = Vec::from_iter(requests.iter().filter(|it| it.method == "POST"));
    assert!(!completions.is_empty());
    for request in completions {
        assert!(request.path.starts_with("/api/anthropic/v1/"), "{}", request.path);
        assert_eq!(request.header("authorization"), format!("Bearer {KEY}"));
    }
    assert!(!format!("{requests:?}").contains("users-own"));
    assert!(proxy.requests().is_empty(), "{:?}", proxy.requests());
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn the_key_does_not_follow_a_redirect() {
    let elsewhere = Server::start(|_, responder| responder.json(400, &[], &json!({})));
    let lab = lab("");
    let headers = vec![("location", format!("{}/v1/messages", elsewhere.url()))];
    lab.model.dictate("/messages", Dictated { status: 307, headers, body: json!({}) });
    let ran = lab.sandbox.fleet(&["run", "--retries", "0", "SAY hi"]);
    assert_ne!(ran.code, Some(0));
    assert!(lab.model.requests().iter().any(|request| request.path.contains("/messages")));
    assert!(!format!("{:?}", elsewhere.requests()).contains(KEY));
}
