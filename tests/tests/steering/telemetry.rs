//! `--metrics-addr` and `-v`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use fleet_tests::{Sandbox, cli::Running, eventually, plan::Plan};

use crate::support::*;

fn scrape(port: u16) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    page
}

/// Starts fleet on a free port, and on another if some other test took that one first.
fn serve(sandbox: &Sandbox, args: &[&str]) -> (Running, u16) {
    loop {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut fleet =
            sandbox.start_fleet(&[args, &["-v", "--metrics-addr", &port.to_string()]].concat());
        eventually("fleet serves or ends", || {
            fleet.stderr().contains("serving") || fleet.has_ended()
        });
        if !fleet.stderr().contains("cannot serve") {
            fleet.until_it_says(&format!("serving metrics on http://127.0.0.1:{port}/metrics"));
            return (fleet, port);
        }
    }
}

#[test]
fn every_metric_is_served_on_loopback() {
    let sandbox = Sandbox::default();
    Plan::install(&sandbox, "claude", "claude");
    sandbox.config(
        "[accounts.claude]\n[accounts.one]\nvendor = 'command'\ncommand = ['{agent}', 'one']",
    );
    sandbox.write("home/one.limit", "resets in 2h");
    sandbox.write("project/jobs.txt", "SAY hi\nAWAIT go\n");
    let (batch, port) = serve(&sandbox, &["batch", "jobs.txt", "--prefer=one,claude", "-j1"]);
    eventually("the first job has ended", || batch.stdout().ends_with('\n'));
    assert_has(
        &scrape(port),
        &[
            r#"fleet_jobs_total{account="claude",status="ok"} 1"#,
            r#"fleet_failovers_total{account="one",kind="quota"} 1"#,
            r#"fleet_queue_wait_seconds_count{account="one"} 1"#,
            r#"fleet_run_seconds_count{account="claude"} 1"#,
            r#"fleet_tokens_total{account="claude",kind="output"}"#,
            r#"fleet_quota_used_percent{account="claude",window="5h"} 25"#,
            r#"fleet_probe_seconds_count{account="claude"}"#,
        ],
    );
    release(&sandbox);
    batch.finish().ok();
}

#[test]
fn a_port_that_is_taken_is_an_error_before_any_job() {
    let sandbox = machine();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    sandbox.fleet(&["run", "hi", "--metrics-addr", &address]).exits(2).says("choose another port");
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn verbose_explains_decisions_and_shows_no_secret() {
    const KEY: &str = "sk-made-up-0123456789abcdef";
    let mut sandbox = Sandbox::default();
    sandbox.set("MY_KEY", KEY).config(
        "[accounts.one]\nvendor = 'command'\ncommand = ['sh', '-c', 'echo \"no quota for $MY_KEY\" >&2; exit 75']\n\
         api_key_env = 'MY_KEY'\n\
         [accounts.two]\nvendor = 'command'\ncommand = ['{agent}', 'two']",
    );
    let ran = sandbox.fleet(&["run", "-vv", "--prefer=one,two", "SAY marmalade"]).ok();
    assert_has(&ran.stderr, &["starting on one", "no quota for", "starting on two", "ended ok"]);
    assert_eq!(ran.stdout, "marmalade\n");
    assert!(!ran.stderr.contains(KEY) && !ran.stderr.contains("marmalade"), "{}", ran.stderr);
}
