//! Keeping the machine awake, against a stand-in for the system's program.

use std::{fs, os::unix::fs::PermissionsExt};

use fleet::{Batch, Fleet};
use fleet_process::Platform;
use fleet_tests::{
    Sandbox,
    batch::{BATCH, command_account},
    eventually, eventually_async, is_alive,
};
use rustix::process::Signal;

use crate::HELD;

/// Acts as `systemd-inhibit` and `caffeinate` do. Files in the home folder change how.
const STAND_IN: &str = r#"#!/bin/sh
cd || exit 1
if [ "$1" = --help ]; then
  [ -e old ] || echo '     --no-ask-password    Do not attempt interactive authorization'
  exit 0
fi
echo "$*" >>asked
while [ "${1#-}" != "$1" ]; do
  case $1 in
    --no-ask-password) [ ! -e old ] || exit 1 ;;
    --what=*) [ ! -e "refuse-${1#*=}" ] || exit 1 ;;
  esac
  shift
done
echo $$ >>holders
exec "$@"
"#;

/// A job that outlasts the wait before a hold is taken.
const SLOW: &str = "RUN sleep 3";

fn machine(prompt: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_batch(1, &[("a", prompt)]);
    sandbox.env.remove("FLEET_KEEP_AWAKE");
    for name in ["systemd-inhibit", "caffeinate"] {
        let program = sandbox.write(format!("bin/{name}"), STAND_IN);
        fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    }
    sandbox
}

fn is_held(sandbox: &Sandbox) -> bool {
    sandbox.read("home/holders").lines().any(|pid| is_alive(pid.parse().unwrap()))
}

#[track_caller]
fn until_held(sandbox: &Sandbox) {
    eventually("the machine is held awake", || is_held(sandbox));
}

#[track_caller]
fn until_let_go(sandbox: &Sandbox) {
    eventually("the machine may sleep", || !is_held(sandbox));
}

#[test]
fn the_hold_lasts_through_a_first_ctrl_c_and_ends_with_the_batch() {
    let sandbox = machine(HELD);
    let running = sandbox.start_fleet(&BATCH);
    sandbox.until_started(1);
    until_held(&sandbox);
    let said = running.stderr();
    running.signal(Signal::INT);
    eventually("fleet has heard", || running.stderr() != said);
    assert!(is_held(&sandbox));
    sandbox.write("project/go", "");
    assert_eq!(running.finish().outcomes(), ["a ok"]);
    until_let_go(&sandbox);
    assert_eq!(sandbox.read("home/asked").lines().count(), 1);
}

#[test]
fn a_wait_for_a_reset_is_held_until_fleet_is_killed() {
    let sandbox = machine("SAY one");
    sandbox.write("home/a.limit", "resets in 1h");
    let running = sandbox.start_fleet(&BATCH);
    running.until_it_says("waiting: ");
    until_held(&sandbox);
    running.kill();
    until_let_go(&sandbox);
}

#[test]
fn a_suspended_batch_lets_the_machine_sleep_until_it_goes_on() {
    let sandbox = machine(HELD);
    let running = sandbox.start_fleet(&BATCH);
    until_held(&sandbox);
    let is_suspended = || fleet_process::suspension::is_suspended(running.id());
    // On a stalled machine fleet may stop before it has let go.
    eventually("it is suspended with no hold", || {
        running.signal(Signal::TSTP);
        eventually("it is suspended", is_suspended);
        let was_held = is_held(&sandbox);
        running.signal(Signal::CONT);
        until_held(&sandbox);
        !was_held
    });
}

#[cfg(target_os = "linux")]
#[test]
fn no_password_is_asked_for_and_a_remote_session_blocks_what_it_may() {
    for (is_old, flag) in [(false, "--no-ask-password "), (true, "")] {
        let sandbox = machine(HELD);
        sandbox.write("home/refuse-sleep", "");
        if is_old {
            sandbox.write("home/old", "");
        }
        let _running = sandbox.start_fleet(&BATCH);
        until_held(&sandbox);
        let asked =
            |what| format!("{flag}--what={what} --mode=block --who=fleet --why=Running jobs cat\n");
        assert_eq!(sandbox.read("home/asked"), asked("sleep") + &asked("idle"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_refusal_does_not_stop_the_batch() {
    let sandbox = machine(HELD);
    sandbox.write("home/refuse-sleep", "");
    sandbox.write("home/refuse-idle", "");
    let running = sandbox.start_fleet(&fleet_tests::batch::batch_with(&["-v"]));
    running.until_it_says("cannot keep the machine awake");
    sandbox.write("project/go", "");
    assert_eq!(running.finish().ok().outcomes(), ["a ok"]);
    assert_eq!(sandbox.read("home/asked").lines().count(), 2);
}

#[test]
fn a_short_batch_starts_no_program() {
    // A run that stalls is not short, and is tried again.
    eventually("a batch has ended without asking", || {
        let sandbox = machine("SAY one");
        sandbox.fleet(&BATCH).ok();
        sandbox.read("home/asked").is_empty()
    });
}

#[test]
fn the_config_or_the_variable_turns_it_off_and_the_variable_decides() {
    let off = command_account("a", 1) + "[machine]\nkeep_awake = false\n";
    let (by_config, mut by_variable, mut overruled) = (machine(SLOW), machine(SLOW), machine(HELD));
    by_config.config(&off);
    by_variable.set("FLEET_KEEP_AWAKE", "false");
    overruled.set("FLEET_KEEP_AWAKE", "true").config(&off);
    let _held = overruled.start_fleet(&BATCH);
    for (running, sandbox) in [&by_config, &by_variable].map(|it| (it.start_fleet(&BATCH), it)) {
        running.finish().ok();
        assert_eq!(sandbox.read("home/asked"), "");
    }
    until_held(&overruled);

    by_variable.set("FLEET_KEEP_AWAKE", "never");
    by_variable.fleet(&BATCH).exits(2).says("FLEET_KEEP_AWAKE must be `true` or `false`");
}

/// A worker claims the hold in this way while its lanes wait.
#[tokio::test]
async fn on_a_mac_a_fleet_that_stays_open_is_held_only_while_there_is_work() {
    let sandbox = machine(HELD);
    let mut host = sandbox.host();
    host.platform = Platform::MacOs;
    let fleet = Fleet::builder().host(host).config().unwrap().build().unwrap();
    let job = fleet::Job::new(HELD).cwd(sandbox.project());
    let mut run = fleet.batch(Batch::new([job])).await.unwrap();
    eventually_async("the batch holds it", || is_held(&sandbox)).await;
    assert_eq!(sandbox.read("home/asked"), "-i -s cat\n");
    sandbox.write("project/go", "");
    while run.next().await.is_some() {}
    eventually_async("the machine may sleep", || !is_held(&sandbox)).await;

    let awake = fleet::internal::stay_awake(&fleet);
    eventually_async("the claim holds it", || is_held(&sandbox)).await;
    drop(awake);
    eventually_async("the machine may sleep again", || !is_held(&sandbox)).await;
    fleet.close().await;
}
