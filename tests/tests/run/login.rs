//! `fleet login`, and what it does to the config.

use std::{fs, os::unix::fs::PermissionsExt};

use fleet_tests::{
    Sandbox, built, eventually,
    model::{Account, Fault},
};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const MINE: &str =
    "# Mine.\n[accounts.claude]   # the usual one\nslots = 2\n\n[defaults]\nretries = 1 # enough";
const HOME: &str = "home/.local/share/fleet/logins/claude/work";

/// A machine with a config, whose `claude auth login` runs `script`.
fn machine(script: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let stand_in = built("stand-in-claude");
    let wrapper =
        format!("[ \"$*\" = 'auth login' ] || exec {} \"$@\"\n{script}", stand_in.display());
    program(&sandbox, "bin/claude", &wrapper);
    sandbox.config(MINE);
    sandbox
}

#[test]
fn a_second_login_is_added_and_the_file_keeps_its_comments_mode_and_link() {
    let sandbox = machine("echo Pasted; read code; echo \"$code\" > \"$CLAUDE_CONFIG_DIR/code\"");
    let real = sandbox.path("home/dotfiles.toml");
    fs::rename(sandbox.path(CONFIG), &real).unwrap();
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, sandbox.path(CONFIG)).unwrap();

    let ran = sandbox.fleet_with_input(&["login", "claude", "--as", "work", "--json"], "1234\n");
    let added = ran.ok().says("Pasted").json();
    assert_fields(&added, &json!({"account": "work", "added": true}));
    assert_eq!(sandbox.read(format!("{HOME}/code")), "1234\n");
    let table = "[accounts.work]\nvendor = \"claude\"\nhome = \"~/.local/share/fleet/logins/claude/work\"\n";
    assert_eq!(sandbox.read("home/dotfiles.toml"), format!("{MINE}\n\n{table}"));
    assert!(sandbox.path(CONFIG).is_symlink());
    let mode = |path| fs::metadata(sandbox.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(CONFIG), mode(HOME)), (0o640, 0o700));
    assert!(!sandbox.path("home/.claude").exists(), "the default login is not touched");
    assert_eq!(ask(&sandbox, "run --prefer work", "SAY hi").ok().json()["account"], "work");

    assert!(sandbox.fleet(&["login", "claude"]).ok().stdout.contains("Added claude-2"));
}

#[test]
fn each_vendors_login_runs_in_the_new_home() {
    let cursor = if cfg!(target_os = "macos") { "HOME" } else { "XDG_CONFIG_HOME" };
    let vendors = [
        ("cursor", "cursor-agent", cursor, "login"),
        ("codex", "codex", "CODEX_HOME", "login"),
        ("gemini", "gemini", "GEMINI_CLI_HOME", ""),
        ("opencode", "opencode", "XDG_DATA_HOME", "auth login"),
        ("copilot", "copilot", "COPILOT_HOME", "login"),
    ];
    for (vendor, name, variable, args) in vendors {
        let mut sandbox = Sandbox::default();
        sandbox.set("GH_TOKEN", "made-up-0001").set("OPENAI_API_KEY", "made-up-0002");
        program(
            &sandbox,
            &format!("bin/{name}"),
            &format!("echo \"${variable} $*$GH_TOKEN$OPENAI_API_KEY\"; exit 1"),
        );
        let ran = sandbox.fleet(&["login", vendor, "--as", "work"]).exits(69);
        let home = sandbox.path(format!("home/.local/share/fleet/logins/{vendor}/work"));
        assert_eq!(ran.stdout, format!("{} {args}\n", home.display()));
        assert!(!home.exists() && !sandbox.path(CONFIG).exists(), "{vendor}");
    }
}

#[test]
fn a_login_that_fails_or_does_not_work_adds_nothing() {
    let sandbox = machine("exit 1");
    sandbox.fleet(&["login", "claude", "--as", "work"]).exits(69).says("left as it is");
    assert!(sandbox.read(CONFIG) == MINE && !sandbox.path(HOME).exists());

    let sandbox = machine("exit 0");
    let signed_out = json!(Account { fault: Some(Fault::Auth), ..Account::default() });
    let state = sandbox.write(format!("{HOME}/stand-in-account.json"), signed_out.to_string());
    sandbox.fleet(&["login", "claude", "--as", "work"]).exits(69).says("not logged in");
    assert!(sandbox.read(CONFIG) == MINE && state.exists());
}

#[test]
fn an_interrupted_login_ends_its_program_and_adds_nothing() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = machine("echo $$ > ~/draft; mv ~/draft ~/pid; exec sleep 600");
        let running = sandbox.start_fleet(&["login", "claude", "--as", "work"]);
        eventually("the login begins", || sandbox.path("home/pid").exists());
        running.signal(signal);
        running.finish().exits(code).says("interrupted");
        assert!(!fleet_tests::is_alive(sandbox.read("home/pid").trim().parse().unwrap()));
        assert!(sandbox.read(CONFIG) == MINE && !sandbox.path(HOME).exists());
    }
}

#[test]
fn a_second_login_is_refused_while_one_is_under_way() {
    let sandbox = machine("echo began >> ~/logins; until [ -e ~/go ]; do sleep 0.02; done");
    let first = sandbox.start_fleet(&["login", "claude"]);
    eventually("the login begins", || !sandbox.read("home/logins").is_empty());
    sandbox.fleet(&["login", "claude"]).exits(2).says("another login is under way");
    sandbox.write("home/go", "");
    assert!(first.finish().ok().stdout.contains("Added claude-2"));
    assert_eq!(sandbox.read("home/logins"), "began\n");
    assert!(sandbox.fleet(&["login", "claude"]).ok().stdout.contains("Added claude-3"));
}

#[test]
fn what_is_written_during_a_login_is_kept() {
    let sandbox = machine("printf '\\n# meanwhile\\n' >> ~/.config/fleet/config.toml");
    sandbox.fleet(&["login", "claude", "--as", "me@work.example"]).ok();
    let expected = format!("{MINE}\n# meanwhile\n\n[accounts.\"me@work.example\"]\n");
    assert!(sandbox.read(CONFIG).starts_with(&expected), "{}", sandbox.read(CONFIG));

    let sandbox = machine("printf '\\n[accounts.work]' >> ~/.config/fleet/config.toml");
    sandbox.fleet(&["login", "claude", "--as", "work"]).exits(2).says("left as it is");
    assert_eq!(sandbox.read(CONFIG), format!("{MINE}\n[accounts.work]"));
}

#[test]
fn a_config_from_windows_keeps_its_encoding_and_line_endings() {
    let sandbox = machine("true");
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let config = sandbox.write(CONFIG, utf16("\u{feff}# Mine.\r\n"));
    sandbox.fleet(&["login", "claude", "--as", "work"]).ok().says("`fleet init` adds it");
    assert!(
        fs::read(config).unwrap().starts_with(&utf16("\u{feff}# Mine.\r\n\r\n[accounts.work]\r\n"))
    );
    assert_eq!(
        sandbox.fleet(&["init", "--yes", "--json"]).ok().json()["accounts"],
        json!(["claude"])
    );
}

#[test]
fn an_account_in_the_config_is_signed_in_again_and_its_hold_ends() {
    let sandbox = machine("rm ~/.claude/stand-in-account.json");
    let signed_out = json!(Account { fault: Some(Fault::Auth), ..Account::default() });
    sandbox.write("home/.claude/stand-in-account.json", signed_out.to_string());
    ask(&sandbox, "run", "SAY hi").exits(69);
    assert!(
        sandbox.fleet(&["login", "claude", "--as", "claude"]).ok().stdout.starts_with("Signed")
    );
    assert_eq!(sandbox.read(CONFIG), MINE);
    assert_ne!(sandbox.fleet(&["quota", "--json"]).ok().json()[0]["state"], "held");
}

#[test]
fn a_bad_request_is_refused_before_any_login() {
    let sandbox = machine("touch ~/ran");
    let refusals = [
        ("cluade", "did you mean `claude`"),
        ("acp", "has no login"),
        ("claude --as ../up", "cannot name an account"),
        ("claude --as codex", "another vendor's name"),
        ("codex --as claude", "is at claude"),
        ("claude --api-key-env KEY", "takes a key"),
        ("claude --simulate", "simulation"),
    ];
    for (line, reason) in refusals {
        sandbox
            .fleet(&Vec::from_iter(["login"].into_iter().chain(line.split(' '))))
            .exits(2)
            .says(reason);
        assert_eq!(sandbox.read(CONFIG), MINE);
    }
    sandbox.config("accounts = { claude = {} }");
    sandbox.fleet(&["login", "claude"]).exits(2).says("left as it is");
    assert!(
        !sandbox.path("home/ran").exists() && !sandbox.path("home/.local/share/fleet").exists()
    );
}
