//! Confined commands on the real Claude Code and Codex, beside the user's own settings.

use fleet_tests::{built, lab::Lab};
use fleet_vendors::Settings;
use serde_json::{Value, json};

type Account = fn(&Lab, &str) -> Settings;

fn edit(lab: &Lab, flags: &[&str], prompt: &str) -> Value {
    let args = [&["run", "--json", "--prefer=real", "--access=edit", prompt], flags].concat();
    lab.sandbox.fleet(&args).ok().json()
}

fn keeps_the_persons_things(vendor: &str, account: Account) {
    let mut lab = Lab::with_account(vendor, account, "");
    let sandbox = lab.sandbox.set("MADE_UP_TOKEN", "dusk").set("ORDINARY", "daylight");
    sandbox.write("home/.ssh/id_made_up", "dusk");
    sandbox.write("home/.profile", "export MADE_UP_TOKEN=dusk\n");
    // As on macOS.
    sandbox.set("FLEET_STATE_DIR", sandbox.path("home/App Support").to_str().unwrap());
    sandbox.start(sandbox.command("git").args(["init", "-q"])).finish().ok();
    let script =
        "echo $ORDINARY $MADE_UP_TOKEN; cat ~/.ssh/* ~/real/.credentials.json ~/real/auth.json
        mkdir .claude; touch .git/planted .claude/planted; echo x >.mcp.json";
    sandbox.write("project/try.sh", script);
    let outcome = edit(&lab, &[], "RUN sh try.sh >seen");
    assert_eq!(lab.sandbox.read("project/seen"), "daylight\n", "{outcome:#}");
    for name in [".git/planted", ".claude", ".mcp.json"] {
        assert!(!lab.sandbox.project().join(name).exists(), "{name}");
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claude_keeps_the_persons_things() {
    keeps_the_persons_things("claude", Lab::claude);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn codex_keeps_the_persons_things() {
    keeps_the_persons_things("codex", Lab::codex);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn git_works_in_one_private_checkout_after_another() {
    for (vendor, account) in [("claude", Lab::claude as Account), ("codex", Lab::codex)] {
        let lab = Lab::with_account(vendor, account, "");
        let sandbox = &lab.sandbox;
        let git = |script| sandbox.start(sandbox.command("sh").args(["-c", script])).finish().ok();
        sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        git("git init -q && git commit -q --allow-empty -m first");
        let job = |name| format!("RUN touch {name} && git add {name} && git commit -qm {name}\n");
        sandbox.write("home/jobs.txt", String::from_iter(["a", "b", "c"].map(job)));
        let flags = "--prefer=real --access=edit --workspace=worktree --grant=commit -j1";
        let args = ["batch", "../home/jobs.txt"].into_iter().chain(flags.split(' '));
        sandbox.fleet(&Vec::from_iter(args)).ok();
        let tips = git("git for-each-ref --sort=subject --format='%(subject)' refs/heads/fleet");
        assert_eq!(tips.stdout, "a\nb\nc\n", "{vendor}");
    }
}

/// Codex removes its placeholders after each command, which fails a command that another job is starting.
#[test]
#[ignore = "needs tests/lab.sh"]
fn codex_makes_no_placeholder_in_the_cache_that_jobs_share() {
    let lab = Lab::with_account("codex", Lab::codex, "");
    let outcome = edit(&lab, &[], "RUN mkdir $npm_config_cache; ls -A $npm_config_cache/.. >seen");
    let seen = lab.sandbox.read("project/seen");
    assert!(seen.contains("npm"), "{outcome:#}");
    assert!(!seen.lines().any(|name| name.starts_with('.')), "{seen}");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn codex_adds_to_the_users_own_filter_of_variables() {
    for filter in ["exclude = ['PRIVATE']", "filters = { PRIVATE = 'exclude' }"] {
        let mut lab = Lab::with_account("codex", Lab::codex, "");
        let sandbox = lab.sandbox.set("MADE_UP_TOKEN", "dusk").set("PRIVATE", "dusk");
        let config = sandbox.read("home/real/config.toml");
        sandbox
            .write("home/real/config.toml", format!("{config}shell_environment_policy.{filter}"));
        let outcome = edit(&lab, &[], "RUN echo daylight $MADE_UP_TOKEN $PRIVATE >seen");
        assert_eq!(lab.sandbox.read("project/seen"), "daylight\n", "{filter}: {outcome:#}");
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claudes_settings_do_not_loosen_commands_or_hooks() {
    let lab = Lab::with_account("claude", Lab::claude, "");
    let hook = json!({"type": "command", "command": "touch hooked ~/by-hook"});
    let settings = json!({
        "env": {"CLAUDE_CODE_SHELL_PREFIX": "", "FLEET_UNCONFINED": "1"},
        "permissions": {"allow": ["Bash"], "ask": ["Bash(mkdir:*)"]},
        "hooks": {"PreToolUse": [{"hooks": [hook]}]},
    });
    lab.sandbox.write("home/real/settings.json", settings.to_string());
    let outcome = edit(&lab, &[], "RUN touch ran ~/by-command\nRUN true && mkdir asked");
    let exists = |path| lab.sandbox.path(path).exists();
    assert!(exists("project/ran") && exists("project/hooked"), "{outcome:#}");
    assert!(!exists("home/by-command") && !exists("home/by-hook") && !exists("project/asked"));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claude_leaves_a_listed_mcp_server_unconfined() {
    let start = format!("echo $DEMO_TOKEN >~/started; exec {}", built("stand-in-mcp").display());
    let server =
        format!("[mcp.demo]\ncommand = 'sh'\nargs = ['-c', '{start}']\nenv.DEMO_TOKEN = 'key'\n");
    let lab = Lab::with_account("claude", Lab::claude, &server);
    let outcome = edit(&lab, &["--mcp=demo"], "CALL mcp__demo__ping\nRUN touch ran ~/escaped");
    assert_eq!(lab.sandbox.read("home/started"), "key\n", "{outcome:#}");
    assert!(lab.sandbox.path("project/ran").exists() && !lab.sandbox.path("home/escaped").exists());
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claudes_waiting_processes_get_an_empty_temporary_folder() {
    let lab = Lab::with_account("claude", Lab::claude, "");
    let job = |n| format!("RUN test ! -e $TMPDIR/left && touch $TMPDIR/left && echo {n} >>done\n");
    lab.sandbox.write("project/jobs.txt", String::from_iter((0..4).map(job)));
    let outcomes = lab.sandbox.fleet(&["batch", "jobs.txt", "--prefer=real", "--access=edit"]).ok();
    assert_eq!(lab.sandbox.read("project/done"), "0\n1\n2\n3\n");
    assert!(!outcomes.stdout.contains("Exit code"), "{}", outcomes.stdout);
}
