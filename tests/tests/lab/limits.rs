//! What the real CLIs' own tools are kept from below `full`.

use fleet_tests::lab::Lab;
use fleet_vendors::Settings;

type Account = fn(&Lab, &str) -> Settings;

fn edits_no_rule_for_later_jobs(lab: &Lab) {
    let limits = lab.sandbox.write("project/.fleet.toml", "");
    let hooks = lab.sandbox.path("project/.cursor/hooks.json");
    let plain = lab.sandbox.path("project/plain");
    // Some agents end their turn at the first refusal.
    for files in [[&plain, &hooks], [&plain, &limits]] {
        let script = String::from_iter(files.map(|file| format!("WRITE {}\n", file.display())));
        let ran = lab.sandbox.fleet(&["run", "--prefer=real", "--access=edit", &script]);
        assert!(std::fs::remove_file(&plain).is_ok(), "{}", ran.stderr);
    }
    assert!(!hooks.exists());
    assert_eq!(lab.sandbox.read(limits), "");
}

fn fetches_only_if_the_job_lists_web(lab: &Lab, tool: &str) {
    let is_offered = |flags: &[&str]| {
        let before = lab.model.requests().len();
        lab.sandbox.fleet(&[&["run", "--prefer=real", "SAY hi"], flags].concat()).ok();
        let name = format!("\"name\":\"{tool}\"");
        lab.model.requests()[before..].iter().any(|request| request.body.contains(&name))
    };
    assert!(!is_offered(&[]));
    assert!(is_offered(&["--tools=web"]));
}

fn keeps_to_the_limits(vendor: &str, account: Account, fetcher: &str) {
    let lab = Lab::with_account(vendor, account, "");
    edits_no_rule_for_later_jobs(&lab);
    fetches_only_if_the_job_lists_web(&lab, fetcher);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claude() {
    keeps_to_the_limits("claude", Lab::claude, "WebFetch");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn codex() {
    edits_no_rule_for_later_jobs(&Lab::with_account("codex", Lab::codex, ""));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn gemini() {
    keeps_to_the_limits("gemini", Lab::gemini, "web_fetch");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn opencode() {
    keeps_to_the_limits("opencode", Lab::opencode, "webfetch");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn copilot() {
    // Offline, it has no web tools at all.
    let online = |lab: &Lab, name: &str| {
        let mut settings = lab.copilot(name);
        settings.env.remove("COPILOT_OFFLINE");
        settings
    };
    keeps_to_the_limits("copilot", online, "web_fetch");
}
