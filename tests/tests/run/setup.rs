//! A first day with fleet: `init`, `doctor` and `--simulate`.

use fleet_tests::{Sandbox, built, model::Fault, plan::Plan};
use serde_json::json;

use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/jobs.jsonl");

fn with_claude_and_codex() -> Sandbox {
    let sandbox = Sandbox::default();
    Plan::install(&sandbox, "claude", "claude");
    Plan::install(&sandbox, "codex", "codex");
    sandbox
}

#[test]
fn a_bare_machine_is_told_what_to_install() {
    let sandbox = Sandbox::default();
    sandbox.fleet(&["run", "hi"]).exits(69).says("cursor-agent").says("--simulate");
    sandbox.fleet(&["init", "--yes"]).exits(69).says("Install one");
    assert!(!sandbox.path(CONFIG).exists());
}

#[test]
fn init_enables_only_what_the_person_agrees_to() {
    let sandbox = with_claude_and_codex();
    sandbox.fleet(&["init"]).exits(2).says("--yes");
    let written = sandbox.fleet_with_input(&["init", "--json"], "\nY\n").ok().json();
    assert_eq!(written["accounts"], json!(["codex"]));
    assert_eq!(ask(&sandbox, "run", "hi").ok().json()["account"], "codex");
}

#[test]
fn init_run_again_adds_only_what_is_new() {
    let sandbox = with_claude_and_codex();
    sandbox.config("# mine");
    sandbox.fleet(&["run", "hi"]).exits(69).says("add a line such as `[accounts.claude]`");
    sandbox.fleet(&["init"]).exits(2).says("left as it is");
    assert_eq!(sandbox.read(CONFIG), "# mine");

    let mine = "# mine\n[accounts.main]  # the usual login\nvendor = 'claude'";
    sandbox.config(mine);
    assert_eq!(
        sandbox.fleet(&["init", "--yes", "--json"]).ok().json()["accounts"],
        json!(["codex"])
    );
    assert!(sandbox.fleet(&["init"]).ok().stdout.starts_with("Found nothing"));
    assert_eq!(sandbox.read(CONFIG), format!("{mine}\n\n[accounts.codex]\n"));

    sandbox.config("[accounts.claude]\nslot = 1");
    sandbox.fleet(&["init", "--yes"]).exits(2).says("config.toml:2");
    assert_eq!(sandbox.read(CONFIG), "[accounts.claude]\nslot = 1");
}

#[test]
fn init_finds_acp_agents_and_programs_that_are_off_the_path() {
    let sandbox = Sandbox::default();
    let agent = format!("echo \"$*\" >> ~/args; exec {}", built("stand-in-acp").display());
    for path in [
        "bin/qwen",
        "bin/kimi",
        "bin/goose",
        "home/.local/bin/droid",
        "home/.local/bin/cursor-agent",
    ] {
        program(&sandbox, path, &agent);
    }
    sandbox.config("[accounts.mine]\nvendor = 'acp'\ncommand = ['/opt/goose', 'acp']\n");
    let added = sandbox.fleet(&["init", "--yes", "--json"]).ok().json();
    assert_eq!(added["accounts"], json!(["cursor", "qwen", "kimi-cli", "droid"]));
    assert_eq!(sandbox.read("home/args"), "", "nothing is run to find it");
    assert_eq!(sandbox.fleet(&["init", "--json"]).ok().json()["accounts"], json!([]));

    assert_eq!(ask(&sandbox, "run --prefer droid", "SAY hi").ok().json()["text"], "hi");
    assert_eq!(sandbox.read("home/args"), "exec --output-format acp-daemon\n");
    assert_eq!(sandbox.fleet(&["quota", "qwen", "--json"]).ok().json()[0]["billing"], "metered");
}

#[test]
fn doctor_says_how_to_mend_a_login_and_notices_when_it_is() {
    for vendor in ["claude", "codex"] {
        let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
        login.fail(Some(Fault::Auth));
        ask(&sandbox, "run --prefer main,spare", "hi").ok();
        let report = sandbox.fleet(&["doctor"]).exits(1).stdout;
        assert!(report.contains("✗ main") && report.contains("login`"), "{report}");
        let alone = sandbox.fleet(&["doctor", "main", "--json"]).exits(69).json();
        assert_eq!(alone[0]["error"]["kind"], "auth");

        login.fail(None);
        let report = sandbox.fleet(&["doctor", "main"]).ok().stdout;
        assert!(report.starts_with("✓ main") && !report.contains("\n  "), "{report}");
        assert_eq!(routed(&sandbox, "--prefer main,spare"), "main");
    }
}

#[test]
fn a_simulation_fails_over_and_touches_nothing_real() {
    let (sandbox, login) = Login::set_up("claude", "");
    let ran = sandbox.fleet(&["batch", EXAMPLE, "--simulate"]).ok();
    let outcomes = ran.says("simulating").says("main failed (quota)").lines();
    assert_eq!(outcomes.len(), 24);
    assert!(outcomes.iter().any(|outcome| attempts(outcome).starts_with("main:quota ")));
    assert_eq!(login.starts(), 0);
    assert!(!sandbox.path("state").exists());
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}
