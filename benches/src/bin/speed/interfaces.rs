//! The same work through the library and through the MCP server.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
    time::{Duration, Instant},
};

use fleet::{Batch, Fleet, Job, JobFilter};
use fleet_tests::Sandbox;
use serde_json::{Value, json};

use crate::measure::{NO_OP, fleet, ms, row};

const CALLS: u32 = 200;

pub(crate) fn compare() {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(library(&sandbox));
    mcp(&sandbox);
}

async fn each(mut call: impl AsyncFnMut()) -> Duration {
    let started = Instant::now();
    for _ in 0..CALLS {
        call().await;
    }
    started.elapsed() / CALLS
}

async fn library(sandbox: &Sandbox) {
    let builder = Fleet::builder().host(sandbox.host()).config().unwrap();
    let fleet = builder.defaults(Job::default().cwd(sandbox.project()).options).build().unwrap();
    let started = Instant::now();
    let mut batch =
        fleet.batch(Batch::new((0..2000).map(|n| format!("job {n}"))).at_once(8)).await.unwrap();
    while let Some(outcome) = batch.next().await {
        assert!(outcome.unwrap().is_ok());
    }
    row(&[&"Library: 2000 no-op jobs, 8 at once", &ms(started.elapsed())]);

    let started = Instant::now();
    let runs = futures_util::future::join_all((0..2000).map(|_| fleet.run("x"))).await;
    assert!(runs.into_iter().all(|outcome| outcome.unwrap().is_ok()));
    row(&[&"Library: the same as 2000 calls of `run` at once", &ms(started.elapsed())]);

    let mut newest = JobFilter::default();
    newest.limit = Some(20);
    row(&[&"Library: `run`", &ms(each(async || drop(fleet.run("x").await.unwrap())).await)]);
    row(&[&"Library: `route`", &ms(each(async || drop(fleet.route("x").await.unwrap())).await)]);
    row(&[
        &"Library: `lease` and its end",
        &ms(each(async || fleet.lease("x").await.unwrap().succeeded(None).await.unwrap()).await),
    ]);
    row(&[
        &"Library: `jobs`",
        &ms(each(async || drop(fleet.jobs(newest.clone()).await.unwrap())).await),
    ]);
    fleet.close().await;
}

fn mcp(sandbox: &Sandbox) {
    let mut server = fleet(sandbox, "mcp")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut requests, mut replies) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut send = |id: Option<u32>, method: &str, params: Value| {
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        id.inspect(|id| message["id"] = json!(id));
        requests.write_all(format!("{message}\n").as_bytes()).unwrap();
        if id.is_some() {
            let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
            assert!(reply["result"].is_object() && reply["result"]["isError"] != true, "{reply}");
        }
    };
    let client = json!({"name": "benchmark", "version": "0"});
    send(
        Some(0),
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    send(None, "notifications/initialized", json!({}));
    let mut ids = 1..;
    for (tool, arguments) in
        [("run", json!({"prompt": "x"})), ("route", json!({})), ("quota", json!({}))]
    {
        let started = Instant::now();
        (0..CALLS).for_each(|_| {
            send(ids.next(), "tools/call", json!({"name": tool, "arguments": arguments}))
        });
        row(&[&format!("MCP: `{tool}`"), &ms(started.elapsed() / CALLS)]);
    }
    drop(requests);
    server.wait().unwrap();
}
