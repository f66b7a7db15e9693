//! The config file.

use fleet_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    let sandbox = Sandbox::default();
    // The last line of each is the wrong one.
    for (text, cause) in [
        ("[accounts.claude]\nslot = 2", "`slots`"),
        ("[accounts.claude]\nslots = 0", "a whole number from 1"),
        ("[accounts.claude]\nceiling = \"90%\"", "expected a number"),
        ("[accounts.claude]\nslots = 1\nslots = 2", "duplicate"),
        ("[accounts.claude]\nmodel = \"opus", "string"),
        ("[accounts.claude]\nslots = 1\nceiling = 0.9", "from 1 to 100"),
        ("[accounts.claude]\nmodel = \"--help\"", "not a valid model"),
        ("[accounts.claude]\nidle_timeout = \"0\"", "longer than 0"),
        ("[accounts.claude]\nbilling = \"free\"", "metered"),
        ("[accounts.claude]\nallowance = { jobs = 5, per = \"often\" }", "`per` is"),
        ("[accounts.claude]\nallowance = { jobs = 5, usd = 1, per = \"day\" }", "exactly one"),
        ("[accounts.work]\nslots = 1\nvendor = \"cluade\"", "`claude`"),
        ("[accounts.work]", "needs a `vendor`"),
        ("[accounts.\"../up\"]", "cannot name an account"),
        ("[acounts.claude]", "`accounts`"),
        ("[defaults]\nstratgy = \"prefer\"", "`strategy`"),
        ("[defaults]\nwait = \"long\"", "not a duration"),
        ("[defaults]\nretries = 1\nceiling = 500", "from 1 to 100"),
        ("[defaults]\nretries = 1\nprefer = [\"codx\"]", "`codex`"),
        ("[models.smart]\nclaude = \"opus\"\ncursr = \"auto\"", "`cursor`"),
        ("[prices]\nauto = { input = -1, output = 1 }", "negative"),
    ] {
        let path = sandbox.config(&format!("# mine\n{text}"));
        let place = format!("{}:{}: ", path.display(), text.lines().count() + 1);
        sandbox.fleet(&["run", "hi"]).exits(2).says(&place).says(cause);
    }
}

#[test]
fn a_key_in_the_wrong_place_is_not_shown() {
    let sandbox = Sandbox::default();
    for line in [
        "api_key_env = \"sk-ant-planted\"",
        "api_key = \"sk-ant-planted\"",
        "env = \"KEY=sk-ant-planted\"",
    ] {
        sandbox.config(&format!("[accounts.claude]\n{line}"));
        let ran = sandbox.fleet(&["quota"]).exits(2).says("config.toml:2: ");
        assert!(!ran.stderr.contains("planted"), "{ran:?}");
    }
}

#[test]
fn it_is_read_as_windows_saves_it() {
    let sandbox = Sandbox::default();
    sandbox.config(&format!("\u{feff}{}", agent("local").replace('\n', "\r\n")));
    assert_eq!(routed(&sandbox, ""), "local");
}

#[test]
fn a_variable_can_name_it() {
    let mut sandbox = Sandbox::default();
    let path = sandbox.path("elsewhere.toml");
    sandbox.set("FLEET_CONFIG", path.display().to_string());
    sandbox.fleet(&["route"]).exits(2).says("elsewhere.toml");
    std::fs::rename(sandbox.config(&agent("local")), path).unwrap();
    assert_eq!(routed(&sandbox, ""), "local");
}

#[test]
fn flags_outrank_defaults() {
    let sandbox = Sandbox::default();
    let defaults = "[defaults]\nprefer = [\"b\"]\naccess = \"edit\"\nretries = 0";
    sandbox.config(&format!("{}{}{defaults}", agent("a"), agent("b")));
    let usual = ask(&sandbox, "run", "FAIL crash").exits(1).json();
    assert_eq!((&*attempts(&usual), &usual["access"]), ("b:crash", &json!("edit")));
    let chosen = ask(&sandbox, "run --prefer a --access read --retries 1", "FAIL crash").json();
    assert_eq!((&*attempts(&chosen), &chosen["access"]), ("a:crash a:crash", &json!("read")));
}

#[test]
fn the_manuals_examples_are_valid() {
    for manual in
        [include_str!("../../../docs/config.md"), include_str!("../../../docs/routing.md")]
    {
        let examples =
            manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let sandbox = Sandbox::default();
        assert!(examples.clone().count() > 0);
        sandbox.config(&String::from_iter(examples));
        sandbox.fleet(&["jobs"]).ok();
    }
}
