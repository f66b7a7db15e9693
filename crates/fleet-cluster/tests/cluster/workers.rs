//! What workers are started with and tell of themselves, and what they cost the server.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    os::unix::fs::PermissionsExt,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    limits::make_repository,
    rig::{Cluster, Server, column, free_address, until},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
#[ignore = "needs Temporal"]
fn a_workers_setup_and_check_apply_to_the_jobs_that_write() {
    let cluster = Cluster::default();
    let (mut desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    desk.sandbox.set("FLEET_CONFINE", "off");
    make_repository(&desk);
    let check = "--check=test -e ready && test {{ line }} != bad";
    let _worker = desk.worker(&["--access=full", "--setup=touch ready", check]);

    me.sandbox.write("project/names.txt", "good\nbad\n");
    let batch = ["batch", "names.txt", "-t", "WRITE {{ line }}", "--access=full", "--ordered"];
    let outcomes = me.run(&batch).exits(1).lines();
    assert_eq!(column(&outcomes, "/input/line"), json!(["good", "bad"]));
    assert_eq!(column(&outcomes, "/check/passed"), json!([true, false]));
    assert_eq!(column(&outcomes, "/error/kind"), json!([null, "check"]));

    me.jobs(["SAY only an answer"]);
    assert_eq!(me.batch(&[]).ok().json()["check"], json!(null));
}

#[test]
#[ignore = "needs Temporal"]
fn what_a_cluster_does_not_support_is_refused() {
    let me = Cluster::default().submitter();
    me.jobs(["SAY hello"]);
    let unsupported: [&[&str]; _] = [
        &["--setup=true"],
        &["--setup="],
        &["--check=true"],
        &["--copy=.env"],
        &["--review=Is it good?"],
        &["--priority=3"],
        &["--access=edit", "--workspace=shared"],
        &["--into=branch"],
        &["--notify=true"],
        &["-j", "2"],
    ];
    for flags in unsupported {
        me.batch(flags).exits(2).says("does not support");
    }
    let flags = ["--by=07:00", "--from=22:00", "--add", "--plan", "--metrics-addr=0"];
    for flag in flags {
        me.batch(&[flag]).exits(2).says(flag.split('=').next().unwrap());
    }
    for flag in ["--now", "--fork", "--detach"] {
        me.run(&["resume", "b0-0", "Hello", flag]).exits(2).says(flag);
    }
    me.batch(&["--detach", "--wait=1h"]).exits(2).says("--wait");
    me.run(&["merge", "night"]).exits(2).says("does not support `merge`");
    assert_eq!(me.run(&["status", "--json"]).ok().json()["batches"], json!([]));
}

#[test]
#[ignore = "needs Temporal"]
fn status_shows_each_workers_version_roots_and_quota() {
    let cluster = Cluster::default();
    let desk = cluster.machine("desk", "allowance = { jobs = 4, per = 'week' }");
    desk.sandbox.write("home/api/.keep", "");
    let (_worker, me) = (desk.worker(&["--root=api=~/api", "--access=edit"]), cluster.submitter());
    me.jobs(["SAY hello"]);
    me.batch(&["--cwd=api:"]).ok();
    until("the job is counted", || {
        desk.own_row().unwrap_or_default()["quota"][0]["windows"][0]["used_percent"] == 25.0
    });

    let root = format!("api={}", desk.sandbox.path("home/api").display());
    let row = desk.own_row().unwrap();
    assert_eq!(row["version"], VERSION);
    assert_eq!((&row["roots"], &row["access"]), (&json!([root]), &json!("edit")));
    let table = me.run(&["status"]).ok().stdout;
    assert!([VERSION, &root, "25%"].iter().all(|part| table.contains(part)), "{table}");
}

#[test]
#[ignore = "needs Temporal"]
fn another_version_is_refused() {
    let cluster = Cluster::default();
    let (mut lap, desk) = (cluster.machine("lap", ""), cluster.machine("desk", ""));
    // The same program with other digits for its version, which is how another release would differ.
    let other = VERSION.replace(|c: char| c.is_ascii_digit(), "9");
    let copy = lap.sandbox.path("other-version");
    let swap = format!("s/{}/{other}/g", VERSION.replace('.', r"\."));
    let mut sed = Command::new("sh");
    sed.env("LC_ALL", "C").args(["-c", r#"sed "$0" "$1" > "$2""#, &swap]);
    assert!(sed.arg(&lap.program).arg(&copy).status().unwrap().success());
    std::fs::set_permissions(&copy, PermissionsExt::from_mode(0o755)).unwrap();
    lap.program = copy;

    let me = cluster.submitter();
    me.jobs(["SAY hello"]);
    me.batch(&["--detach"]).ok();
    let _worker = lap.worker(&[]);
    until("it refuses the jobs", || lap.own_row().unwrap_or_default()["state"] == "unfit");
    let row = &me.run(&["status", "--json"]).ok().json()["workers"][0];
    assert_eq!(row["version"], other);
    assert!(row["reason"].as_str().unwrap().contains(&format!("the submitter {VERSION}")), "{row}");

    me.batch(&[]).exits(2).says(&format!("lap runs {other}"));
    desk.run(&["worker"]).exits(2).says(&format!("lap runs {other}"));
    assert_eq!(lap.runs(), 0);
}

/// How many listings the server has been asked for, and how many of those it has refused.
fn listings(metrics: SocketAddr) -> (u64, u64) {
    let (mut stream, mut page) = (TcpStream::connect(metrics).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    let total = |name: &str| -> u64 {
        let lines = page.lines().filter(|line| line.starts_with(&format!("{name}{{")));
        let lines = lines.filter(|line| line.contains(r#"operation="ListWorkflowExecutions""#));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    (total("service_requests"), total("service_errors_resource_exhausted"))
}

#[test]
#[ignore = "needs Temporal"]
fn fifty_idle_workers_fit_under_the_self_hosted_limit_on_listings() {
    let metrics = free_address();
    let port = format!("--metrics-port={}", metrics.port());
    let limit = "--dynamic-config-value=frontend.namespaceRPS.visibility=10";
    let server = Server::with_flags(&[&port, limit]);
    let cluster = Cluster::on(&server);
    let (rack, me) = (cluster.machine("rack", ""), cluster.submitter());
    let workers = Vec::from_iter((0..50).map(|n| rack.start(&["worker", &format!("--name=w{n}")])));
    for worker in &workers {
        until("it has joined", || worker.stderr().contains("has joined"));
    }

    // Each lists as it starts, so the count takes a moment to settle.
    let mut last = (Instant::now(), listings(metrics));
    until("they use under a fifth of the limit, and none is refused", || {
        if last.0.elapsed() < Duration::from_secs(5) {
            return false;
        }
        let (since, before) = std::mem::replace(&mut last, (Instant::now(), listings(metrics)));
        let (asked, refused) = last.1;
        asked >= 100 && asked - before.0 < 2 * since.elapsed().as_secs() && refused == before.1
    });

    me.jobs(["SAY hello"]);
    assert_eq!(me.batch(&[]).ok().json()["text"], "hello");
    until("all are in the roster", || {
        me.run(&["status", "--json"]).ok().json()["workers"].as_array().unwrap().len() == 50
    });
}
