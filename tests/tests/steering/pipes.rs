//! The stdin rule, and readers that go away.

use std::{
    io::{Write, pipe},
    process::Stdio,
};

use fleet_tests::{Sandbox, built, cli::Ran, eventually, is_alive};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    sandbox.install("fleet", built("fleet"));
    sandbox.start(sandbox.command("sh").args(["-c", script])).finish()
}

fn prompts(sandbox: &Sandbox) -> Vec<String> {
    sandbox.agent_runs().iter().map(|run| text(&run["prompt"])).collect()
}

#[test]
fn input_that_is_ready_is_added_to_the_prompt_and_announced() {
    let sandbox = machine();
    sandbox.write("project/diff", "+a\n+b\n");
    let (reader, mut writer) = pipe().unwrap();
    writer.write_all(b"+a\n+b\n").unwrap();
    drop(writer);
    let mut command = sandbox.command(built("fleet"));
    let piped = sandbox.start(command.args(["run", "--quiet", "Review"]).stdin(reader)).finish();
    piped.ok().says("added 2 lines from stdin");
    shell(&sandbox, "fleet run Review < diff").ok().says("added 2 lines from stdin");
    assert_eq!(prompts(&sandbox), ["Review\n\n+a\n+b\n"; 2]);
}

#[test]
fn with_no_prompt_stdin_is_the_prompt() {
    let sandbox = machine();
    for args in [&["run"][..], &["run", "-"]] {
        assert_eq!(sandbox.fleet_with_input(args, "SAY hello").ok().stdout, "hello\n");
    }
    sandbox.fleet(&["run"]).exits(2).says("the prompt is empty");
}

#[test]
fn a_slow_command_is_waited_for() {
    let sandbox = machine();
    sandbox.install("fleet", built("fleet"));
    // While it waits, the command's stdout is not even the pipe.
    let wait = "until [ -e gate ] || [ ! -e ../home ]; do sleep 0.05; done >/dev/null";
    let script = &format!("({wait}; echo late) | fleet run Review");
    let running = sandbox.start(sandbox.command("sh").args(["-c", script]));
    running.until_it_says("waiting for the end of stdin");
    sandbox.write("project/gate", "");
    running.finish().ok();
    assert_eq!(prompts(&sandbox), ["Review\n\nlate\n"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_pipe_that_the_caller_left_open_is_left_out_unless_it_is_asked_for() {
    let sandbox = machine();
    let start = |args: &[&str]| {
        let (reader, writer) = pipe().unwrap();
        (sandbox.start(sandbox.command(built("fleet")).args(args).stdin(reader)), writer)
    };
    let (patient, mut late) = start(&["run", "--stdin", "patient"]);
    let (unended, mut open) = start(&["run", "unended"]);
    open.write_all(b"so far").unwrap();
    let (idle, _held_open) = start(&["run", "idle"]);
    idle.finish().ok().says("stdin was silent");
    unended.until_it_says("waiting for the end of stdin");
    drop(open);
    unended.finish().ok();
    late.write_all(b"at last").unwrap();
    drop(late);
    assert_eq!(patient.finish().ok().stderr, "");
    assert_eq!(prompts(&sandbox), ["idle", "unended\n\nso far", "patient\n\nat last"]);
}

#[test]
fn a_while_read_loop_keeps_its_input_or_is_told() {
    let sandbox = machine();
    sandbox.write("project/list", "a\nb\n");
    let script = "while read l; do fleet run $l; done < list
                  cat list | while read l; do fleet run -n $l; done
                  cat list | while read l; do fleet run $l; done";
    let ran = shell(&sandbox, script).ok().says("added 1 line from stdin to the prompt; -n leaves");
    assert_eq!(ran.stderr.lines().count(), 1);
    assert_eq!(prompts(&sandbox), ["a", "b", "a", "b", "a\n\nb\n"]);
}

#[test]
fn a_closed_stdout_ends_a_command_quietly() {
    let sandbox = machine();
    let job = finished(&sandbox, &["SAY hello"]);
    let commands: [(&[&str], i32); 9] = [
        (&["jobs"], 0),
        (&["jobs", "--json"], 0),
        (&["show", &job], 0),
        (&["logs", &job], 0),
        (&["wait", &job], 0),
        (&["quota"], 0),
        (&["completions", "bash"], 0),
        (&["run", "SAY hello"], 0),
        (&["run", "--events", HELD], 141),
    ];
    for (args, code) in commands {
        // Another test's child may hold the reading end for a moment; a socket that is shut cannot be.
        let (_reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
        writer.shutdown(std::net::Shutdown::Write).unwrap();
        let mut command = sandbox.command(built("fleet"));
        command.args(args).stdout(std::os::fd::OwnedFd::from(writer)).stderr(Stdio::piped());
        let ran = command.output().unwrap();
        assert_eq!(
            (ran.status.code(), &*String::from_utf8_lossy(&ran.stderr)),
            (Some(code), ""),
            "{args:?}"
        );
    }
    assert_eq!(listed(&sandbox, &["--status=stopped"]).len(), 1);
}

#[test]
fn a_reader_who_takes_no_more_keeps_no_job_from_ending() {
    const FLOOD: &str = "RUN yes | head -c 300000; touch flooding; yes";
    std::thread::scope(|scope| {
        for ending in ["timeout", "stop", "signal"] {
            scope.spawn(move || {
                let (sandbox, (_unread, writer)) = (machine(), pipe().unwrap());
                let timeout = if ending == "timeout" { "--timeout=2s" } else { "--timeout=1h" };
                let mut command = sandbox.command(built("fleet"));
                command.args(["run", "--events", timeout, FLOOD]).stdout(writer);
                let mut fleet = command.stderr(Stdio::null()).spawn().unwrap();
                eventually("the job has begun", || !sandbox.agent_runs().is_empty());
                let (job, agent) = (&listed(&sandbox, &[])[0], &sandbox.agent_runs()[0]["pid"]);
                if ending != "timeout" {
                    eventually("the pipe is full", || sandbox.path("project/flooding").exists());
                }
                match ending {
                    "timeout" => _ = sandbox.fleet(&["wait", job]).exits(124),
                    "stop" => _ = sandbox.fleet(&["stop", job]).ok().says("is stopped"),
                    _ => {}
                }
                kill_process(Pid::from_child(&fleet), Signal::TERM).unwrap();
                eventually("fleet ends", || fleet.try_wait().unwrap().is_some());
                assert_eq!(fleet.wait().unwrap().code(), Some(143), "after {ending}");
                eventually("the agent is gone", || !is_alive(agent.as_i64().unwrap() as _));
            });
        }
    });
}

#[test]
fn nor_does_one_whose_pipe_fills_only_after_the_signal() {
    let (sandbox, (_unread, writer)) = (machine(), pipe().unwrap());
    // Its events fit in the pipe, but not together with the outcome that repeats them.
    let prompt = "RUN yes | head -c 30000; echo end; sleep 600";
    let mut command = sandbox.command(built("fleet"));
    command.args(["run", "--events", prompt]).stdout(writer).stderr(Stdio::null());
    let mut fleet = command.spawn().unwrap();
    eventually("the answer is logged", || {
        let jobs = listed(&sandbox, &[]);
        jobs.first().is_some_and(|job| sandbox.fleet(&["logs", job]).stdout.contains("y\nend"))
    });
    kill_process(Pid::from_child(&fleet), Signal::TERM).unwrap();
    eventually("fleet ends", || fleet.try_wait().unwrap().is_some());
    assert_eq!(fleet.wait().unwrap().code(), Some(143));
}

#[test]
#[cfg(target_os = "linux")]
fn the_outcome_notes_a_pipe_that_was_silent_for_too_long() {
    let sandbox = machine();
    let mut command = sandbox.command(built("fleet"));
    command.args(["run", "--json", "SAY hi"]).stdin(Stdio::piped());
    let outcome = sandbox.start(&mut command).finish().ok().json();
    assert_eq!(outcome["notes"], serde_json::json!(["the job ran without its piped input"]));
}
