//! A batch on a terminal, which util-linux's `script` provides.

use std::fs::File;

use fleet_tests::{
    Sandbox,
    batch::{batch_with, command_account},
    built,
    cli::Running,
    eventually,
};

use crate::{FRAGILE, HELD};

/// Runs the batch. Its outcomes go to `out`, and its terminal to the run's stdout.
fn on_a_terminal(sandbox: &Sandbox, flags: &str, typed: &str) -> Running {
    let fleet = built("fleet");
    let line = format!("stty cols 80 rows 24; exec {fleet:?} batch jobs.jsonl {flags} > out");
    let mut script = sandbox.command("script");
    script.env("PATH", "/usr/bin:/bin").env("TERM", "xterm").args(["-qec", &line, "/dev/null"]);
    sandbox.start(script.stdin(File::open(sandbox.write("typed", typed)).unwrap()))
}

#[test]
fn it_asks_before_repeating_a_batch_that_had_failures() {
    let answers = [
        ("f\n", 0, &["a ok earlier", "b ok"][..]),
        ("All\n", 0, &["a ok", "b ok"]),
        ("\n", 2, &[]),
    ];
    for (answer, code, outcomes) in answers {
        let sandbox = Sandbox::with_batch(1, &[("a", "SAY one"), ("b", FRAGILE)]);
        sandbox.fleet(&batch_with(&["--retries", "0"])).exits(1);
        sandbox.write("project/mended", "mended");
        let mut ran = on_a_terminal(&sandbox, "", answer).finish().exits(code);
        assert!(ran.stdout.contains("ended with 1 job not ok"), "{}", ran.stdout);
        ran.stdout = sandbox.read("project/out");
        assert_eq!(ran.outcomes(), outcomes);
    }
}

#[test]
fn it_shows_progress_accounts_and_the_time_left() {
    let sandbox = Sandbox::with_batch(2, &[("a", HELD), ("b", "SAY two")]);
    sandbox.config(&(command_account("a", 2) + "allowance = { jobs = 10, per = \"week\" }"));
    let running = on_a_terminal(&sandbox, "--ordered", "");
    for shown in [" 1/2 · ", "a  1/2 running  ", "%", " left"] {
        eventually(&format!("the screen shows {shown:?}"), || running.stdout().contains(shown));
    }
    sandbox.write("project/go", "");
    let screen = running.finish().ok().stdout;
    assert!(screen.contains("2 ok") && !screen.contains("[1/2]"), "{screen}");
}

#[test]
fn it_asks_before_repeating_a_batch_that_has_just_finished() {
    for (answer, code, runs) in [("y\n", 0, 2), ("\n", 2, 1)] {
        let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
        sandbox.fleet(&batch_with(&[])).ok();
        let ran = on_a_terminal(&sandbox, "", answer).finish().exits(code);
        assert!(ran.stdout.contains("Run it all again?"), "{}", ran.stdout);
        assert_eq!(sandbox.agent_runs().len(), runs);
    }
}

#[test]
fn it_says_why_an_account_is_idle() {
    let sandbox = crate::deadlines::two_accounts("");
    sandbox.job_file([HELD, "SAY two"].map(Into::into));
    let running = on_a_terminal(&sandbox, "--by 8h", "");
    eventually("the screen says why", || running.stdout().contains("2% · not needed"));
    sandbox.write("project/go", "");
    running.finish().ok();
}
