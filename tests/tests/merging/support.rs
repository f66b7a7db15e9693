//! A repository, and an agent that is a shell.

use std::ops::Deref;

use fleet_tests::{
    Sandbox,
    cli::{Ran, Running},
    eventually,
};
use serde_json::{Value, json};

/// It runs the line after `Do it`, or else the last. For a merge's repair it runs `~/repair`.
const AGENT: &str = r#"prompt=$(cat)
case ${prompt##*Your task:} in
  *"Other jobs' work has been merged"*)
    echo repair >> ~/turns; printf '%s\n' "$prompt" > ~/repair-prompt; . ~/repair; echo repaired; exit ;;
  *) echo task >> ~/turns ;;
esac
script=$(printf '%s\n' "$prompt" | sed -n '/^Do it$/{n;p;}')
eval "${script:-$(printf '%s\n' "$prompt" | tail -n 1)}"
echo done"#;

/// A repair that keeps both sides of each conflict in `shared`.
pub(crate) const KEEP_BOTH: &str = "grep -v '^[<=>]' shared > kept; mv kept shared";
/// A check that fails while there is a file whose name begins with `bad`.
pub(crate) const NOTHING_BAD: &str = "! ls bad* 2>/dev/null";
pub(crate) const APART: [&str; 4] = ["--access", "full", "--workspace", "worktree"];

pub(crate) struct Project(Sandbox);

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Project {
    /// Its one commit has `shared`, of one line, and `long`, of many.
    pub(crate) fn new() -> Self {
        let mut sandbox = Sandbox::default();
        sandbox.set("GIT_CONFIG_NOSYSTEM", "1");
        let identity = "[user]\nname = Test\nemail = test@example.com\n";
        sandbox.write("home/.gitconfig", format!("{identity}[init]\ndefaultBranch = main\n"));
        let agent = json!(sandbox.write("agent.sh", AGENT));
        sandbox.config(&format!(
            "[accounts.one]\nvendor = 'command'\ncommand = ['sh', {agent}]\nslots = 2\n"
        ));
        sandbox.write("project/shared", "first\n");
        sandbox.write("project/long", (1..=30).map(|n| format!("line {n}\n")).collect::<String>());
        let project = Self(sandbox);
        project.repairs_with(":");
        project.sh("git init -q && git add . && git commit -qm first");
        project
    }

    pub(crate) fn repairs_with(&self, script: &str) {
        self.write("home/repair", script);
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-c", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Starts the batch `work`, of these ids and scripts.
    pub(crate) fn start_batch(&self, jobs: &[(&str, &str)], flags: &[&str]) -> Running {
        let jobs =
            jobs.iter().map(|(id, script)| json!({"id": id, "prompt": format!("Do it\n{script}")}));
        self.start_rows(&Vec::from_iter(jobs), flags)
    }

    pub(crate) fn start_rows(&self, rows: &[Value], flags: &[&str]) -> Running {
        let file =
            self.write("jobs.jsonl", String::from_iter(rows.iter().map(|it| format!("{it}\n"))));
        let batch = ["batch", file.to_str().unwrap(), "--name", "work", "--ordered"];
        self.start_fleet(&[&batch[..], &APART, flags].concat())
    }

    /// Runs that batch, and gives fleet's id for each job.
    #[track_caller]
    pub(crate) fn batch(&self, jobs: &[(&str, &str)], flags: &[&str]) -> Vec<String> {
        let outcomes = self.start_batch(jobs, flags).finish().lines();
        assert_eq!(outcomes.len(), jobs.len());
        outcomes.iter().map(|outcome| outcome["job"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) fn start_merge(&self, flags: &[&str]) -> Running {
        self.start_fleet(&[&["merge", "work", "--into", "all", "--json"], flags].concat())
    }

    #[track_caller]
    pub(crate) fn merge(&self, flags: &[&str]) -> Ran {
        self.start_merge(flags).finish()
    }

    /// Sends a person's follow-up.
    #[track_caller]
    pub(crate) fn follow_up(&self, job: &str, script: &str) -> Ran {
        self.fleet(&["resume", job, script])
    }

    /// The rows that the commits on `all` name, oldest first.
    pub(crate) fn commits(&self) -> Vec<String> {
        let subjects = self.sh("git log --reverse --format=%s main..all");
        subjects.lines().map(|line| line.split(':').next().unwrap().to_owned()).collect()
    }

    /// How many turns of this kind, `task` or `repair`, the agent has begun.
    pub(crate) fn turns(&self, kind: &str) -> usize {
        self.read("home/turns").lines().filter(|line| *line == kind).count()
    }

    /// A script that stands still at the gate `name` until that is opened.
    pub(crate) fn gate(&self, name: &str) -> String {
        let gate = self.path(name).display().to_string();
        format!("touch {gate}.reached; until [ -e {gate} ]; do sleep 0.02; done")
    }

    #[track_caller]
    pub(crate) fn until_at(&self, gate: &str) {
        eventually("the gate is reached", || self.path(format!("{gate}.reached")).exists());
    }

    pub(crate) fn open(&self, gate: &str) {
        self.write(gate, "");
    }
}

/// Each row of a merge in two words: its id, and its cause or else its result.
#[track_caller]
pub(crate) fn results(merge: &Ran) -> Vec<String> {
    let brief = |row: &Value| {
        let how = row["cause"].as_str().or(row["result"].as_str()).unwrap();
        format!("{} {how}", row["id"].as_str().unwrap())
    };
    merge.json()["rows"].as_array().unwrap().iter().map(brief).collect()
}

#[track_caller]
pub(crate) fn evidence(merge: &Ran, row: usize) -> String {
    merge.json()["rows"][row]["evidence"].as_str().unwrap().to_owned()
}

/// Two jobs that add a line at the same place.
pub(crate) const RIVALS: [(&str, &str); 2] = [("a", "echo a >> shared"), ("b", "echo b >> shared")];
