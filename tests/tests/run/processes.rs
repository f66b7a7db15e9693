//! Nothing that a job started outlives it, however it or fleet ends.

use fleet_tests::{Sandbox, eventually, is_alive};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const ESCAPE: &str = if cfg!(target_os = "linux") { "setsid env -i" } else { "" };

/// A step that leaves an orphan in another session, which ignores polite signals, and does `next`.
fn leaving_orphan(next: &str) -> String {
    let orphan = r#"trap "" TERM HUP INT; echo $$ >> pids; exec /bin/sleep 600"#;
    format!(
        "RUN ({ESCAPE} /bin/sh -c '{orphan}' > /dev/null 2>&1 &); \
         until [ -s pids ]; do sleep 0.01; done; echo $$ $PPID >> pids; {next}"
    )
}

/// The orphan, the tool's shell and the agent, as far as they have started.
fn pids(sandbox: &Sandbox) -> Vec<u32> {
    sandbox.read("project/pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn assert_all_die(sandbox: &Sandbox) {
    assert_eq!(pids(sandbox).len(), 3);
    eventually("the job's processes are dead", || !pids(sandbox).into_iter().any(is_alive));
}

#[test]
fn after_a_success() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        ask(&sandbox, "run --access full", &leaving_orphan("true")).ok();
        assert_all_die(&sandbox);
    });
}

#[test]
fn after_a_timeout_which_keeps_the_text_so_far() {
    for_each_vendor(|vendor| {
        let script = format!("SAY so far\n{}", leaving_orphan("sleep 600"));
        // On a slow machine the time may be up before the orphan exists.
        let cut_short = [1, 4, 16, 40].into_iter().find_map(|seconds| {
            let (sandbox, _login) = Login::set_up(vendor, "");
            let ran = ask(&sandbox, &format!("run --access full --timeout {seconds}s"), &script);
            (pids(&sandbox).len() == 3).then_some((sandbox, ran))
        });
        let (sandbox, ran) = cut_short.expect("the job never got going");
        assert_has(&ran.exits(124).json()["text"], "so far");
        assert_all_die(&sandbox);
    });
}

#[test]
fn after_a_signal() {
    for (signal, code) in
        [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)]
    {
        for_each_vendor(|vendor| {
            let (sandbox, _login) = Login::set_up(vendor, "");
            let script = leaving_orphan("sleep 600");
            let running = sandbox.start_fleet(&["run", "--access", "full", "--json", &script]);
            eventually("the job is at work", || pids(&sandbox).len() == 3);
            assert!(pids(&sandbox).into_iter().all(is_alive));
            running.signal(signal);
            let ran = running.finish();
            assert_eq!(ran.code, code, "{ran:?}");
            if code.is_some() {
                assert_fields(&ran.json(), &json!({"status": "stopped"}));
            }
            assert_all_die(&sandbox);
        });
    }
}

#[test]
fn the_death_of_one_fleet_spares_anothers_job() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent("local"));
    let doomed = sandbox.start_fleet(&["run", &leaving_orphan("sleep 600")]);
    let other = sandbox.start_fleet(&["run", "--json", "AWAIT go"]);
    eventually("both are at work", || pids(&sandbox).len() == 3 && sandbox.agent_runs().len() == 2);
    doomed.kill();
    assert_all_die(&sandbox);
    sandbox.write("project/go", "");
    assert_eq!(attempts(&other.finish().ok().json()), "local:ok");
}
