//! `resume --interactive`, and one turn of a conversation at a time.

use std::os::unix::fs::PermissionsExt;

use fleet_tests::{Sandbox, built, eventually};

use crate::{support::*, terminal::Terminal};

/// As [`claude_machine`], with an interface that says how it was opened and ends at a typed line.
fn machine_with_interface() -> Sandbox {
    let sandbox = claude_machine();
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *stream-json*|--version|auth*) exec {:?} \"$@\";; esac\n\
         echo \"opened $* as $CLAUDE_CONFIG_DIR in $PWD.\"; read line",
        built("stand-in-claude")
    );
    std::fs::remove_file(sandbox.path("bin/claude")).unwrap();
    let path = sandbox.write("bin/claude", script);
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    sandbox
}

#[test]
fn it_opens_in_the_right_account_and_folder_and_holds_the_conversation() {
    let sandbox = machine_with_interface();
    sandbox.write("project/deep/.keep", "");
    let first = sandbox.fleet(&["run", "--json", "--cwd=deep", "SAY hi"]).ok().json();
    let job = text(&first["job"]);
    let mut open = Terminal::fleet(&sandbox, &["resume", &job, "--interactive"]);
    open.until_it_shows(&[
        &text(&first["conversation"]),
        &format!(
            "as {} in {}.",
            sandbox.path("home/.work").display(),
            sandbox.path("project/deep").display()
        ),
    ]);

    let mut second = Terminal::fleet(&sandbox, &["resume", &job, "--interactive"]);
    assert_eq!(second.finish(), Some(2));
    assert_has(&second.screen(), &["in use"]);
    let later = detach(&sandbox, &["resume", &job, "SAY later"]);
    assert_eq!(state_of(&sandbox, &later), "queued");
    open.press("bye\n");
    assert_eq!(open.finish(), Some(0));
    assert_eq!(sandbox.fleet(&["wait", &later]).ok().stdout, "later\n");
}

#[test]
fn two_resumes_of_one_conversation_take_turns() {
    let sandbox = machine_with_interface();
    let job = finished(&sandbox, &["SAY hi"]);
    let first = detach(&sandbox, &["resume", &job, "AWAIT go\nSAY marmalade"]);
    eventually("the first is running", || state_of(&sandbox, &first) == "running");
    let second = detach(&sandbox, &["resume", &job, "RECALL"]);
    assert_eq!(state_of(&sandbox, &second), "queued");
    assert_eq!(Terminal::fleet(&sandbox, &["resume", &job, "-i"]).finish(), Some(2));
    release(&sandbox);
    assert_has(&sandbox.fleet(&["wait", &second]).ok().stdout, &["marmalade"]);
}

#[test]
fn a_job_with_no_conversation_cannot_be_opened() {
    let sandbox = machine();
    finished(&sandbox, &["SAY hi"]);
    let mut open = Terminal::fleet(&sandbox, &["resume", "--last", "-i"]);
    assert_eq!(open.finish(), Some(2));
    assert_has(&open.screen(), &["no conversation"]);
}
