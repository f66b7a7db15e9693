//! A Temporal server on loopback, and scratch machines that use it.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use fleet_tests::{
    Sandbox,
    cli::{Ran, Running},
};
use serde_json::Value;

/// Blocks until `condition` holds. It is patient enough for a lost worker on a loaded machine.
#[track_caller]
pub(crate) fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_mins(5), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Waits for a command to end.
#[track_caller]
pub(crate) fn finish(mut running: Running) -> Ran {
    until("the command ends", || running.has_ended());
    running.finish()
}

/// Temporal's own command, with none of the user's settings.
pub(crate) fn temporal() -> Command {
    let mut command = Command::new(temporal_path());
    command.env_clear().env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub(crate) fn free_address() -> SocketAddr {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap()
}

fn temporal_path() -> String {
    std::env::var("FLEET_TEMPORAL").expect("FLEET_TEMPORAL, which tests/cluster.sh sets")
}

/// A server, which is killed when this is dropped or the process ends.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    database: Option<Sandbox>,
    keeper: Option<Child>,
    flags: Vec<String>,
}

impl Server {
    /// One with its state in a file, so that it can be restarted.
    pub(crate) fn durable() -> Self {
        Self::start(Some(Sandbox::default()), Vec::new())
    }

    /// One that is started with these further `flags`.
    pub(crate) fn with_flags(flags: &[&str]) -> Self {
        Self::start(None, flags.iter().map(ToString::to_string).collect())
    }

    fn start(database: Option<Sandbox>, flags: Vec<String>) -> Self {
        let mut server = Self { address: free_address(), database, keeper: None, flags };
        server.restart();
        server
    }

    /// Kills the server outright, and starts it again.
    pub(crate) fn restart(&mut self) {
        self.kill();
        let mut keeper = Command::new("/bin/sh");
        keeper.env_clear().env("HOME", env!("CARGO_TARGET_TMPDIR"));
        keeper.args(["-c", r#""$@" & read -r _; kill -KILL $!; wait"#, "sh", &temporal_path()]);
        keeper.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"]);
        keeper.args(["--port", &self.address.port().to_string()]).args(&self.flags);
        for side in ["Read", "Write"] {
            let one_partition = format!("matching.numTaskqueue{side}Partitions=1");
            keeper.args(["--dynamic-config-value", &one_partition]);
        }
        if let Some(database) = &self.database {
            keeper.args(["--sqlite-pragma", "journal_mode=WAL"]);
            keeper.arg("--db-filename").arg(database.path("temporal.db"));
        }
        keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        self.keeper = Some(keeper.spawn().unwrap());
        until("the server answers", || {
            let count = ["workflow", "count", "--address", &self.address.to_string()];
            std::net::TcpStream::connect(self.address).is_ok()
                && temporal().args(count).output().unwrap().status.success()
        });
    }

    fn kill(&mut self) {
        // Waiting closes its stdin.
        self.keeper.take().map(|mut keeper| keeper.wait());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A queue of its own on a server.
pub(crate) struct Cluster {
    pub(crate) address: SocketAddr,
    pub(crate) queue: String,
}

impl Default for Cluster {
    /// On a server that all tests share, which shows that queues keep fleets apart.
    fn default() -> Self {
        static SHARED: LazyLock<Server> = LazyLock::new(|| Server::with_flags(&[]));
        Self::on(&SHARED)
    }
}

impl Cluster {
    pub(crate) fn on(server: &Server) -> Self {
        static QUEUES: AtomicUsize = AtomicUsize::new(0);
        let queue = format!("queue-{}", QUEUES.fetch_add(1, Ordering::Relaxed));
        Self { address: server.address, queue }
    }

    /// Waits until the server has heard how a machine's job is going.
    pub(crate) fn until_heartbeat(&self, machine: &Machine) {
        until("the server has had a heartbeat", || {
            let row = machine.own_row().unwrap_or_default();
            let Some(job) = row["running"][0].as_str() else { return false };
            let (id, address) = (format!("{}/job/{job}", self.queue), self.address.to_string());
            let describe = ["workflow", "describe", "-w", &id, "--address", &address, "-o", "json"];
            let described = temporal().args(describe).output().unwrap().stdout;
            // One that was sent before the job had started there has no leg.
            String::from_utf8_lossy(&described).contains(r#""local""#)
        });
    }

    /// A machine with no account.
    pub(crate) fn submitter(&self) -> Machine {
        let mut sandbox = Sandbox::default();
        sandbox.set("TEMPORAL_ADDRESS", self.address.to_string());
        let program = env!("CARGO_BIN_EXE_fleet-cluster").into();
        Machine { name: String::new(), queue: self.queue.clone(), sandbox, program }
    }

    /// A machine with a stand-in account of the same name, which has these further `settings`.
    pub(crate) fn machine(&self, name: &str, settings: &str) -> Machine {
        let machine = Machine { name: name.to_owned(), ..self.submitter() };
        machine.sandbox.config(&account(name, settings));
        machine
    }
}

/// The config of a stand-in account.
pub(crate) fn account(name: &str, settings: &str) -> String {
    format!(
        "[accounts.{name}]\nvendor = 'command'\ncommand = ['{{agent}}', '{name}']\n{settings}\n"
    )
}

pub(crate) struct Machine {
    name: String,
    queue: String,
    pub(crate) sandbox: Sandbox,
    pub(crate) program: PathBuf,
}

impl Machine {
    pub(crate) fn start(&self, args: &[&str]) -> Running {
        self.start_in("project", args)
    }

    #[track_caller]
    pub(crate) fn run_in(&self, folder: &str, args: &[&str]) -> Ran {
        finish(self.start_in(folder, args))
    }

    fn start_in(&self, folder: &str, args: &[&str]) -> Running {
        let mut command = self.sandbox.command(&self.program);
        command.current_dir(self.sandbox.path(folder));
        self.sandbox.start(command.args(["--queue", &self.queue]).args(args))
    }

    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        finish(self.start(args))
    }

    /// Starts a worker, and waits until submitters can see it.
    #[track_caller]
    pub(crate) fn worker(&self, flags: &[&str]) -> Running {
        let mut worker = self.start(&[&["worker", "--name", &self.name], flags].concat());
        until("the worker has joined", || {
            assert!(!worker.has_ended(), "{}", worker.stderr());
            worker.stderr().contains("has joined") && self.own_row().is_some()
        });
        worker
    }

    /// This machine's worker, as `status` shows it.
    pub(crate) fn own_row(&self) -> Option<Value> {
        let status = self.run(&["status", "--json"]).ok().json();
        status["workers"].as_array()?.iter().find(|row| row["name"] == *self.name).cloned()
    }

    /// Writes `jobs.jsonl`. A string stands for a job with that prompt.
    pub(crate) fn jobs(&self, jobs: impl IntoIterator<Item: Into<Value>>) {
        let line = |job: Value| match job {
            Value::String(prompt) => format!("{}\n", serde_json::json!({"prompt": prompt})),
            job => format!("{job}\n"),
        };
        let lines: String = jobs.into_iter().map(Into::into).map(line).collect();
        self.sandbox.write("project/jobs.jsonl", lines);
    }

    pub(crate) fn start_batch(&self, flags: &[&str]) -> Running {
        self.start(&[&["batch", "jobs.jsonl"], flags].concat())
    }

    #[track_caller]
    pub(crate) fn batch(&self, flags: &[&str]) -> Ran {
        finish(self.start_batch(flags))
    }

    /// How many agents have been started here.
    pub(crate) fn runs(&self) -> usize {
        self.sandbox.agent_runs().len()
    }

    #[track_caller]
    pub(crate) fn until_runs(&self, count: usize) {
        until(&format!("{} has started {count} agents", self.name), || self.runs() >= count);
    }

    /// Waits until the server lists the batch with this many open jobs. Its listings lag, and they
    /// are how a batch is found by its name, stopped or superseded.
    #[track_caller]
    pub(crate) fn until_listed(&self, jobs: u64) {
        until(&format!("the server lists {jobs} open jobs"), || {
            let status = self.run(&["status", "--json"]).ok().json();
            let count = |state: &str| status["batches"][0][state].as_u64().unwrap_or_default();
            count("queued") + count("running") == jobs
        });
    }

    /// Lets through, or holds up, the jobs here that say `AWAIT gate`.
    pub(crate) fn set_gate(&self, open: bool) {
        let gate = self.sandbox.write("project/gate", "");
        if !open {
            std::fs::remove_file(gate).unwrap();
        }
    }
}

/// One field of each outcome.
pub(crate) fn column(outcomes: &[Value], pointer: &str) -> Value {
    outcomes.iter().map(|outcome| outcome.pointer(pointer).cloned().unwrap_or_default()).collect()
}
