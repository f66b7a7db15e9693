//! Signals, and what becomes of the jobs that they catch running.

use fleet_tests::{Sandbox, batch::BATCH, cli::Running, eventually, plan::Plan};
use rustix::process::Signal;
use serde_json::json;

use crate::HELD;

/// A batch that has finished `a`, is running `b`, and has the `later` jobs to do.
fn midway(later: &[(&str, &str)]) -> (Sandbox, Running) {
    let sandbox = Sandbox::with_batch(1, &[&[("a", "SAY one"), ("b", HELD)], later].concat());
    let running = sandbox.start_fleet(&BATCH);
    sandbox.until_started(2);
    (sandbox, running)
}

fn press_ctrl_c(running: &Running) {
    running.signal(Signal::INT);
    running.until_it_says("letting the running jobs finish");
}

fn continued(sandbox: &Sandbox) -> Vec<String> {
    sandbox.write("project/go", "");
    sandbox.fleet(&BATCH).ok().outcomes()
}

#[test]
fn the_first_ctrl_c_lets_running_jobs_finish() {
    let (sandbox, running) = midway(&[("c", "SAY three")]);
    press_ctrl_c(&running);
    sandbox.write("project/go", "");
    let ran = running.finish().exits(130).says("1 not started").says("same command continues");
    assert_eq!(ran.outcomes(), ["a ok", "b ok"]);
    assert_eq!(continued(&sandbox), ["a ok earlier", "b ok earlier", "c ok"]);
}

#[test]
fn a_ctrl_c_during_the_last_job_does_not_make_the_next_run_repeat_them_all() {
    let (sandbox, running) = midway(&[]);
    press_ctrl_c(&running);
    sandbox.write("project/go", "");
    running.finish().exits(130).says("same command continues");
    assert_eq!(continued(&sandbox), ["a ok earlier", "b ok earlier"]);
    assert_eq!(continued(&sandbox), ["a ok", "b ok"]);
}

#[test]
fn the_second_ctrl_c_stops_them() {
    let (sandbox, running) = midway(&[("c", "SAY three")]);
    press_ctrl_c(&running);
    running.signal(Signal::INT);
    assert_eq!(running.finish().exits(130).outcomes(), ["a ok", "b stopped"]);
    assert_eq!(continued(&sandbox), ["a ok earlier", "b ok", "c ok"]);
}

#[test]
fn sigterm_stops_them_at_once() {
    let (sandbox, running) = midway(&[("c", "SAY three")]);
    running.signal(Signal::TERM);
    assert_eq!(running.finish().exits(143).outcomes(), ["a ok", "b stopped"]);
    assert_eq!(continued(&sandbox), ["a ok earlier", "b ok", "c ok"]);
}

#[test]
fn an_interrupted_job_resumes_its_conversation() {
    for signal in [Signal::TERM, Signal::KILL] {
        let sandbox = Sandbox::default();
        let plan = Plan::install(&sandbox, "claude", "claude");
        sandbox.config("[accounts.claude]");
        sandbox.job_file([json!("READ jobs.jsonl\nAWAIT go\nRECALL")]);
        let running = sandbox.start_fleet(&BATCH);
        let used_a_tool = "SELECT count(*) FROM events WHERE lines LIKE '%\"tool\"%'";
        running.until_it_says("1 job with read access");
        eventually("the agent has used a tool", || {
            sandbox.store().query_row(used_a_tool, [], |row| row.get(0)).unwrap_or(0) > 0
        });
        running.signal(signal);
        running.finish();

        sandbox.write("project/go", "");
        let outcome = sandbox.fleet(&BATCH).ok().json();
        let (text, id) = (outcome["text"].as_str().unwrap(), &outcome["conversation"]);
        assert!(text.contains("RECALL\nYou were interrupted"), "{signal:?}: {text}");
        let resumes = format!("--resume={}", id.as_str().unwrap());
        assert!(plan.starts().iter().any(|args| args.contains(&resumes)), "{:?}", plan.starts());
    }
}

/// The watchdog is killed first, so only the next fleet can end the old agent.
#[cfg(target_os = "linux")]
#[test]
fn a_job_is_not_continued_while_its_old_agent_is_alive() {
    use fleet_tests::procfs::{children_of, is_running, processes_in};
    use rustix::process::kill_process;

    let (sandbox, running) = midway(&[]);
    let old_agent = sandbox.agent_runs()[1]["pid"].as_i64().unwrap() as i32;
    let children = children_of(running.id());
    let watchdogs: Vec<_> = children.iter().filter(|pid| pid.as_raw_pid() != old_agent).collect();
    assert_eq!(watchdogs.len(), 1);
    kill_process(*watchdogs[0], Signal::KILL).unwrap();
    eventually("the watchdog is dead", || !is_running(watchdogs[0].as_raw_pid()));
    running.kill();
    assert!(is_running(old_agent));

    let next = sandbox.start_fleet(&BATCH);
    sandbox.until_started(3);
    assert!(!is_running(old_agent));
    sandbox.write("project/go", "");
    assert_eq!(next.finish().ok().outcomes(), ["a ok earlier", "b ok"]);
    eventually("nothing is left", || processes_in(&sandbox).is_empty());
}
