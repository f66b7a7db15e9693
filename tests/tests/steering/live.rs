//! What a person sees on a terminal.

use fleet_tests::built;

use crate::{support::*, terminal::Terminal};

#[test]
fn a_run_shows_its_account_tools_and_text_as_they_come() {
    let sandbox = claude_machine();
    sandbox.write("project/notes.txt", "marmalade");
    let mut run = Terminal::fleet(&sandbox, &["run", &format!("READ notes.txt\n{HELD}")]);
    run.until_it_shows(&["● work", "› Read", "notes.txt", "first"]);
    release(&sandbox);
    assert_eq!(run.finish(), Some(0));
    let screen = run.screen();
    assert_has(&screen, &["tokens in", &format!("job {}", listed(&sandbox, &[])[0])]);
    assert_eq!(screen.matches("second").count(), 1, "{screen}");
    assert!(!screen.contains("working"), "the spinner is left behind:\n{screen}");
}

#[test]
fn a_pipe_gets_only_the_answer() {
    let sandbox = claude_machine();
    sandbox.write("project/notes.txt", "marmalade");
    let ran = sandbox.fleet(&["run", "SAY Looking.\nREAD notes.txt"]).ok();
    assert!(ran.stdout.contains("marmalade") && !ran.stdout.contains("Looking"), "{ran:?}");
    assert_eq!(ran.stderr, "");
}

#[test]
fn ctrl_c_stops_the_job_and_says_how_to_go_on() {
    let sandbox = machine();
    let mut run = Terminal::fleet(&sandbox, &["run", HELD]);
    run.until_it_shows(&["first"]);
    run.press("\x03");
    assert_eq!(run.finish(), Some(130));
    let job = &listed(&sandbox, &["--status=stopped"])[0];
    assert_has(&run.screen(), &[&format!("`fleet resume {job}`")]);
}

#[test]
fn an_agent_cannot_command_the_terminal() {
    let sandbox = machine();
    let prompt =
        "SAY <\x1b]52;c;cGF5bG9hZA==\x07\x1b[6n\u{9b}6n\x1bPq\x08>\nFAIL 0;title\x07\x08\u{9b}6n";
    let failed = finished(&sandbox, &["--retries=0", prompt]);
    let said = prompt.lines().next().unwrap();
    let ok = finished(&sandbox, &[said]);
    let commands: [&[&str]; 13] = [
        &["run", said],
        &["run", "--retries=0", "-vv", prompt],
        &["run", "--json", said],
        &["run", "--events", said],
        &["jobs"],
        &["show", &ok],
        &["show", &failed],
        &["show", "--json", &ok],
        &["logs", &ok],
        &["logs", &failed],
        &["wait", &ok],
        &["wait", &failed],
        &["top"],
    ];
    for args in commands {
        let mut terminal = Terminal::fleet(&sandbox, args);
        if args == ["top"] {
            terminal.until_it_shows(&["● one", "52;c"]);
            terminal.press("q");
        }
        terminal.finish();
        let raw = terminal.raw();
        assert!(raw.contains("52;c") || raw.contains("0;title"), "{args:?} lost the text: {raw:?}");
        for sequence in ["\x1b]", "\x07", "\x1b[6n", "\u{9b}", "\x1bP", "\x08"] {
            assert!(!raw.contains(sequence), "{args:?} sent {sequence:?}");
        }
    }
    assert_eq!(sandbox.fleet(&["wait", &ok]).ok().stdout, format!("{}\n", &said[4..]));
}

#[test]
fn no_color_is_honoured() {
    let (sandbox, fleet) = (machine(), built("fleet"));
    for args in [&["run", "FAIL crash", "--retries=0"][..], &["jobs"], &["quota"], &["route"]] {
        for (setting, coloured) in [("ANY=1", true), ("NO_COLOR=1", false)] {
            let args = [&[setting, fleet.to_str().unwrap()], args].concat();
            let mut terminal = Terminal::open(&sandbox, "env", &args);
            terminal.finish();
            assert_eq!(terminal.has_colour(), coloured, "{args:?}");
        }
    }
}

#[test]
fn a_list_of_jobs_fits_the_width() {
    let sandbox = machine();
    finished(&sandbox, &[&"a long task ".repeat(30)]);
    let mut jobs = Terminal::fleet(&sandbox, &["jobs"]);
    assert_eq!(jobs.finish(), Some(0));
    let widths: Vec<_> = jobs.screen().lines().map(|line| line.chars().count()).collect();
    assert!(matches!(widths[..], [..80, 80]), "{}", jobs.screen());
}
