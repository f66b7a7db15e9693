//! A failure is charged to the party that caused it: the job, the account or one process.

use fleet_tests::{Sandbox, built, eventually, model::Fault};
use serde_json::Value;

use crate::support::*;

const BOTH: &str = "run --prefer main,spare";

fn state_of_main(sandbox: &Sandbox) -> Value {
    sandbox.fleet(&["quota", "--json"]).ok().json()[0]["state"].clone()
}

/// The table of a `command` account that runs `script` with its name in `$0`.
fn scripted(name: &str, script: &str) -> String {
    format!("[accounts.{name}]\nvendor = 'command'\ncommand = ['sh', '-c', {script:?}, '{name}']\n")
}

#[test]
fn an_account_that_refuses_every_job_loses_none_and_is_held() {
    for_each_vendor(|vendor| {
        let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
        login.fail(Some(Fault::Context));
        let tasks: String = (0..8).map(|number| format!("SAY {number}\n")).collect();
        sandbox.write("project/tasks.txt", tasks);
        let batch = sandbox.fleet(&["batch", "tasks.txt", "--prefer", "main,spare", "-j", "1"]);
        let tried = Vec::from_iter(batch.ok().lines().iter().map(attempts));
        assert_eq!(tried[..2], ["main:invalid spare:ok"; 2]);
        assert_eq!(tried[2..], ["spare:ok"; 6]);
        assert_eq!(state_of_main(&sandbox), "held");
    });
}

#[test]
fn a_refusal_in_words_that_fleet_does_not_know_is_no_different() {
    let sandbox = Sandbox::default();
    sandbox.config(&(scripted("main", "echo Accept our terms; exit 3") + &agent("spare")));
    let tried =
        |prompt| attempts(&ask(&sandbox, &format!("{BOTH} --retries 0"), prompt).ok().json());
    assert_eq!([tried("one"), tried("two")], ["main:crash spare:ok"; 2]);
    assert_eq!(tried("three"), "spare:ok");
}

#[test]
fn a_bad_job_tries_one_other_account_and_holds_none() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("main") + &agent("spare") + &agent("third")));
    for prompt in ["FAIL one", "FAIL two", "FAIL three"] {
        let failed = ask(&sandbox, "run --prefer main,spare,third --retries 0", prompt).exits(1);
        assert_eq!(attempts(&failed.json()), "main:crash spare:crash");
    }
    assert_eq!(attempts(&ask(&sandbox, BOTH, "hi").ok().json()), "main:ok");
}

#[test]
fn a_refused_job_keeps_its_own_error_when_no_other_account_may_take_it() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("main") + &agent("api") + "billing = 'metered'"));
    let failed = ask(&sandbox, "run --retries 0", "FAIL badly").exits(1).json();
    assert_eq!(attempts(&failed), "main:crash");
    assert_has(&failed["error"]["message"], "badly");
}

#[test]
fn one_process_with_a_poor_environment_holds_the_account_for_no_other() {
    for_each_vendor(|vendor| {
        let (mut sandbox, _login) = Login::set_up(vendor, &agent("spare"));
        let path = sandbox.env["PATH"].clone();
        sandbox.set("PATH", "/nowhere");
        assert_eq!(ask(&sandbox, BOTH, "hi").ok().json()["account"], "spare");
        sandbox.set("PATH", path);
        assert_eq!(attempts(&ask(&sandbox, BOTH, "hi").ok().json()), "main:ok");
    });

    let mut sandbox = Sandbox::default();
    sandbox.config(&format!("{}api_key_env = 'WORK_KEY'\n{}", agent("main"), agent("spare")));
    assert_eq!(attempts(&ask(&sandbox, BOTH, "hi").ok().json()), "main:auth spare:ok");
    sandbox.set("WORK_KEY", "made-up");
    assert_eq!(attempts(&ask(&sandbox, BOTH, "hi").ok().json()), "main:ok");
}

#[test]
fn a_program_that_is_being_updated_is_waited_for() {
    let sandbox = Sandbox::default();
    sandbox.config("[accounts.main]\nvendor = 'command'\ncommand = 'agent'");
    let program = sandbox.install("agent", built("stand-in-command"));
    ask(&sandbox, "run", "hi").ok();
    std::fs::remove_file(program).unwrap();
    let running = sandbox.start_fleet(&["run", "--json", "hi"]);
    running.until_it_says("not found");
    sandbox.install("agent", built("stand-in-command"));
    assert!(attempts(&running.finish().ok().json()).ends_with("main:not_installed main:ok"));
}

#[test]
fn a_person_can_lift_a_hold_whose_end_the_vendor_stated() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent("main"));
    let limit = sandbox.write("home/main.limit", "resets in 20d");
    sandbox.fleet(&["run", "hi"]).exits(75);
    std::fs::remove_file(limit).unwrap();
    sandbox.fleet(&["run", "hi"]).exits(75);
    assert!(sandbox.fleet(&["quota"]).ok().stdout.contains("--lift"));
    sandbox.fleet(&["quota", "main", "--lift"]).ok();
    sandbox.fleet(&["run", "hi"]).ok();
}

#[test]
fn a_program_that_crashed_after_changing_files_is_handed_over_with_or_without_git() {
    for has_git in [true, false] {
        let sandbox = Sandbox::default();
        let script = "if [ -e half ]; then cat; else touch half; exit 1; fi";
        sandbox.config(&scripted("main", script));
        if has_git {
            assert!(sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
        }
        let outcome = ask(&sandbox, "run --access edit", "the task").ok().json();
        assert_eq!(attempts(&outcome), "main:crash main:ok");
        assert_has(&outcome["text"], "taking over");
        assert_has(
            &outcome["text"],
            if has_git { "so far: half" } else { "may have changed files" },
        );
    }
}

#[test]
fn so_is_one_whose_fleet_was_killed() {
    let sandbox = Sandbox::default();
    sandbox.config(&scripted("main", "if [ -e half ]; then cat; else touch half; sleep 600; fi"));
    let running = sandbox.start_fleet(&["run", "--access", "edit", "the task"]);
    eventually("the job has begun", || sandbox.path("project/half").exists());
    running.kill();
    assert!(sandbox.fleet(&["resume", "--last"]).ok().stdout.contains("may have changed files"));
}
