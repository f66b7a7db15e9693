//! `--notify`.

use fleet_tests::{
    Sandbox,
    batch::{batch_with, command_account},
    eventually,
};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{groups, night, report};

const KEEP: [&str; 2] = ["--notify", "cat > part && mv part told.json"];

fn told(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("project/told.json")).unwrap()
}

#[test]
fn it_gets_the_report_once_the_batch_has_ended() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a"), ("b", "FAIL crash")]);
    night(&sandbox, &KEEP).exits(1);
    assert_eq!(told(&sandbox), report(&sandbox));
    assert_eq!(told(&sandbox)["state"], "finished");
}

#[test]
fn it_is_run_by_a_detached_batch() {
    let sandbox = Sandbox::with_batch(1, &[("a", "AWAIT go\nSAY a")]);
    let id = night(&sandbox, &[&KEEP[..], &["--detach"]].concat()).ok().stdout;
    assert!(!sandbox.path("project/told.json").exists());
    sandbox.write("project/go", "");
    eventually("it is told", || sandbox.path("project/told.json").exists());
    assert_eq!(told(&sandbox)["batch"], id.trim());
}

#[test]
fn it_is_told_when_only_a_person_can_go_on() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a"), ("b", "SAY b")]);
    sandbox.config(&command_account("a", 1).replace("{agent}", "no-such-program"));
    night(&sandbox, &KEEP).exits(69);
    let told = told(&sandbox);
    assert_eq!(groups(&told), ["account: a b"]);
    assert_eq!(told["needs_you"][0]["command"], "fleet doctor");
}

#[test]
fn its_failure_and_its_output_change_nothing() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    let ran = night(&sandbox, &["--notify", "echo noise; echo no route >&2; exit 3"]).ok();
    assert_eq!(ran.says("--notify failed: exit status: 3: no route").outcomes(), ["a ok"]);
}

#[test]
fn one_that_hangs_is_killed() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    night(&sandbox, &["--notify", "sleep 600"]).ok().says("took longer than 30s");
}

#[test]
fn it_is_not_run_for_the_person_who_ended_the_batch() {
    let sandbox = Sandbox::with_batch(1, &[("a", "AWAIT go")]);
    let running = sandbox.start_fleet(&batch_with(&KEEP));
    sandbox.until_started(1);
    running.signal(Signal::TERM);
    running.finish().exits(143);
    assert!(!sandbox.path("project/told.json").exists());
}
