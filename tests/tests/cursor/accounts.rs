//! Finding the program, and signing in.

use std::{fs, os::unix::fs::PermissionsExt};

use fleet_core::FailureKind;
use fleet_tests::{
    Sandbox,
    cursor::{API_KEY, AUTH_FILE, EMAIL, FAR_FUTURE, Quirk, VERSION, auth_json, jwt},
};

use crate::*;

fn rename_to_agent(sandbox: &mut Sandbox, _: &mut Settings) {
    fs::rename(sandbox.path("bin/cursor-agent"), sandbox.path("bin/agent")).unwrap();
}

#[tokio::test]
async fn a_turn_costs_one_process_and_no_request() {
    let rig = rig();
    assert_eq!(rig.ask("SAY hello").await.answer(), "hello");
    assert_eq!(stand_in(&rig).calls().len(), 1);
    assert!(stand_in(&rig).dashboard.requests("").is_empty());
    let call = last_call(&rig);
    assert_eq!((call.value("--model"), call.value("--mode")), (Some("auto"), Some("ask")));
    assert!(call.has("--disable-auto-update") && !call.has("--force"));
}

#[tokio::test]
async fn agent_is_shown_to_be_cursors_once_for_all_processes() {
    let mut rig = rig_with(rename_to_agent);
    rig.ask("SAY one").await.answer();
    restart(&mut rig);
    rig.ask("SAY two").await.answer();
    assert_eq!((stand_in(&rig).version_checks(), calls_with(&rig, "-p")), (1, 2));
}

#[tokio::test]
async fn jobs_that_start_together_ask_the_version_once() {
    let rig = rig();
    for run in futures_util::future::join_all((0..3).map(|_| rig.ask("hi"))).await {
        run.answer();
    }
    assert_eq!(stand_in(&rig).version_checks(), 1);
}

#[tokio::test]
async fn an_old_build_gets_no_job_until_it_is_updated() {
    let rig = rig();
    stand_in(&rig).set_version("2026.06.16-20-30-07-a07d3ac");
    let run = rig.ask("hi").await;
    assert_mentions(&run.failed(FailureKind::NotInstalled).message, "2026.07.06 or later");
    assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::NotInstalled);
    assert!(stand_in(&rig).calls().is_empty());
    stand_in(&rig).set_version("2026.07.06-a07d3ac");
    assert_eq!(rig.ask("hi").await.answer(), "ok");
}

#[tokio::test]
async fn the_installers_folder_tells_the_version_unasked() {
    let rig = rig();
    let link = rig.sandbox.path("bin/cursor-agent");
    let launcher = format!("#!/bin/sh\nexec {:?} \"$@\"\n", fleet_tests::built("stand-in-cursor"));
    for (version, works) in [("2026.01.23-916f423", false), (VERSION, true)] {
        let file = rig.sandbox.write(format!("home/versions/{version}/cursor-agent"), &launcher);
        fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
        fs::remove_file(&link).unwrap();
        std::os::unix::fs::symlink(file, &link).unwrap();
        assert_eq!(rig.ask("hi").await.failure.is_none(), works, "{version}");
    }
    assert_eq!(stand_in(&rig).version_checks(), 0);
}

#[tokio::test]
async fn a_job_is_no_part_of_the_cursor_session_that_started_fleet() {
    let names = ["CURSOR_AGENT_PERSIST_SESSION", "CURSOR_CONVERSATION_ID"];
    let rig = rig_with(|sandbox, _| {
        for name in names {
            sandbox.set(name, "outer");
        }
    });
    rig.ask("hi").await.answer();
    assert_eq!(names.map(|name| last_call(&rig).env.contains_key(name)), [false; 2]);
}

#[tokio::test]
async fn another_vendors_agent_is_never_given_a_job() {
    let rig = rig_with(rename_to_agent);
    rig.ask("SAY one").await.answer();
    fs::remove_file(rig.sandbox.path("bin/agent")).unwrap();
    let other =
        rig.sandbox.write("bin/agent", "#!/bin/sh\necho \"$@\" >>$HOME/asked\necho 1.4.0\n");
    fs::set_permissions(other, PermissionsExt::from_mode(0o755)).unwrap();
    assert_mentions(
        &rig.ask("SAY two").await.failed(FailureKind::NotInstalled).message,
        "not Cursor's",
    );
    assert_eq!(rig.sandbox.read("home/asked"), "--version\n");
}

#[tokio::test]
async fn the_installers_folder_need_not_be_on_the_path() {
    let rig = rig();
    let installed = rig.sandbox.write("home/.local/bin/cursor-agent", "");
    fs::rename(rig.sandbox.path("bin/cursor-agent"), installed).unwrap();
    assert_eq!(rig.ask("hi").await.answer(), "ok");
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let rig = rig();
    fs::remove_file(rig.sandbox.path("bin/cursor-agent")).unwrap();
    assert_mentions(&rig.ask("hi").await.failed(FailureKind::NotInstalled).message, "cursor-agent");
}

#[tokio::test]
async fn hidden_flags_that_a_build_refuses_are_dropped_for_all_processes() {
    let mut rig = rig();
    stand_in(&rig).behave(&[Quirk::NoHiddenFlags]);
    assert_eq!(rig.ask("SAY one").await.answer(), "one");
    let learning = stand_in(&rig).calls().len();
    restart(&mut rig);
    assert_eq!(rig.ask("SAY two").await.answer(), "two");
    assert_eq!(stand_in(&rig).calls().len(), learning + 1);
}

#[tokio::test]
async fn login_names_the_user_and_the_version() {
    let login = rig().adapter.login().await.unwrap();
    assert_eq!((login.identity.as_deref(), login.version.as_deref()), (Some(EMAIL), Some(VERSION)));
}

#[tokio::test]
async fn an_expired_login_is_no_login_even_when_the_program_exits_with_0() {
    let rig = rig();
    rig.sandbox.write(format!("home/{AUTH_FILE}"), auth_json(&jwt("user_1", 1000)));
    for quirks in [&[][..], &[Quirk::ErrorsOnStdout]] {
        stand_in(&rig).behave(quirks);
        let failure = rig.adapter.login().await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Auth);
        assert_mentions(&failure.message, "Run `cursor-agent login`");
        rig.ask("SAY hello").await.failed(FailureKind::Auth);
    }
}

#[tokio::test]
async fn a_key_is_used_only_when_named_and_never_replaces_the_login() {
    let ambient = rig_with(|sandbox, _| _ = sandbox.set("CURSOR_API_KEY", API_KEY));
    ambient.ask("SAY hello").await.answer();
    assert!(!last_call(&ambient).env.contains_key("CURSOR_API_KEY"));

    let rig = rig_with(|sandbox, settings| {
        sandbox.set("WORK_KEY", API_KEY);
        settings.api_key_env = Some("WORK_KEY".into());
    });
    let login = rig.sandbox.read(format!("home/{AUTH_FILE}"));
    assert_eq!(rig.ask(&format!("SAY {API_KEY}")).await.answer(), "[redacted]");
    assert_eq!(last_call(&rig).env["CURSOR_API_KEY"], API_KEY);
    assert_eq!(rig.sandbox.read(format!("home/{AUTH_FILE}")), login);
}

#[tokio::test]
async fn a_bad_key_names_its_variable() {
    let rig = rig_with(|sandbox, settings| {
        sandbox.set("WORK_KEY", "mistyped");
        settings.api_key_env = Some("WORK_KEY".into());
    });
    assert_mentions(&rig.ask("hi").await.failed(FailureKind::Auth).message, "in WORK_KEY");
}

#[tokio::test]
async fn a_separate_login_is_its_own_and_keeps_the_git_config() {
    let mut rig = rig_with(|sandbox, settings| settings.home = Some(sandbox.path("work")));
    let signed_out = rig.ask("SAY hello").await;
    assert_mentions(&signed_out.failed(FailureKind::Auth).message, "/work");

    let file = AUTH_FILE.trim_start_matches(".config/");
    rig.sandbox.write(format!("work/{file}"), auth_json(&jwt("user_2", FAR_FUTURE)));
    rig.sandbox.write("home/.config/git/config", "[user]\nname = Tester\n");
    rig.template.access = fleet_core::Access::Full;
    assert_eq!(rig.ask("RUN git config user.name").await.answer(), "Tester\n");
}
