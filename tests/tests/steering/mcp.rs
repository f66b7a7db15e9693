//! `fleet mcp`, over raw stdio.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
};

use fleet_tests::{Sandbox, built, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) struct Client {
    pub(crate) server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    sent: u64,
}

impl Client {
    pub(crate) fn connect(sandbox: &Sandbox, flags: &[&str]) -> Self {
        let mut command = sandbox.command(built("fleet"));
        command.arg("mcp").args(flags).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, lines, sent: 0 };
        let me = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me});
        assert_eq!(client.ask("initialize", hello)["serverInfo"]["name"], "fleet");
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        self.send(json!({"id": self.sent, "method": method, "params": params}));
        self.sent
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        let mut reply = std::iter::repeat_with(|| self.receive()).find(|m| m["id"] == id).unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    #[track_caller]
    pub(crate) fn refuses(&mut self, tool: &str, arguments: Value, why: &str) {
        let result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(result["isError"], true, "{arguments} gave {result}");
        assert_has(&text(&result["content"][0]["text"]), &[why]);
    }

    pub(crate) fn finish(&mut self) -> Option<i32> {
        eventually("the server ends", || self.server.try_wait().unwrap().is_some());
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Both fail harmlessly if it has ended already.
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn the_tools_say_which_of_them_only_read() {
    let tools = Client::connect(&machine(), &[]).ask("tools/list", json!({}));
    let named = |read_only: bool| -> Vec<_> {
        let tools = tools["tools"].as_array().unwrap().iter();
        tools
            .filter(|tool| tool["annotations"]["readOnlyHint"] == read_only)
            .map(|tool| &tool["name"])
            .collect()
    };
    assert_eq!(named(true), ["diff", "models", "quota", "report", "route", "status"]);
    assert_eq!(named(false), ["batch", "resume", "run", "start", "stop"]);
}

#[test]
fn an_agent_reads_quota_and_hands_over_work() {
    let sandbox = claude_machine();
    let mut client = Client::connect(&sandbox, &[]);
    assert_eq!(client.call("quota", json!({}))["accounts"][0]["windows"][0]["used_percent"], 25.0);
    let models = client.call("models", json!({"account": "claude"}));
    assert_has(&models["accounts"][0]["models"].to_string(), &["haiku"]);
    assert_eq!(client.call("route", json!({"model": "haiku"}))["account"], "work");
    let done = client.call("run", json!({"prompt": "SAY marmalade"}));
    assert_eq!([&done["text"], &done["access"]], ["marmalade", "read"]);
    let more = client.call("resume", json!({"job": done["job"], "message": "RECALL"}));
    assert_has(&text(&more["text"]), &["marmalade"]);
}

#[test]
fn started_jobs_are_followed_and_stopped() {
    let sandbox = machine();
    let mut client = Client::connect(&sandbox, &[]);
    let doomed = client.call("start", json!({"prompt": HELD}));
    eventually("its output is shown", || {
        client.call("status", doomed.clone())["latest_output"] == "first"
    });
    assert_eq!(client.call("status", json!({})), json!({"jobs": [doomed["job"]]}));
    assert_eq!(client.call("stop", doomed)["status"], "stopped");

    let job = client.call("start", json!({"prompt": HELD}))["job"].take();
    release(&sandbox);
    assert_eq!(client.call("status", json!({"job": job, "wait": "1h"}))["text"], "firstsecond");
    client.refuses("run", json!({"prompt": "FAIL crash"}), "failed as told");
}

#[test]
fn a_caller_can_only_narrow_what_the_flags_grant() {
    let sandbox = machine();
    let config = sandbox.read("home/.config/fleet/config.toml");
    let config = config.replace("[defaults]", "[defaults]\naccess = 'full'");
    sandbox.config(&format!("{config}\n[mcp.demo]\ncommand = 'true'"));
    let secret = sandbox.write("home/secret.json", "{}");
    std::os::unix::fs::symlink(sandbox.path("home"), sandbox.path("project/link")).unwrap();
    let mut client = Client::connect(&sandbox, &["--prefer=one"]);
    let beyond = [
        ("access", json!("edit"), "edit access and has read. Only the user"),
        ("grant", json!("commit"), "asks to commit. Only the user"),
        ("prefer", json!(["two"]), "cannot add `two`"),
        ("prefer", json!(["claude"]), "cannot add `claude`"),
        ("mcp", json!(["demo"]), "`demo`. Only the user"),
        ("repository", json!("https://example.com/a"), "URL"),
        ("setup", json!("true"), "`setup`"),
        ("copy", json!([".env"]), "`copy`"),
        ("cwd", json!(".."), "inside"),
        ("cwd", json!("link"), "inside"),
        ("cwd", json!("~"), "inside"),
        ("system", json!(format!("@{}", secret.display())), "outside"),
        ("system", json!("@./link/secret.json"), "outside"),
        ("schema", json!("../home/secret.json"), "outside"),
        ("acess", json!("read"), "`acess`"),
    ];
    for (option, value, why) in beyond {
        client.refuses("run", json!({"prompt": "hi", option: value}), why);
        client.refuses("start", json!({"prompt": "hi", option: value}), why);
        client.refuses("route", json!({option: value}), why);
        client.refuses("batch", json!({"jobs": ["hi"], option: value}), why);
    }
    client.refuses("quota", json!({"account": "two"}), "unknown account");
    client.refuses("models", json!({"account": "claude"}), "unknown account");
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn granted_access_is_given_only_when_asked_for() {
    let sandbox = machine();
    sandbox.write("project/deep/.keep", "");
    let mut client = Client::connect(&sandbox, &["--access=full"]);
    assert_eq!(client.call("run", json!({"prompt": "hi"}))["access"], "read");
    client.call("run", json!({"prompt": "WRITE made", "access": "full", "cwd": "deep"}));
    assert_eq!(sandbox.read("project/deep/made"), "hello\n");
}

#[test]
fn the_users_other_jobs_are_no_way_to_more() {
    let sandbox = machine();
    let elsewhere = finished(&sandbox, &["--cwd=../home", "hi"]);
    let powerful = finished(&sandbox, &["--access=full", "hi"]);
    let other_account = finished(&sandbox, &["--prefer=two", "hi"]);
    let plain = finished(&sandbox, &["hi"]);
    let raised = finished(&sandbox, &["hi"]);
    sandbox.fleet(&["resume", &raised, "--access=full", "again"]).ok();
    let running = detach(&sandbox, &["run", HELD]);
    sandbox.until_started(7);
    let mut client = Client::connect(&sandbox, &["--prefer=one"]);
    for tool in ["status", "resume", "stop"] {
        client.refuses(tool, json!({"job": elsewhere}), "outside this server's folder");
        client.refuses(tool, json!({"job": powerful}), "more than the read access");
    }
    client.refuses("resume", json!({"job": other_account, "message": "hi"}), "cannot add `two`");
    client.refuses(
        "resume",
        json!({"job": plain, "message": "hi", "access": "full"}),
        "asks for full access",
    );
    client.refuses("resume", json!({"job": plain, "message": "hi", "cwd": ".."}), "inside");
    client.refuses(
        "resume",
        json!({"job": raised, "message": "hi", "access": "read"}),
        "asks for full access",
    );
    client.refuses("stop", json!({"job": running}), "not started here");
    assert_eq!(sandbox.agent_runs().len(), 7);
    release(&sandbox);
    sandbox.fleet(&["wait", &running]).ok();
}

#[test]
fn a_file_that_names_another_is_not_followed_on_resume() {
    let sandbox = machine();
    let secret = sandbox.write("home/secret.txt", "moonlight");
    sandbox.write("project/rules.md", format!("@{}", secret.display()));
    let mut client = Client::connect(&sandbox, &[]);
    let done = client.call("run", json!({"prompt": "hi", "system": "@./rules.md"}));
    client.call("resume", json!({"job": done["job"], "message": "again"}));
    let asked = json!(sandbox.agent_runs()).to_string();
    assert!(asked.contains("secret.txt") && !asked.contains("moonlight"), "{asked}");
}

#[test]
fn a_long_answer_comes_in_pages() {
    let sandbox = machine();
    let answer = "€uro ".repeat(10_000) + "end";
    sandbox.write("project/long", &answer);
    let mut client = Client::connect(&sandbox, &[]);
    let mut page = client.call("run", json!({"prompt": "READ long"}));
    let mut read = text(&page["text"]);
    while !page["next_offset"].is_null() {
        assert!(page.to_string().len() < 26_000);
        page = client.call("status", json!({"job": page["job"], "offset": page["next_offset"]}));
        read += &text(&page["text"]);
    }
    assert!(read == answer && text(&page["text"]).len() < answer.len());
    assert_eq!(client.call("status", json!({"job": page["job"], "offset": u64::MAX}))["text"], "");
}

#[test]
fn a_burst_of_calls_cannot_queue_work_without_end() {
    let sandbox = machine();
    let mut client = Client::connect(&sandbox, &["--prefer=one"]);
    for _ in 0..70 {
        client.request("tools/call", json!({"name": "start", "arguments": {"prompt": HELD}}));
    }
    let refused = (0..70).filter(|_| client.receive()["result"]["isError"] == true).count();
    assert_eq!((refused, listed(&sandbox, &["--all"]).len()), (6, 64));
    let jobs = listed(&sandbox, &["--all"]);
    sandbox
        .fleet(&Vec::from_iter(["stop"].into_iter().chain(jobs.iter().map(String::as_str))))
        .ok();
}

#[test]
fn a_cancelled_call_stops_its_job_and_no_other() {
    let sandbox = machine();
    let mut client = Client::connect(&sandbox, &[]);
    let other = client.call("start", json!({"prompt": HELD}));
    let call =
        json!({"name": "run", "arguments": {"prompt": HELD}, "_meta": {"progressToken": "t"}});
    let id = client.request("tools/call", call);
    let job = text(&client.receive()["params"]["message"]).replace("job ", "");
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    eventually("the job is stopped", || state_of(&sandbox, &job) == "stopped");
    release(&sandbox);
    assert_eq!(client.call("status", json!({"job": other["job"], "wait": "1h"}))["status"], "ok");
}

#[test]
fn a_job_that_was_started_outlasts_the_server_and_one_that_was_run_does_not() {
    type End = fn(&mut Child);
    let endings: [(End, i32); 2] = [
        (|server| drop(server.stdin.take()), 0),
        (|server| kill_process(Pid::from_child(server), Signal::TERM).unwrap(), 143),
    ];
    for (end, code) in endings {
        let sandbox = machine();
        let mut client = Client::connect(&sandbox, &[]);
        let started = client.call("start", json!({"prompt": HELD, "prefer": ["two"]}));
        let run = json!({"name": "run", "arguments": {"prompt": HELD, "prefer": ["one"]}});
        client.request("tools/call", run);
        sandbox.until_started(2);
        end(&mut client.server);
        assert_eq!(client.finish(), Some(code));
        assert_eq!(listed(&sandbox, &["--status=stopped"]).len(), 1);
        release(&sandbox);
        assert_eq!(sandbox.fleet(&["wait", &text(&started["job"])]).ok().stdout, "firstsecond\n");
    }
}
