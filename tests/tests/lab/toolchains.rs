//! Real test runners under confinement, started by the real CLIs for a user with no privileges.

use fleet_tests::{
    built,
    lab::{Lab, account_table},
};
use fleet_vendors::Settings;
use serde_json::Value;

const PROJECT: [(&str, &str); 8] = [
    ("Cargo.toml", "[package]\nname = 'demo'\nedition = '2024'\n[workspace]\n"),
    ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n"),
    ("package.json", r#"{"scripts": {"test": "node --test adds.test.js"}}"#),
    ("adds.test.js", "require('node:test')('adds', (t) => t.assert.equal(1 + 1, 2));\n"),
    ("test_writes.py", "def test_writes(tmp_path):\n    assert (tmp_path / 'a').write_text('a')\n"),
    (".gitignore", "target\nCargo.lock\n__pycache__\n.pytest_cache\n"),
    ("report.sh", "until [ -e $TMPDIR/report ]; do sleep 0.1; done; cat $TMPDIR/report\n"),
    (
        "check.sh",
        "for runner in 'cargo test --lib' 'npm test' pytest; do\n\
           $runner >$TMPDIR/log 2>&1 && echo \"$runner passed\" || cat $TMPDIR/log\n\
         done\n\
         touch ../escaped 2>/dev/null && echo escaped\n\
         echo user $(id -u)\n",
    ),
];

const AS_USER: &str = r#"exec unshare --map-user=1000 --map-group=1000 "$@""#;
/// The user's own namespace uses up the limit.
const NO_NAMESPACES: &str = "echo 1 >/proc/sys/user/max_user_namespaces";

fn runs_tests(vendor: &str, account: fn(&Lab, &str) -> Settings, has_namespaces: bool) {
    let mut lab = Lab::enter();
    let tools = std::env::var("FLEET_LAB_TOOLS").unwrap();
    let path = format!("{}:{tools}:{}", lab.sandbox.env["PATH"], std::env::var("PATH").unwrap());
    lab.sandbox.set("PATH", path);
    let sandbox = &lab.sandbox;
    sandbox.config(&account_table(vendor, &account(&lab, "real")));
    for (name, content) in PROJECT {
        sandbox.write(format!("project/{name}"), content);
    }
    sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    sandbox.write("home/.npmrc", "//127.0.0.1/:_authToken=made-up\n");
    let commit = "git init -q && git add . && git commit -qm first";
    sandbox.start(sandbox.command("sh").args(["-c", commit])).finish().ok();

    let fleet = |args: &[&str]| {
        let limit = if has_namespaces { ":" } else { NO_NAMESPACES };
        let mut command = sandbox.command("unshare");
        command.args(["--map-root-user", "sh", "-ec", &format!("{limit}; {AS_USER}"), "sh"]);
        sandbox.start(command.arg(built("fleet")).args(args)).finish()
    };
    // Codex goes on after ten seconds, and leaves the command running.
    let script = "RUN sh check.sh >$TMPDIR/draft; mv $TMPDIR/draft $TMPDIR/report".to_owned()
        + &"\nRUN sh report.sh".repeat(if vendor == "codex" { 8 } else { 1 });
    let run = |workspace: &str| -> Value {
        let args = ["run", "--json", "--prefer=real", "--access=edit", "--workspace", workspace];
        fleet(&[&args[..], &[&script]].concat()).json()
    };
    let passes = |outcome: Value| {
        let all = "cargo test --lib passed\nnpm test passed\npytest passed\nuser 1000";
        // Codex gives the model a command's output as JSON.
        let text = outcome["text"].as_str().unwrap().replace(r"\n", "\n");
        assert!(text.contains(all), "{outcome:#}");
        assert_eq!(outcome["status"], "ok", "{outcome:#}");
    };
    if has_namespaces {
        passes(run("worktree"));
        passes(run("exclusive"));
    } else if vendor == "codex" {
        assert_eq!(run("worktree")["error"]["kind"], "policy");
        assert!(fleet(&["doctor"]).stdout.contains("sandbox cannot start"));
    } else {
        passes(run("worktree"));
        let own_tree = run("exclusive");
        assert!(own_tree["notes"].to_string().contains("has no shell"), "{own_tree:#}");
        assert!(!sandbox.path("project/target").exists());
    }
}

macro_rules! for_vendors {
    ($($vendor:ident),+) => {$(
        mod $vendor {
            use super::*;

            #[test]
            #[ignore = "needs tests/lab.sh"]
            fn with_namespaces() {
                runs_tests(stringify!($vendor), Lab::$vendor, true);
            }

            #[test]
            #[ignore = "needs tests/lab.sh"]
            fn without_namespaces() {
                runs_tests(stringify!($vendor), Lab::$vendor, false);
            }
        }
    )+};
}

for_vendors!(claude, codex, gemini, opencode, copilot);
