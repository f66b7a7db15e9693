//! The same work through the library and through the MCP server.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
    time::{Duration, Instant},
};

use fleet::{Access, Batch, Fleet, Job, JobFilter, Workspace};
use fleet_tests::Sandbox;
use serde_json::{Value, json};

use crate::{
    growth,
    measure::{NO_OP, fleet, ms, row},
    repository::repository,
};

const CALLS: u32 = 200;

pub(crate) fn compare() {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(library(&sandbox));
    mcp(&sandbox);
    for jobs in [50, 500] {
        runtime.block_on(checked_in_library(jobs));
        checked_over_mcp(jobs);
    }
}

fn project() -> Sandbox {
    let sandbox = repository(200);
    sandbox.config(growth::SCRIPTED);
    sandbox
}

async fn timed<T>(work: impl Future<Output = fleet::Result<T>>) -> String {
    let started = Instant::now();
    work.await.unwrap();
    ms(started.elapsed())
}

async fn checked_in_library(jobs: usize) {
    let sandbox = project();
    let fleet = Fleet::builder().host(sandbox.confining_host()).config().unwrap().build().unwrap();
    let job = |number| {
        let job = Job::new(growth::edit(number)).cwd(sandbox.project());
        job.access(Access::Edit).workspace(Workspace::Worktree).check("true")
    };
    let work = async {
        let mut batch = fleet.batch(Batch::new((0..jobs).map(job)).name("all")).await?;
        while let Some(outcome) = batch.next().await {
            assert!(outcome?.is_ok());
        }
        Ok(())
    };
    row(&[
        &format!("Library: {jobs} jobs in checkouts, with a check"),
        &timed(work).await,
        &format!("`report` {}", timed(fleet.report("all")).await),
        &format!("`batches` {}", timed(fleet.batches(None)).await),
        &format!("`merge` {}", timed(fleet.merge("all", "moved")).await),
    ]);
    fleet.close().await;
}

fn checked_over_mcp(jobs: usize) {
    let sandbox = project();
    let mut server = Server::start(&sandbox, "mcp --access edit --check true");
    let prompts = Vec::from_iter((0..jobs).map(growth::edit));
    let started = Instant::now();
    let batch = json!({"jobs": prompts, "access": "edit", "workspace": "worktree"});
    let batch = server.call("batch", batch)["batch"].take();
    while server.call("report", json!({"batch": batch, "wait": "20s"}))["state"] == "running" {}
    let took = started.elapsed();
    let started = Instant::now();
    server.call("report", json!({"batch": batch}));
    let report = started.elapsed();
    let outcomes = sandbox.fleet(&["wait", batch.as_str().unwrap()]).ok().lines();
    assert_eq!(outcomes.len(), jobs);
    row(&[
        &format!("MCP: {jobs} jobs in checkouts, with a check"),
        &ms(took),
        &format!("`report` {}", ms(report)),
    ]);
    server.close();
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
    let mut server = Server::start(sandbox, "mcp");
    for (tool, arguments) in
        [("run", json!({"prompt": "x"})), ("route", json!({})), ("quota", json!({}))]
    {
        let started = Instant::now();
        for _ in 0..CALLS {
            server.call(tool, arguments.clone());
        }
        row(&[&format!("MCP: `{tool}`"), &ms(started.elapsed() / CALLS)]);
    }
    server.close();
}

/// A running `fleet mcp`, which is asked one thing at a time.
struct Server {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    requests: u32,
}

impl Server {
    fn start(sandbox: &Sandbox, args: &str) -> Self {
        let mut command = fleet(sandbox, args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut server = Self { child, replies, requests: 0 };
        let client = json!({"name": "benchmark", "version": "0"});
        let greeting =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        server.ask("initialize", greeting);
        server.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        server
    }

    fn send(&mut self, message: Value) {
        let requests = self.child.stdin.as_mut().unwrap();
        requests.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
        let mut reply: Value =
            serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        assert!(reply["result"].is_object() && reply["result"]["isError"] != true, "{reply}");
        reply["result"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["structuredContent"]
            .take()
    }

    /// Closes its input, and waits for it to exit.
    fn close(mut self) {
        self.child.wait().unwrap();
    }
}
