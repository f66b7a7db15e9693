//! Writing batches that are continued, and git that does not end.

use fleet_tests::{eventually, is_alive};
use rustix::process::Signal;

use crate::site::Site;

const JOBS: &str = "WRITE one.txt\nFAIL crash\nWRITE three.txt\n";

fn halted(flags: &str) -> Site {
    let site = Site::new();
    site.write("home/jobs.txt", JOBS);
    let words = format!("batch --prefer two --halt 1 --retries 0 {flags}");
    site.begin(&words, "../home/jobs.txt").finish().exits(1);
    site
}

#[test]
fn a_forgotten_worktree_flag_keeps_the_rest_out_of_the_checkout() {
    let site = halted("--access edit --workspace worktree");
    let ran = site.begin("batch --access edit", "../home/jobs.txt").finish().exits(1);
    assert!(ran.lines()[2]["branch"].is_string());
    ran.says("--workspace worktree");
    assert_eq!(site.sh("git status --porcelain"), "");
}

#[test]
fn so_does_one_that_a_project_file_asked_for_and_that_is_gone() {
    let site = Site::new();
    site.write("project/.fleet.toml", "[defaults]\nworkspace = 'worktree'");
    site.write("home/jobs.txt", JOBS);
    let run = || {
        site.begin("batch --prefer two --halt 1 --retries 0 --access edit", "../home/jobs.txt")
            .finish()
    };
    run().exits(1);
    site.sh("rm .fleet.toml");
    assert!(run().lines()[2]["branch"].is_string());
}

#[test]
fn more_access_repeats_no_job_that_changed_files() {
    let site = halted("--access edit");
    let ran = site.begin("batch --access full --retries 0 --ordered", "../home/jobs.txt").finish();
    assert_eq!(ran.lines()[0]["carried_over"], true);
}

#[test]
fn a_stop_and_a_timeout_reach_git() {
    std::thread::scope(|scope| {
        for (timeout, kind) in [("1h", "stopped"), ("1s", "timeout")] {
            scope.spawn(move || {
                let site = Site::new();
                let hung = site.write(
                    "hung-git",
                    "#!/bin/sh\necho $$ > \"$HOME/git.pid\"\nexec /bin/sleep 600\n",
                );
                site.sh(&format!("chmod +x {}", hung.display()));
                site.install("git", hung);
                let running = site.begin(
                    &format!("run --json --prefer one --access edit --timeout {timeout}"),
                    "hi",
                );
                let pid = || site.read("home/git.pid").trim().parse::<u32>();
                eventually("git has started", || pid().is_ok());
                if kind == "stopped" {
                    running.signal(Signal::TERM);
                }
                assert_eq!(running.finish().json()["error"]["kind"], kind);
                eventually("git is dead", || !is_alive(pid().unwrap()));
            });
        }
    });
}
