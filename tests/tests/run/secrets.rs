//! No token reaches an output or fleet's state, and that state is private.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fleet_tests::{
    Sandbox,
    cursor::{API_KEY, AUTH_FILE, FAR_FUTURE, jwt},
    cursor_quota::USAGE,
};
use serde_json::json;

use crate::support::*;

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Has fleet tell all that it knows, and looks for `secrets` in that and in its state.
#[track_caller]
fn assert_kept(sandbox: &Sandbox, secrets: &[&str]) {
    for command in ["quota --refresh", "models", "doctor", "route", "jobs"] {
        let ran = sandbox.fleet(&Vec::from_iter(command.split(' ').chain(["-vv"])));
        assert_ne!(ran.code, Some(2), "it was refused, and so told nothing: {ran:?}");
    }
    for file in ["runs", "state"].iter().flat_map(|folder| files_under(&sandbox.path(folder))) {
        let content = sandbox.read(&file);
        for secret in secrets {
            assert!(!content.contains(secret), "{} has {secret}", file.display());
        }
    }
}

#[test]
fn cursors_login_is_only_ever_read() {
    let (sandbox, login) = Login::set_up("cursor", "");
    let (token, file) = (jwt("user_1", FAR_FUTURE), format!("home/{AUTH_FILE}"));
    let before = sandbox.read(&file);
    ask(&sandbox, "run -vv", "SAY in no argv").ok();
    login.cursor().dashboard.answer(USAGE, 500, json!({"message": format!("bad token {token}")}));
    assert_kept(&sandbox, &[&token]);
    assert_eq!(sandbox.read(&file), before);
    let args = login.cursor().calls().into_iter().flat_map(|call| call.args).collect::<String>();
    assert!(!args.contains(&token) && !args.contains("in no argv"), "{args}");
}

#[test]
fn a_key_that_an_agent_prints_is_blanked() {
    let (mut sandbox, _login) = Login::set_up("claude", "api_key_env = \"WORK_KEY\"");
    sandbox.set("WORK_KEY", API_KEY);
    let ran = sandbox.fleet(&["run", "-vv", "--events", "--access", "full", "RUN env"]).ok();
    assert!(ran.stdout.contains("ANTHROPIC_API_KEY="), "{ran:?}");
    assert_kept(&sandbox, &[API_KEY]);
}

#[test]
fn a_key_in_a_files_name_is_blanked() {
    let mut sandbox = Sandbox::default();
    sandbox.set("WORK_KEY", API_KEY).config(&(agent("main") + "api_key_env = 'WORK_KEY'"));
    assert!(sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    let outcome = ask(&sandbox, "run --access edit", "RUN touch a-$WORK_KEY").ok().json();
    assert_eq!(outcome["changed"], json!(["a-[redacted]"]));
    ask(&sandbox, "run --access edit", "SAY the tree is dirty now").ok();
    sandbox.set("FLEET_CONFINE", "off");
    let noted = ask(&sandbox, "run", "RUN touch b-$WORK_KEY").ok().json();
    assert_has(&noted["notes"][0], "b-[redacted]");
    assert_kept(&sandbox, &[API_KEY]);
}

#[test]
fn a_token_in_an_error_is_blanked() {
    const TOKEN: &str = "made-up-0123456789";
    let sandbox = Sandbox::default();
    let leak = r#"["sh", "-c", "echo refused $MY_TOKEN >&2; exit 1"]"#;
    sandbox.config(&format!(
        "[accounts.command]\ncommand = {leak}\nquota_command = {leak}\nenv.MY_TOKEN = {TOKEN:?}"
    ));
    sandbox.fleet(&["run", "-vv", "--retries", "1", "hi"]).exits(1).says("refused");
    assert_kept(&sandbox, &[TOKEN]);
}

#[test]
fn no_other_user_can_reach_the_state() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        let state = sandbox.path("state");
        fs::create_dir(&state).unwrap();
        ask(&sandbox, "run", "hi").ok();
        let is_private =
            |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0;
        let files = files_under(&state);
        assert!(!files.is_empty());
        for file in files {
            let mut inside = file.ancestors().take_while(|path| *path != state);
            assert!(inside.any(is_private), "{}", file.display());
        }
    });
}

#[test]
fn a_key_that_the_accounts_own_env_holds_is_blanked() {
    let keys = format!("api_key_env = \"GLM\"\nenv.GLM = {API_KEY:?}");
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("local") + &keys));
    let ran = sandbox.fleet(&["run", "RUN env"]).ok();
    assert!(ran.stdout.contains("GLM=[redacted]"), "{ran:?}");
    assert_kept(&sandbox, &[API_KEY]);
}

#[test]
fn secrets_from_the_environment_and_other_accounts_are_masked_but_ordinary_words_are_not() {
    const SECRETS: [&str; 5] = [
        "made-up/0123+abcd",
        "pg-0123456789",
        "in-a-url-77",
        "other-key-0123",
        "token-as-the-name-0123456789",
    ];
    let mut sandbox = Sandbox::default();
    sandbox.config(&format!("{}{}api_key_env = 'OTHER'", agent("main"), agent("other")));
    let home = sandbox.path("home").display().to_string();
    sandbox.set("AWS_SECRET_ACCESS_KEY", SECRETS[0]).set("PGPASSWORD", SECRETS[1]);
    sandbox.set("DATABASE_URL", format!("postgres://app:{}@db/app", SECRETS[2]));
    sandbox.set("REMOTE", format!("https://{}@example.com/app", SECRETS[4]));
    sandbox.set("OTHER", SECRETS[3]).write("project/key.txt", SECRETS[3]);
    sandbox.set("POSTGRES_PASSWORD", "postgres").set("SSH_KEY", &home);

    let printed = ask(&sandbox, "run --prefer main", "RUN env; cat key.txt").ok().json();
    for shown in ["PGPASSWORD=[redacted]", "postgres://app:[redacted]@db/app", &home] {
        assert_has(&printed["text"], shown);
    }
    ask(&sandbox, "run --prefer main --retries 0", "RUN env >&2; cat key.txt >&2\nFAIL now")
        .exits(1);
    assert_kept(&sandbox, &SECRETS);
}

#[test]
fn a_commit_message_is_masked_and_a_file_or_a_prompt_is_never_altered() {
    const TOKEN: &str = "made-up-0123456789";
    let mut sandbox = Sandbox::default();
    sandbox.set("DEPLOY_TOKEN", TOKEN).config(&agent("main"));
    let git = |line: &str| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
        let output = sandbox.command("git").args(identity).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git("init -q");
    git("commit -q --allow-empty -m start");
    let prompt = format!("RUN echo {TOKEN} > settings; touch plain");
    let outcome = ask(&sandbox, "run --access edit --workspace worktree", &prompt).ok().json();

    let branch = text(&outcome["branch"]);
    assert_eq!(sandbox.agent_runs()[0]["prompt"], prompt);
    assert_eq!(git(&format!("show {branch}:settings")).trim(), TOKEN);
    assert!(git(&format!("log -1 --format=%B {branch}")).starts_with("RUN echo [redacted] >"));
    assert_has(&outcome["notes"][0], "a secret is in settings;");
}
