//! Jobs with a check, and what came of them.

use fleet_tests::cli::{Ran, Running};
use serde_json::{Value, json};

use crate::site::Site;

/// A writing job in a checkout, whose check runs on any machine.
pub(crate) const FULL: &str = "--prefer one --access full --workspace worktree";
/// A task that gets one line further each time that it is sent.
pub(crate) const ADD_A_LINE: &str = "RUN echo x >> lines";

/// A check that passes once that task has been sent this many times.
pub(crate) fn has_lines(count: usize) -> String {
    format!("n=$(cat lines 2>/dev/null | wc -l); echo only $n; [ $n -ge {count} ]")
}

impl Site {
    /// Runs a job with `flags`, split at spaces, and with `more` as they are.
    #[track_caller]
    pub(crate) fn run_with(&self, flags: &str, more: &[&str], prompt: &str) -> Value {
        let mut args = vec!["run", "--json", prompt];
        args.extend(flags.split_whitespace().chain(more.iter().copied()));
        self.fleet(&args).json()
    }

    #[track_caller]
    pub(crate) fn checked(&self, flags: &str, check: &str, prompt: &str) -> Value {
        self.run_with(flags, &["--check", check], prompt)
    }

    /// Starts a batch of `prompts`, whose ids are their indices.
    pub(crate) fn start_checked(&self, flags: &str, check: &str, prompts: &[&str]) -> Running {
        let jobs = prompts
            .iter()
            .enumerate()
            .map(|(id, prompt)| format!("{}\n", json!({"id": id, "prompt": prompt})));
        let file = self.write("jobs.jsonl", String::from_iter(jobs));
        let mut args = vec!["batch", file.to_str().unwrap(), "--ordered", "--check", check];
        args.extend(flags.split_whitespace());
        self.start_fleet(&args)
    }

    #[track_caller]
    pub(crate) fn checked_batch(&self, flags: &str, check: &str, prompts: &[&str]) -> Ran {
        self.start_checked(flags, check, prompts).finish()
    }

    pub(crate) fn can_confine(&self) -> bool {
        let can = fleet_process::confine::probe(&self.confining_host()).is_ok();
        if !can {
            eprintln!("not tried: this machine cannot confine commands");
        }
        can
    }

    pub(crate) fn prompts(&self) -> Vec<String> {
        self.agent_runs().iter().map(|run| run["prompt"].as_str().unwrap().to_owned()).collect()
    }
}

/// What each of a job's attempts was for.
pub(crate) fn steps(outcome: &Value) -> Vec<&str> {
    let attempts = outcome["attempts"].as_array().unwrap();
    attempts.iter().map(|attempt| attempt["step"].as_str().unwrap_or("task")).collect()
}
