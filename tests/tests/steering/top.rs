//! `fleet top`.

use fleet_tests::{built, eventually};
use rustix::process::Signal;

use crate::{support::*, terminal::Terminal};

const DOWN: &str = "\x1b[B";
const PAGE_UP: &str = "\x1b[5~";

#[test]
fn it_shows_windows_jobs_and_output_as_they_change() {
    let sandbox = machine();
    let top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["0 running", "week", "42%", "0.4%/h avg", "resets in 2d 11h", "None yet"]);
    sandbox.write("project/jobs.txt", "a\nb\nc\n");
    let template = "SAY doing {{ line }}\nAWAIT go";
    detach(&sandbox, &["batch", "jobs.txt", "--prefer=one", "--template", template]);
    top.until_it_shows(&["1 running · 2 queued", "1/1", "● one\ndoing a\n"]);
    top.press(DOWN);
    top.until_it_shows(&["It is waiting for a slot or for quota"]);
    release(&sandbox);
    top.until_it_shows(&["0 running · 0 queued", "\ndoing b\n✓ ok"]);
}

#[test]
fn a_key_stops_the_selected_job_or_its_batch_after_asking() {
    let sandbox = machine();
    sandbox.write("project/jobs.txt", "AWAIT a\nAWAIT b\nAWAIT c\n");
    detach(&sandbox, &["batch", "jobs.txt", "--prefer=one"]);
    let first = listed(&sandbox, &[]).pop().unwrap();
    let top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["1 running · 2 queued"]);
    top.press("s");
    top.until_it_shows(&[&format!("Stop {first}?")]);
    top.press("n");
    top.until_it_shows(&["q quit"]);
    assert_eq!(state_of(&sandbox, &first), "running");

    top.press("sy");
    top.until_it_shows(&[&format!("{first} is stopped"), "1 running · 1 queued"]);
    assert_eq!(listed(&sandbox, &["--status=stopped"]), [first]);
    top.press("sb");
    top.until_it_shows(&["0 running · 0 queued"]);
    assert_eq!(sandbox.agent_runs().len(), 2);
}

#[test]
fn a_job_whose_process_is_killed_is_no_longer_shown_as_running() {
    let sandbox = machine();
    let run = sandbox.start_fleet(&["run", HELD]);
    let top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["1 running"]);
    run.kill();
    top.until_it_shows(&["0 running"]);
}

#[test]
fn every_way_out_gives_the_terminal_back() {
    let sandbox = machine();
    type Leave = fn(&Terminal);
    let ways: [(Leave, i32); 5] = [
        (|top| top.press("q"), 0),
        (|top| top.press("\x03"), 0),
        (|top| top.signal(Signal::INT), 130),
        (|top| top.signal(Signal::TERM), 143),
        (|top| top.signal(Signal::HUP), 143),
    ];
    for (leave, code) in ways {
        let mut top = Terminal::fleet(&sandbox, &["top"]);
        top.until_it_shows(&["q quit"]);
        assert!(!top.is_as_found());
        leave(&top);
        assert_eq!(top.finish(), Some(code));
        assert!(top.is_as_found(), "after exit {code}");
    }
}

#[test]
fn an_error_is_printed_on_the_restored_screen() {
    let sandbox = machine();
    let mut top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["42%"]);
    sandbox.store().execute_batch("DROP TABLE jobs").unwrap();
    assert_eq!(top.finish(), Some(1));
    assert!(top.is_as_found());
    assert_has(top.raw().rsplit("\x1b[?1049l").next().unwrap(), &["cannot use", "fleet.db"]);
}

#[test]
fn it_ends_when_its_terminal_is_closed() {
    let sandbox = machine();
    let mut top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["q quit"]);
    top.hang_up();
    // A draw may fail before the signal is heard.
    assert!(matches!(top.finish(), Some(143 | 1)));
}

#[test]
fn it_fits_any_size_and_scrolls() {
    let sandbox = machine();
    sandbox.write("project/long", (1..=30).map(|n| format!("line {n}.\n")).collect::<String>());
    let job = finished(&sandbox, &["READ long"]);
    let mut top = Terminal::fleet(&sandbox, &["top"]);
    top.until_it_shows(&["line 30."]);
    top.press(&PAGE_UP.repeat(20));
    top.until_it_shows(&["● one\nline 1.\n", "scrolled back"]);
    for (columns, rows) in [(1, 1), (5, 3), (200, 2), (3, 50), (160, 40), (30, 8)] {
        let cleared = top.raw().matches("\x1b[2J").count();
        top.resize(columns, rows);
        eventually("it draws anew", || top.raw().matches("\x1b[2J").count() > cleared);
    }
    top.until_it_shows(&["42%", &job, "q quit"]);
    top.press("q");
    assert_eq!(top.finish(), Some(0));
}

#[test]
fn it_has_colour_unless_told_not_to() {
    let sandbox = machine();
    for (setting, coloured) in [("ANY=1", true), ("NO_COLOR=1", false)] {
        let top =
            Terminal::open(&sandbox, "env", &[setting, built("fleet").to_str().unwrap(), "top"]);
        top.until_it_shows(&["42%"]);
        assert_eq!(top.has_colour(), coloured);
    }
}

#[test]
fn it_needs_a_terminal_but_no_config() {
    let sandbox = fleet_tests::Sandbox::default();
    sandbox.fleet(&["top"]).exits(2).says("fleet jobs");
    Terminal::fleet(&sandbox, &["top"]).until_it_shows(&["fleet init"]);
}
