//! Drives the real `fleet` binary in a sandbox.

use std::{
    fs::File,
    io::Write,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::Value;

use crate::{Sandbox, built, eventually};

/// A run of `fleet` that has ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code; `None` if a signal killed it.
    pub code: Option<i32>,
    /// Its stdout.
    pub stdout: String,
    /// Its stderr.
    pub stderr: String,
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    /// stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// stdout as JSON lines.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        self.stdout.lines().map(parse).collect()
    }
}

/// A run of `fleet` that is going on. Dropping it kills the process.
pub struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed on stdout so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stdout).unwrap()).into_owned()
    }

    /// What it has printed on stderr so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits until stderr holds `text`.
    #[track_caller]
    pub fn until_it_says(&self, text: &str) {
        eventually(&format!("fleet says {text:?}"), || self.stderr().contains(text));
    }

    /// Sends it a signal.
    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    /// Kills it outright, and waits until it is gone.
    pub fn kill(mut self) -> Ran {
        self.child.kill().unwrap();
        self.finish()
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.status().is_some()
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        eventually("fleet ends", || self.has_ended());
        Ran {
            code: self.status().and_then(|status| status.code()),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail harmlessly if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Sandbox {
    /// Writes the user's config. `{agent}` in it stands for the path of `stand-in-command`.
    pub fn config(&self, toml: &str) -> PathBuf {
        let agent = built("stand-in-command").display().to_string();
        self.write("home/.config/fleet/config.toml", toml.replace("{agent}", &agent))
    }

    /// Runs `fleet` to its end.
    #[track_caller]
    pub fn fleet(&self, args: &[&str]) -> Ran {
        self.start_fleet(args).finish()
    }

    /// Runs `fleet` to its end, with `input` on a pipe as its stdin.
    #[track_caller]
    pub fn fleet_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut running = self.start(self.command(built("fleet")).args(args).stdin(Stdio::piped()));
        // It may refuse the input without reading it all.
        let _ = running.child.stdin.take().unwrap().write_all(input.as_ref());
        running.finish()
    }

    /// Starts `fleet`.
    pub fn start_fleet(&self, args: &[&str]) -> Running {
        self.start(self.command(built("fleet")).args(args))
    }

    /// Starts any command, with its outputs going to files, so that it never waits for a reader.
    pub fn start(&self, command: &mut Command) -> Running {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let number = RUNS.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] =
            ["out", "err"].map(|name| self.write(format!("runs/{number}.{name}"), ""));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Running { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// What `stand-in-command` has been asked so far: `{"account", "prompt", "pid"}` for each run.
    pub fn agent_runs(&self) -> Vec<Value> {
        self.read("home/agent-runs.jsonl")
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }
}
