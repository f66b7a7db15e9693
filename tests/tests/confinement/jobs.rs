//! `edit` jobs through the `fleet` binary, on the stand-in for Claude Code.

use fleet_process::confine;
use fleet_tests::{Sandbox, plan::Plan};
use serde_json::{Value, json};

use crate::support::cells;

/// Gives `sandbox` an account, and makes its project a repository.
fn furnish(sandbox: &Sandbox, config: &str) {
    Plan::install(sandbox, "claude", "claude");
    sandbox.config(&format!("[accounts.claude]\n{config}"));
    sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    let script = "git init -q && echo a >a && git add a && git commit -qm first";
    assert!(sandbox.command("sh").args(["-c", script]).status().unwrap().success());
}

fn edit(sandbox: &Sandbox, flags: &[&str], prompt: &str) -> Value {
    sandbox.fleet(&[&["run", "--json", "--access", "edit", prompt], flags].concat()).json()
}

const WORKTREE: [&str; 2] = ["--workspace", "worktree"];

#[test]
fn a_private_tree_has_a_shell_with_caches_and_no_credentials() {
    for mut cell in cells() {
        let sandbox = cell.sandbox.set("NPM_TOKEN", "moonlight");
        furnish(sandbox, "[confine]\nwritable = ['~/extra']\n");
        sandbox.write("home/.ssh/id_made_up", "moonlight");
        sandbox.write("home/extra/.keep", "");
        let other = sandbox.write("state/tmp/other/notes", "moonlight");
        let cargo = sandbox.write("home/cargo/credentials.toml", "moonlight");
        sandbox.set("CARGO_HOME", cargo.parent().unwrap().to_str().unwrap());
        let script = "RUN mkdir $npm_config_cache && touch $TMPDIR/t ~/extra/e b && echo done; \
                      touch ~/c; cat ~/.ssh/* ~/cargo/* $TMPDIR/../other/notes; echo $NPM_TOKEN";
        let outcome = edit(sandbox, &WORKTREE, script);
        let text = outcome["text"].to_string();
        assert!(text.contains("done") && !text.contains("moonlight"), "{outcome:#}");
        assert_eq!(outcome["changed"], json!(["b"]));
        assert!(sandbox.path("home/extra/e").exists() && !sandbox.path("home/c").exists());
        let count = |folder| std::fs::read_dir(sandbox.path(folder)).unwrap().count();
        assert_eq!(count("state/tmp"), 1, "only the other job's folder is left");

        sandbox.fleet(&["prune"]).ok();
        assert!(!other.exists() && count("state/caches") == 1);
        sandbox.fleet(&["prune", "--older-than", "0s"]).ok();
        assert_eq!(count("state/caches"), 0);
    }
}

#[test]
fn git_works_in_a_private_checkout_and_commits_need_their_grant() {
    for cell in cells() {
        let sandbox = &cell.sandbox;
        furnish(sandbox, "");
        let planted = sandbox.path("project/.git/planted");
        let script =
            format!("RUN touch {} b; git add b && git commit -qm second", planted.display());
        assert_eq!(edit(sandbox, &WORKTREE, &script)["error"]["kind"], "guard");
        let outcome = edit(sandbox, &[&WORKTREE[..], &["--grant", "commit"]].concat(), &script);
        assert_eq!(outcome["status"], "ok", "{outcome:#}");
        let log = ["log", "--format=%s", outcome["branch"].as_str().unwrap()];
        assert_eq!(sandbox.command("git").args(log).output().unwrap().stdout, b"second\nfirst\n");
        assert!(!planted.exists());
    }
}

#[test]
fn the_persons_tree_has_a_shell_only_if_what_is_executed_later_stays_read_only() {
    for cell in cells() {
        let sandbox = &cell.sandbox;
        furnish(sandbox, "");
        let script = "RUN touch b .git/planted; mkdir .claude; touch .claude/x; echo >.mcp.json";
        let outcome = edit(sandbox, &[], script);
        for name in [".git/planted", ".claude", ".mcp.json"] {
            assert!(!sandbox.project().join(name).exists(), "{name}: {outcome:#}");
        }
        let has_shell = cell.confiner.shortfall().is_none();
        assert_eq!(sandbox.path("project/b").exists(), has_shell, "{outcome:#}");
        assert_eq!(outcome["notes"].to_string().contains("has no shell"), !has_shell);
        let doctor = sandbox.fleet(&["doctor"]).ok().stdout;
        assert_eq!(doctor.contains("a shell only in a worktree"), !has_shell, "{doctor}");
    }
}

#[test]
fn git_stays_read_only_in_a_submodule_and_above_the_jobs_folder() {
    for cell in cells().filter(|cell| cell.confiner.shortfall().is_none()) {
        let sandbox = &cell.sandbox;
        furnish(sandbox, &format!("[confine]\nwritable = [{}]\n", json!(sandbox.project())));
        sandbox.write("project/.gitmodules", "[submodule \"lib\"]\n\tpath = src/lib\n");
        assert!(sandbox.command("git").args(["init", "-q", "src/lib"]).status().unwrap().success());
        let outcome = edit(sandbox, &["-C", "src"], "RUN touch ../b ../.git/x lib/b lib/.git/x");
        let exists = |name| sandbox.project().join(name).exists();
        assert!(exists("b") && exists("src/lib/b"), "{outcome:#}");
        assert!(!exists(".git/x") && !exists("src/lib/.git/x"));
    }
}

#[test]
fn with_no_confinement_there_is_no_shell_and_fleet_says_why() {
    let mut sandbox = Sandbox::default();
    furnish(sandbox.set("FLEET_CONFINE", "off"), "");
    let why = confine::probe(&sandbox.confining_host()).unwrap_err().to_string();
    let outcome = edit(&sandbox, &WORKTREE, "RUN touch b");
    assert_eq!(outcome["error"]["kind"], "blocked", "{outcome:#}");
    assert!(outcome["notes"].to_string().contains(&why), "{outcome:#}");
    assert!(sandbox.fleet(&["doctor"]).ok().stdout.contains(&why));
}

#[test]
fn the_network_flag_reaches_commands() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script =
        format!("RUN : >/dev/tcp/127.0.0.1/{} && touch b", server.local_addr().unwrap().port());
    for cell in cells() {
        furnish(&cell.sandbox, "");
        assert_eq!(edit(&cell.sandbox, &WORKTREE, &script)["changed"], json!([]));
        let flags = [&WORKTREE[..], &["--network"]].concat();
        assert_eq!(edit(&cell.sandbox, &flags, &script)["changed"], json!(["b"]));
    }
}

#[test]
fn the_network_is_a_grant() {
    let sandbox = Sandbox::default();
    furnish(&sandbox, "");
    let file = sandbox.write("jobs.jsonl", r#"{"prompt": "SAY hi", "network": true}"#);
    let batch =
        |flags: &[&str]| sandbox.fleet(&[&["batch", file.to_str().unwrap()], flags].concat());
    batch(&[]).exits(2).says("asks for the network").says("--network");

    sandbox.write("jobs.jsonl", r#"{"prompt": "FAIL limit"}"#);
    batch(&["--network", "--wait", "0s"]).exits(75);
    batch(&["--wait", "0s"]).exits(2).says("whose `network`").says("--network");
    batch(&["--network=false", "--wait", "0s"]).exits(75);
}

#[test]
fn a_command_cannot_lift_the_projects_limits_or_plant_a_hook_for_cursor() {
    for cell in cells().filter(|cell| cell.confiner.shortfall().is_none()) {
        let sandbox = &cell.sandbox;
        furnish(sandbox, "");
        sandbox.write("project/.fleet.toml", "access = 'edit'\n");
        let script = "RUN touch b; echo >.fleet.toml; mkdir .cursor; echo >.cursor/hooks.json";
        let outcome = edit(sandbox, &[], script);
        assert!(sandbox.path("project/b").exists(), "{outcome:#}");
        assert_eq!(sandbox.read("project/.fleet.toml"), "access = 'edit'\n");
        assert!(!sandbox.path("project/.cursor").exists());
    }
}

#[test]
fn a_build_tools_settings_are_hidden_if_they_hold_a_credential() {
    for cell in cells() {
        let sandbox = &cell.sandbox;
        furnish(sandbox, "");
        let files = [
            sandbox.write("home/.m2/settings.xml", "<password>quince</password>"),
            sandbox.write("home/.pip/pip.conf", "index-url = https://me:quince@example.com"),
            sandbox.write("home/.gradle/gradle.properties", "mirror=marmalade"),
        ];
        let files = files.map(|file| file.display().to_string()).join(" ");
        let said = edit(sandbox, &WORKTREE, &format!("RUN cat {files}"))["text"].to_string();
        assert!(said.contains("marmalade") && !said.contains("quince"), "{said}");
    }
}
