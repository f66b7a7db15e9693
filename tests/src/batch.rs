//! Sets up batches for `stand-in-command`, and reads what came of them.

use serde_json::{Value, json};

use crate::{Sandbox, cli::Ran, eventually};

/// The command that runs the jobs of [`Sandbox::job_file`].
pub const BATCH: [&str; 2] = ["batch", "jobs.jsonl"];

/// [`BATCH`] with more arguments.
pub fn batch_with<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&BATCH, flags].concat()
}

/// The config of a `stand-in-command` account. More keys can be added after it.
pub fn command_account(name: &str, slots: usize) -> String {
    format!(
        "[accounts.{name}]\nvendor = \"command\"\ncommand = [\"{{agent}}\", \"{name}\"]\nslots = {slots}\n"
    )
}

impl Sandbox {
    /// A sandbox with one account, `a`, and a job file of these ids and prompts.
    pub fn with_batch(slots: usize, jobs: &[(&str, &str)]) -> Self {
        let sandbox = Self::default();
        sandbox.config(&command_account("a", slots));
        sandbox.job_file(jobs.iter().map(|(id, prompt)| json!({"id": id, "prompt": prompt})));
        sandbox
    }

    /// Writes `jobs.jsonl` in the project.
    pub fn job_file(&self, jobs: impl IntoIterator<Item = Value>) {
        let lines: Vec<_> = jobs.into_iter().map(|job| job.to_string()).collect();
        self.write("project/jobs.jsonl", lines.join("\n"));
    }

    /// Waits until `stand-in-command` has been started this many times.
    #[track_caller]
    pub fn until_started(&self, runs: usize) {
        eventually(&format!("{runs} agents have started"), || self.agent_runs().len() >= runs);
    }

    /// A connection to fleet's database.
    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/store/fleet.db")).unwrap()
    }
}

impl Ran {
    /// Each outcome in a few words: `a ok`, or `a ok earlier` if it was carried over.
    #[track_caller]
    pub fn outcomes(&self) -> Vec<String> {
        let brief = |outcome: &Value| {
            let name = outcome["id"].as_str().or(outcome["text"].as_str()).unwrap();
            let earlier = if outcome["carried_over"] == true { " earlier" } else { "" };
            format!("{name} {}{earlier}", outcome["status"].as_str().unwrap())
        };
        self.lines().iter().map(brief).collect()
    }
}
